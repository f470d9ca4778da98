"""Resizing and cutting out, without aliasing."""

import cv2
import numpy as np

from smearflow.arrays import Array


def resize(image: Array, width: int, height: int) -> Array:
    """An image of any number of channels at `width` × `height` pixels."""
    shrinking = width * height < image.shape[0] * image.shape[1]
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_LINEAR)


def rescale(image: Array, factor: float) -> Array:
    """An image with `factor` times as many pixels along each side.

    Examples
    --------
    >>> rescale(np.zeros((10, 30, 3), np.uint8), 0.5).shape
    (5, 15, 3)
    """
    height, width = image.shape[:2]
    return resize(image, max(1, round(width * factor)), max(1, round(height * factor)))


def square_around(image: Array, x: float, y: float, side_px: float, size: int, *, mirror: bool = True) -> Array:
    """The square of `side_px` centred on a point, as `size` × `size` pixels. Past the edge it is mirrored, or grey."""
    side = max(1, round(side_px))
    left, top = round(x - (side - 1) / 2), round(y - (side - 1) / 2)
    height, width = image.shape[:2]
    inside = image[max(top, 0) : top + side, max(left, 0) : left + side]
    above, below, before, after = np.maximum([-top, top + side - height, -left, left + side - width], 0).tolist()
    border = cv2.BORDER_REFLECT if mirror else cv2.BORDER_CONSTANT
    return resize(cv2.copyMakeBorder(inside, above, below, before, after, border, value=(225, 225, 225)), size, size)
