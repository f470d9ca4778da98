"""Resizing and cutting out, without aliasing."""

import cv2
import numpy as np

from smearflow.arrays import Array

_MILD_REDUCTION = 1.5


def resize(image: Array, width: int, height: int) -> Array:
    """Enlarge an image linearly, or reduce it by averaging.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    width, height : int
        Of the result, in pixels.

    Returns
    -------
    array
        With the channels and the type of `image`.

    Examples
    --------
    >>> stripes = np.tile(np.array([0, 200], np.uint8), (40, 20))
    >>> np.unique(resize(stripes, 10, 10)).tolist()
    [100]
    """
    if width * height >= image.shape[0] * image.shape[1]:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)
    if min(image.shape[1] / width, image.shape[0] / height) > _MILD_REDUCTION:
        # OpenCV averages five times as fast when it halves, so a linear step takes what the halvings leave.
        while image.shape[1] >= 4 * width and image.shape[0] >= 4 * height:
            image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


def rescale(image: Array, factor: float) -> Array:
    """An image with `factor` times as many pixels along each side.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    factor : float
        Below 1 it reduces.

    Returns
    -------
    array
        At least one pixel a side.

    Examples
    --------
    >>> rescale(np.zeros((10, 30, 3), np.uint8), 0.5).shape
    (5, 15, 3)
    """
    height, width = image.shape[:2]
    return resize(image, max(1, round(width * factor)), max(1, round(height * factor)))


def square_around(image: Array, x: float, y: float, side_px: float, size: int, *, mirror: bool = True) -> Array:
    """Cut a square out of an image.

    Parameters
    ----------
    image : (height, width) or (height, width, channels) array
    x, y, side_px : float
        The square's centre and side, in the image's pixels.
    size : int
        The side of the result, in pixels.
    mirror : bool
        Whether the image is mirrored past its edge. Otherwise that part is grey.

    Returns
    -------
    (size, size) or (size, size, channels) array

    Examples
    --------
    >>> square_around(np.arange(25, dtype=np.uint8).reshape(5, 5), 2, 2, 3, 3).tolist()
    [[6, 7, 8], [11, 12, 13], [16, 17, 18]]
    """
    side = max(1, round(side_px))
    left, top = round(x - (side - 1) / 2), round(y - (side - 1) / 2)
    height, width = image.shape[:2]
    inside = image[max(top, 0) : top + side, max(left, 0) : left + side]
    above, below, before, after = np.maximum([-top, top + side - height, -left, left + side - width], 0).tolist()
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
    return resize(cv2.copyMakeBorder(inside, above, below, before, after, border, value=(225, 225, 225)), size, size)
