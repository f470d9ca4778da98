"""Points and the outlines that hold them. People's work hangs on points, which outlive any one segmentation."""

import cv2
import numpy as np

from smearflow.arrays import Array


def corners(outline: Array) -> Array:
    """An outline stored as x, y, x, y, ... as an (n, 2) array of pixels."""
    return np.asarray(outline, np.float32).reshape(-1, 2)


def holds(outline: Array, x: float, y: float) -> bool:
    """Whether a point lies in or on an outline.

    Parameters
    ----------
    outline : array
        x, y, x, y, ... in pixels.
    x, y : float
        The point, in the same pixels.

    Examples
    --------
    >>> holds([0, 0, 4, 0, 4, 4, 0, 4], 1, 1), holds([0, 0, 4, 0, 4, 4, 0, 4], 5, 1)
    (True, False)
    """
    return bool(cv2.pointPolygonTest(corners(outline), (float(x), float(y)), False) >= 0)


def inner_point(outline: Array, x: float, y: float) -> tuple[float, float]:
    """A point inside an outline: the given centre, unless the cell curls round it.

    Parameters
    ----------
    outline : array
        x, y, x, y, ... in pixels.
    x, y : float
        The cell's centre, in the same pixels.

    Examples
    --------
    >>> inner_point([0, 0, 4, 0, 4, 4, 0, 4], 1.0, 2.0)
    (1.0, 2.0)
    """
    if holds(outline, x, y):
        return x, y
    points = corners(outline)
    chord_middles = [
        (points[at] + points[at - len(points) // parts]) / 2 for at in range(len(points)) for parts in (2, 4)
    ]
    deepest = max(chord_middles, key=lambda point: cv2.pointPolygonTest(points, point.tolist(), True))
    return float(deepest[0]), float(deepest[1])
