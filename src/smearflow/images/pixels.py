"""Bring decoded pixels of any depth, layout and orientation to one form."""

from collections.abc import Sequence

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.errors import ImageError
from smearflow.images.exposure import Correction
from smearflow.images.resample import resize
from smearflow.scale import PIXEL_SIZE_RANGE_UM

MOST_PIXELS = 210_000_000
MOST_PAGES = 200
LEAST_SIDE_PX = 16
_SAME_FIELD_CORRELATION = 0.8
_SQUARE_WITHIN, _MOST_STRETCH = 0.02, 4
_FLIPS = {2: 1, 6: 1, 4: 0, 8: 0, 3: -1, 7: -1}  # orientation to OpenCV's code: 1 mirrors x, 0 y, and -1 both

Spacing = tuple[float, float] | None  # a pixel's width and height in µm


def check_size(width: int, height: int, pages: int = 1) -> None:
    """Refuse from the header alone, before any memory is taken.

    Parameters
    ----------
    width, height : int
        In pixels.
    pages : int
        Focal planes or frames.

    Raises
    ------
    ImageError
        Past 200 pages, or 210 megapixels on all pages together.

    Examples
    --------
    >>> check_size(20_000, 20_000)
    Traceback (most recent call last):
    smearflow.errors.ImageError: it is too large: 20,000 × 20,000 pixels...
    """
    if pages > MOST_PAGES:
        raise ImageError(f"it has more than {MOST_PAGES} pages. Save one field to a file.")
    if width * height * pages > MOST_PIXELS:
        size = f"{width:,} × {height:,} pixels" + (f" on each of {pages} pages" if pages > 1 else "")
        raise ImageError(
            f"it is too large: {size}, past the limit of {MOST_PIXELS // 10**6} megapixels. Save it as a tiled TIFF."
        )


def square_pixels(spacing_um: Spacing) -> tuple[float | None, float]:
    """The pixel size to go by, and how far to stretch the picture's height so that its pixels are square.

    Parameters
    ----------
    spacing_um : (float, float) or None
        A pixel's width and height in µm, from metadata. A screen's or a printer's are ignored.

    Returns
    -------
    pixel_size_um : float or None
        The width, if a microscope could give it.
    stretch : float
        The factor for the picture's height: 1 if the pixels are square within 2%.

    Examples
    --------
    >>> square_pixels((0.1, 0.2)), square_pixels((264.6, 264.6))
    ((0.1, 2.0), (None, 1.0))
    """
    low, high = PIXEL_SIZE_RANGE_UM
    if spacing_um is None or not low <= spacing_um[0] <= high:
        return None, 1.0
    width_um, height_um = spacing_um
    stretch = height_um / width_um
    if not height_um > 0 or abs(stretch - 1) < _SQUARE_WITHIN:
        return width_um, 1.0
    if not 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH:
        raise ImageError(f"its metadata gives pixels of {width_um:g} × {height_um:g} µm. Correct its calibration.")
    return width_um, stretch


def monochrome() -> ImageError:
    """The error for a picture without colours."""
    return ImageError(
        "it is monochrome (greyscale) or fluorescent, and cell types are told by the stain's colours. "
        "Use a colour camera."
    )


def as_rgb(values: Array, profile: bytes | None = None, *, brighten: bool = True) -> Rgb:
    """Decoded pixels as 8-bit sRGB, or the reason why they are no colour picture.

    Parameters
    ----------
    values : (height, width, 3 or 4) array
        Of any depth. A fourth channel is dropped.
    profile : bytes, optional
        The file's ICC profile.
    brighten : bool
        Whether a dim picture is brightened.

    Returns
    -------
    (height, width, 3) uint8 array

    Examples
    --------
    >>> as_rgb(np.full((20, 30, 4), (230, 200, 210, 255), np.uint8)).shape
    (20, 30, 3)
    """
    if values.ndim not in (2, 3) or (values.ndim == 3 and values.shape[2] > 4):
        raise ImageError(f"its pixels have the shape {values.shape}, not (height, width, 3). Give one RGB picture.")
    if min(values.shape[:2]) < LEAST_SIDE_PX:
        raise ImageError(f"it is too small to hold a cell: {values.shape[1]} × {values.shape[0]} pixels.")
    if values.ndim == 2 or values.shape[2] < 3:
        raise monochrome()
    rgb = Correction.fit([values], profile, brighten=brighten)(values)
    step = max(rgb.shape[:2]) // 24 + 1
    spots = rgb[::step, ::step].astype(np.int16)
    if np.abs(spots[..., 1:] - spots[..., :2]).max() <= 2 and spots.std() >= 8:  # a blank one is not monochrome
        raise monochrome()
    return rgb


def upright(rgb: Rgb, orientation: int) -> Rgb:
    """Apply an EXIF or TIFF orientation, 1 to 8.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
        As the file stores it.
    orientation : int
        1 is upright already, and so is any number outside 1 to 8.

    Returns
    -------
    uint8 array
        From 5 to 8, width and height change places.

    Examples
    --------
    >>> upright(np.zeros((20, 30, 3), np.uint8), 6).shape
    (30, 20, 3)
    """
    if orientation in (5, 6, 7, 8):
        rgb = cv2.transpose(rgb)
    flip = _FLIPS.get(orientation)
    return rgb if flip is None else cv2.flip(rgb, flip)


def sharpest(planes: Sequence[Rgb]) -> Rgb:
    """The plane of a focus stack that is best in focus.

    Parameters
    ----------
    planes : sequence of (height, width, 3) uint8 arrays
        In the order of their focus.

    Returns
    -------
    (height, width, 3) uint8 array
        The one whose green has the greatest variance of the Laplacian.

    Raises
    ------
    ImageError
        If the planes show different fields.

    Examples
    --------
    >>> sharp = np.pad(np.full((24, 24, 3), 200, np.uint8), ((12, 12), (12, 12), (0, 0)))
    >>> sharpest([cv2.blur(sharp, (5, 5)), sharp]) is sharp
    True
    """
    if len(planes) == 1:
        return planes[0]
    best = int(np.argmax([cv2.Laplacian(cv2.GaussianBlur(p[..., 1], (0, 0), 1), cv2.CV_32F).var() for p in planes]))
    coarse = np.array([resize(plane[..., 1], 24, 24).ravel() for plane in planes], float)
    if not coarse.std(axis=1).all() or np.diagonal(np.corrcoef(coarse), 1).min() < _SAME_FIELD_CORRELATION:
        raise ImageError(f"its {len(planes)} pages show different fields, not one focus stack. Save one to a file.")
    return planes[best]
