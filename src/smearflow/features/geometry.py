"""Perimeters, hulls and outlines of one binary mask: uint8, with a rim of zeros."""

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.features.compiling import compiled

_OUTLINE_POINTS = 128
_HARMONICS = np.fft.fftfreq(_OUTLINE_POINTS, 1 / _OUTLINE_POINTS)
_KEPT_HARMONICS = 12
_LEAST_DENT_DEG = 20
_PEELS = (0.3, 0.45, 0.6)


@compiled()
def perimeter_and_euler(mask: Array) -> tuple[float, int]:
    """Crofton's perimeter from four directions, and the Euler number.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, with a rim of zeros.

    Returns
    -------
    perimeter : float
        In pixels, holes included.
    euler : int
        The 8-connected pieces less the holes.

    Examples
    --------
    >>> disc = (np.hypot(*(np.indices((103, 103)) - 51)) < 50).view(np.uint8)
    >>> perimeter, euler = perimeter_and_euler(disc)
    >>> round(perimeter / (2 * np.pi * 50), 1), euler
    (1.0, 1)
    """
    a, width = mask.ravel(), mask.shape[1]
    b, c, d = a[1:], a[width:], a[width + 1 :]
    straight = diagonal = corners = np.int32(0)
    for i in range(len(d)):
        straight = np.int32(straight + (a[i] ^ b[i]) + (a[i] ^ c[i]))
        diagonal = np.int32(diagonal + (a[i] ^ d[i]) + (b[i] ^ c[i]))
        filled = np.uint8(a[i] + b[i] + c[i] + d[i])
        corners = np.int32(corners + (filled == 1) - (filled == 3) - 2 * ((filled == 2) & (a[i] == d[i])))
    return np.pi / 8 * (straight + diagonal / np.sqrt(2)), int(corners) // 4


def edge_points(mask: Array) -> Array:
    """The pixels on all pieces' outer edges, less those within straight stretches.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, which must not be empty.

    Returns
    -------
    (n, 2) int32 array
        x and y, in pixels.

    Examples
    --------
    >>> sorted(edge_points(np.pad(np.ones((3, 4), np.uint8), 1)).tolist())
    [[1, 1], [1, 3], [4, 1], [4, 3]]
    """
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return np.concatenate(outlines)[:, 0]


@compiled()
def _fill(doubled: Array, height: int, width: int) -> Array:
    """The pixels whose centres lie in or on a convex polygon, given in half pixels."""
    left, right = np.full(height, 1e9), np.full(height, -1e9)
    for corner in range(len(doubled)):
        (x0, y0), (x1, y1) = doubled[corner - 1], doubled[corner]
        if y0 != y1:
            for row in range((min(y0, y1) + 1) // 2, max(y0, y1) // 2 + 1):
                x = (x0 + (x1 - x0) * (2 * row - y0) / (y1 - y0)) / 2
                left[row], right[row] = min(left[row], x), max(right[row], x)
    result = np.zeros((height, width), np.uint8)
    for row in range(height):
        if left[row] <= right[row]:
            result[row, int(np.ceil(left[row] - 1e-9)) : int(right[row] + 1e-9) + 1] = 1
    return result


def convex_hull(points: Array, shape: tuple[int, ...]) -> Array:
    """The mask of the hull around the midpoints of the pixels' sides.

    Parameters
    ----------
    points : (n, 2) int32 array
        x and y in pixels, from `edge_points`.
    shape : (height, width)
        Of the mask.

    Returns
    -------
    (height, width) uint8 array
        1 where a pixel's centre lies in or on the hull.

    Examples
    --------
    >>> int(convex_hull(np.int32([[1, 1], [1, 3], [4, 1], [4, 3]]), (5, 6)).sum())  # a rectangle of 4 × 3
    12
    """
    sides = 2 * cv2.convexHull(points) + np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.int32)
    return _fill(cv2.convexHull(sides.reshape(-1, 2)).reshape(-1, 2), shape[0], shape[1])


