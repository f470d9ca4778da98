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
    """Crofton's perimeter from four directions, in pixels, and the Euler number with 8-connected pieces."""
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
    """(n, 2): x and y of the pixels on all pieces' outer edges, less those within straight stretches."""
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
    """The mask of the hull around the midpoints of the pixels' sides."""
    sides = 2 * cv2.convexHull(points) + np.array([[1, 0], [-1, 0], [0, 1], [0, -1]], np.int32)
    return _fill(cv2.convexHull(sides.reshape(-1, 2)).reshape(-1, 2), shape[0], shape[1])


@compiled()
def squared_depth(mask: Array, reach: int) -> Array:
    """The exact squared distance to the nearest zero, up to `reach` pixels. OpenCV's takes five times as long."""
    height, width = mask.shape
    upright = np.empty((height, width), np.int32)
    last = np.full(width, reach, np.int32)
    for y in range(height):
        for x in range(width):
            last[x] = upright[y, x] = min(last[x] + 1, reach) * mask[y, x]
    result, squares = np.empty((height, width), np.int32), np.empty(width, np.int32)
    for y in range(height - 1, -1, -1):
        row, deepest = result[y], 0
        for x in range(width):
            last[x] = min(last[x] + 1, upright[y, x])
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
    """The most thick parts that a nucleus falls into as its rim is peeled away."""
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
    """The concave stretches of the largest piece's outline, once that is smoothed to its first Fourier harmonics."""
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
    """The pixels that a disc rolling inside the mask cannot reach."""
    reach = int(radius_px) + 3
    to_centres = squared_depth((squared_depth(mask, reach) <= int(radius_px**2)).view(np.uint8), reach)
    return int(np.count_nonzero((to_centres > int((radius_px + 1) ** 2)) & mask.view(bool)))
