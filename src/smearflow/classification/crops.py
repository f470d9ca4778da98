"""The JPEG crops that a store keeps of cells, as inputs to classifiers."""

from collections.abc import Iterable

import cv2
import imagecodecs
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.images.encode import jpeg
from smearflow.images.resample import square_around
from smearflow.networks.shipped import CROP_PX, CROP_UM

_QUALITY = 92
_PADDING, _RINGING = 225, 6  # the grey past an image's edge, and how far JPEG moves it


def stored_crop(rgb: Rgb, x: float, y: float, px_per_um: float) -> bytes:
    """The square round a point, in pixels, as a store keeps it: JPEG, and grey past the image's edge.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    x, y : float
        The cell's centre, in pixels.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    bytes
        A square of CROP_UM µm a side, resampled to 128 × 128 pixels.

    Examples
    --------
    >>> crop = stored_crop(np.zeros((400, 400, 3), np.uint8), 0, 0, px_per_um=10)
    >>> decoded([crop])[0, [0, -1], [0, -1], 0].tolist()  # outside the image, and inside
    [225, 0]
    """
    return jpeg(square_around(rgb, float(x), float(y), CROP_UM * px_per_um, CROP_PX, mirror=False), _QUALITY)


def decoded(crops: Iterable[bytes]) -> Array:
    """Stored crops as one (cells, 128, 128, 3) array.

    Parameters
    ----------
    crops : iterable of bytes
        From `stored_crop`.

    Returns
    -------
    (cells, 128, 128, 3) uint8 array
        RGB, still grey past the image's edge.

    Examples
    --------
    >>> decoded([jpeg(np.zeros((128, 128, 3), np.uint8))] * 2).shape
    (2, 128, 128, 3)
    """
    return np.array([imagecodecs.jpeg_decode(crop) for crop in crops], np.uint8).reshape(-1, CROP_PX, CROP_PX, 3)


def _mirrored(crop: Rgb) -> Rgb:
    """A stored crop as the built-in classifier sees it, with the image mirrored in place of the grey padding.

    Examples
    --------
    >>> crop = np.full((128, 128, 3), 90, np.uint8)
    >>> crop[:20] = 225
    >>> int(_mirrored(crop).max())
    90
    """
    difference = np.abs(crop.astype(np.int16) - _PADDING).max(axis=2)
    rows, columns = (np.flatnonzero(difference.mean(axis=axis) > _RINGING / 2) for axis in (1, 0))
    if not len(rows) or not len(columns):
        return crop
    top, bottom, left, right = int(rows[0]), int(rows[-1]) + 1, int(columns[0]), int(columns[-1]) + 1
    inside = crop[top:bottom, left:right]
    return cv2.copyMakeBorder(inside, top, len(crop) - bottom, left, len(crop) - right, cv2.BORDER_REFLECT)


def for_classifier(crops: Iterable[bytes]) -> Array:
    """Stored crops as the built-in classifier takes them: mirrored past the image's edge.

    Parameters
    ----------
    crops : iterable of bytes
        From `stored_crop`.

    Returns
    -------
    (cells, 128, 128, 3) uint8 array

    Examples
    --------
    >>> crop = stored_crop(np.zeros((400, 400, 3), np.uint8), 0, 0, px_per_um=10)
    >>> int(for_classifier([crop])[0, 0, 0, 0])
    0
    """
    pictures = decoded(crops)
    for picture in pictures:
        picture[:] = _mirrored(picture)
    return pictures
