"""The statistical feature matrix of Wu and Chen (1992), over shifts of up to 4 pixels (0.4 µm) each way.

D(shift) is the mean absolute difference of the pixel pairs that lie that far apart, both in the region.
"""

import numpy as np
from numba import njit

from smearflow.arrays import Array
from smearflow.features.catalogue import CASCADE, Choice, Column, Statistic, grid
from smearflow.features.cell import CYTOPLASM, MARGIN_PX, NUCLEUS, Cell

_SOURCE = f"{CASCADE}; Wu and Chen 1992"
STATISTICS = (
    Statistic("coarseness", "1/level", "100 / (1 + mean D). The 1 keeps a flat region finite.", _SOURCE),
    Statistic("contrast", "level", "Root of the mean squared difference of row and column neighbours.", _SOURCE),
    Statistic("periodicity", "1", "(mean D − least D) / mean D; 0 for a flat region.", _SOURCE),
    Statistic(
        "roughness", "1", "Fractal dimension: 3 less the slope of log D on log shift, along rows and columns.", _SOURCE
    ),
)
_REACH = MARGIN_PX  # the rim is outside, so no pair wraps round a row
_SHIFTS = np.array([(dy, dx) for dy in range(_REACH + 1) for dx in range(-_REACH, _REACH + 1) if (dy, dx) > (0, 0)])
_ALONG_AXES = np.array([np.flatnonzero(_SHIFTS[:, axis] == 0) for axis in (0, 1)])
_LOG_SHIFT = np.log(np.arange(1, _REACH + 1)) - np.log(np.arange(1, _REACH + 1)).mean()


@njit(cache=True)
def _sums(plane: Array, masks: Array) -> Array:
    """(3, regions, shifts): the pairs, their summed absolute differences, and for neighbours their summed squares."""
    values, result = plane.ravel(), np.zeros((3, 3, len(_SHIFTS)))
    for shift in range(len(_SHIFTS)):
        step = _SHIFTS[shift, 0] * plane.shape[1] + _SHIFTS[shift, 1]
        shifted = values[step:]
        for region in (NUCLEUS - 1, CYTOPLASM - 1, 2):
            inside = masks[region].ravel()
            inside_shifted = inside[step:]
            pairs, gaps = np.uint32(0), np.uint32(0)
            for index in range(len(shifted)):
                both = np.uint8(inside[index] & inside_shifted[index])
                gap = np.uint8(max(values[index], shifted[index]) - min(values[index], shifted[index]))
                pairs, gaps = np.uint32(pairs + both), np.uint32(gaps + np.uint8(gap & np.uint8(-both)))
            result[0, region, shift], result[1, region, shift] = pairs, gaps
            if step in (1, plane.shape[1]):
                squares = 0
                for index in range(len(shifted)):
                    squares += (np.int32(values[index]) - shifted[index]) ** 2 * (inside[index] & inside_shifted[index])
                result[2, region, shift] = squares
    return result


def _statistics(pairs: Array, gaps: Array, squares: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        differences = gaps / pairs
        mean = np.nansum(differences, axis=-1) / (pairs > 0).sum(axis=-1)
        periodicity = np.where(mean == 0, 0, 1 - np.fmin.reduce(differences, axis=-1) / mean)
        contrast = np.sqrt((squares / pairs)[..., _ALONG_AXES[:, 0]].mean(axis=-1))
        slopes = np.log(np.maximum(differences[..., _ALONG_AXES], 1e-3)) @ _LOG_SHIFT / (_LOG_SHIFT @ _LOG_SHIFT)
    return np.stack([100 / (1 + mean), contrast, periodicity, 3 - slopes.mean(axis=-1)], axis=-1)


def columns(choice: Choice) -> list[Column]:
    return grid("feature_matrix", "sfm", choice.channels, STATISTICS)


def measure(cell: Cell, choice: Choice) -> Array:
    texture = cell.for_texture
    sums = np.stack([_sums(texture.channel(name), texture.masks) for name in choice.channels], axis=1)
    return cell.per_region(list(_statistics(*sums)))