@compiled()
def squared_depth(mask: Array, reach: int) -> Array:
    """The exact squared distance to the nearest zero, up to `reach` pixels. OpenCV's takes five times as long.

    Parameters
    ----------
    mask : (height, width) uint8 array
        Of 0 and 1. Beyond its edge lies no zero.
    reach : int
        In pixels. A greater distance is given as this.

    Returns
    -------
    (height, width) int32 array
        In px², and 0 outside the mask.

    Examples
    --------
    >>> squared_depth(np.pad(np.ones((5, 5), np.uint8), 1), 10)[3].tolist()
    [0, 1, 4, 9, 4, 1, 0]
    """
    height, width = mask.shape
    upright = np.empty((height, width), np.int32)
    last = np.full(width, reach, np.int32)
    for y in range(height):
        for x in range(width):
            last[x] = upright[y, x] = min(np.int32(last[x] + 1), np.int32(reach)) if mask[y, x] else np.int32(0)
    result, squares = np.empty((height, width), np.int32), np.empty(width, np.int32)
    for y in range(height - 1, -1, -1):
        row, deepest = result[y], np.int32(0)
        for x in range(width):
            last[x] = min(np.int32(last[x] + 1), upright[y, x])
            row[x] = squares[x] = last[x] * last[x]
            deepest = max(deepest, last[x])
        for step in range(1, min(deepest, width)):
            later_squares, later_row, across = squares[step:], row[step:], np.int32(step * step)
            for x in range(width - step):
                row[x] = min(row[x], np.int32(later_squares[x] + across))
            for x in range(width - step):
                later_row[x] = min(later_row[x], np.int32(squares[x] + across))
    return result


def lobes(mask: Array) -> int:
    """The most thick parts that a nucleus falls into as its rim is peeled away.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, with a rim of zeros.

    Returns
    -------
    int
        At least 1.

    Examples
    --------
    >>> y, x = np.indices((50, 100))
    >>> two_discs = np.hypot(abs(x - 50) - 20, y - 25) < 21  # which just overlap
    >>> lobes(two_discs.view(np.uint8))
    2
    """
    left, top, width, height = cv2.boundingRect(mask)
    depth2 = squared_depth(
        np.ascontiguousarray(mask[top - 1 : top + height + 1, left - 1 : left + width + 1]), max(mask.shape)
    )
    greatest, most = int(depth2.max()), 1
    for peel in _PEELS:
        count, parts = cv2.connectedComponents((depth2 > int(peel**2 * greatest)).view(np.uint8))
        if count - 1 > most:
            thick = parts[depth2 > int((1.35 * peel) ** 2 * greatest)].astype(np.intp)
            most = max(most, int(np.count_nonzero(np.bincount(thick))))
    return most


def dents(mask: Array) -> int:
    """The concave stretches of the largest piece's outline, once that is smoothed to its first Fourier harmonics.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, with a rim of zeros.

    Returns
    -------
    int
        How many of them turn by more than 20°.

    Examples
    --------
    >>> y, x = np.indices((50, 100))
    >>> two_discs = np.hypot(abs(x - 50) - 15, y - 25) < 21  # with a waist between them
    >>> dents(two_discs.view(np.uint8))
    2
    """
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
    corners = max(outlines, key=cv2.contourArea)[:, 0] @ np.array([1, 1j])
    start = np.abs(corners - corners.mean()).argmax()  # the same point however the image is turned
    corners = np.concatenate([corners[start:], corners[: start + 1]])
    along = np.concatenate([[0], np.abs(np.diff(corners)).cumsum()])
    if along[-1] == 0:
        return 0
    spectrum = np.fft.fft(np.interp(np.arange(_OUTLINE_POINTS) * along[-1] / _OUTLINE_POINTS, along, corners))
    tangent = np.fft.ifft(spectrum * 1j * _HARMONICS * (np.abs(_HARMONICS) <= _KEPT_HARMONICS))
    turn = np.angle(tangent * tangent[np.arange(-1, _OUTLINE_POINTS - 1)].conj())  # OpenCV goes round against the clock
    turn = np.roll(turn, -turn.argmin())
    stretches = np.bincount(np.cumsum(turn <= 0), np.maximum(turn, 0))
    return int(np.count_nonzero(stretches > np.radians(_LEAST_DENT_DEG)))


def projections(mask: Array, radius_px: float) -> int:
    """The pixels that a disc rolling inside the mask cannot reach.

    Parameters
    ----------
    mask : (height, width) uint8 array
        1 in the region, with a rim of zeros.
    radius_px : float
        The disc's radius.

    Returns
    -------
    int
        The area, in px², that lies more than one pixel beyond its reach.

    Examples
    --------
    >>> thread = np.pad(np.ones((2, 30), np.uint8), 1)
    >>> projections(thread, radius_px=5)
    60
    """
    reach = int(radius_px) + 3
    to_centres = squared_depth((squared_depth(mask, reach) <= int(radius_px**2)).view(np.uint8), reach)
    return int(np.count_nonzero((to_centres > int((radius_px + 1) ** 2)) & mask.view(bool)))
