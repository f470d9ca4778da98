"""The statistical feature matrix of Wu and Chen (1992), over shifts of up to 4 pixels (0.4 µm) each way.

D(shift) is the mean absolute difference of the pixel pairs that lie that far apart, both in the region.
"""

import numpy as np

from smearflow.arrays import Array
from smearflow.features.catalogue import CASCADE, Choice, Column, Statistic, grid
from smearflow.features.cell import CYTOPLASM, MARGIN_PX, NUCLEUS, Cell
from smearflow.features.compiling import byte_sum, compiled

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


@compiled()
def _sums(planes: Array, regions: Array) -> Array:
    """(3, channels, regions, shifts): the pairs, their absolute differences, and for neighbours their squares."""
    width, parts, result = regions.shape[1], regions.ravel(), np.zeros((3, len(planes), 3, len(_SHIFTS)))
    for region, wanted in enumerate((NUCLEUS, CYTOPLASM, NUCLEUS | CYTOPLASM)):
        mask = np.empty_like(parts)  # 255 in the region
        for i in range(len(parts)):
            mask[i] = 255 if np.uint8(parts[i] & wanted) else 0
        first, last = 0, len(mask)
        while first < last and not mask[first]:
            first += 1
        while first < last and not mask[last - 1]:
            last -= 1
        inside, gaps = np.empty_like(mask), np.empty_like(mask)
        for shift in range(len(_SHIFTS)):
            step = _SHIFTS[shift, 0] * width + _SHIFTS[shift, 1]
            here, there = mask[first:last], mask[first + step : last]
            count = len(there)
            for i in range(count):
                inside[i] = here[i] & there[i]
            result[0, :, region, shift] = byte_sum(inside[:count]) // 255
            for channel in range(len(planes)):
                values = planes[channel].ravel()[first:]
                others, squares = values[step:], np.int64(0)
                for i in range(count):
                    gaps[i] = (max(values[i], others[i]) - min(values[i], others[i])) & inside[i]
                if step in (1, width):
                    for i in range(count):
                        squares += np.uint16(gaps[i] * gaps[i])
                result[1, channel, region, shift], result[2, channel, region, shift] = byte_sum(gaps[:count]), squares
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
    """This family's columns for the chosen channels, in the order in which `measure` gives their values.

    Parameters
    ----------
    choice : Choice
        Only its `channels` are read.

    Returns
    -------
    list of Column
        Every statistic, of the nucleus, the cytoplasm and the whole cell.

    Examples
    --------
    >>> columns(Choice(("grey",)))[0].name
    'nucleus_grey_sfm_coarseness'
    """
    return grid("feature_matrix", "sfm", choice.channels, STATISTICS)


def measure(cell: Cell, choice: Choice) -> Array:
    """One cell's value for each of `columns(choice)`, in that column's unit. NaN stands for null.

    Parameters
    ----------
    cell : Cell
        At any scale. It is measured at 10 px/µm.
    choice : Choice
        The colour channels to measure.

    Returns
    -------
    (columns,) float array

    Examples
    --------
    >>> inside = np.ones((20, 20), bool)
    >>> flat = Cell.cut(np.full((20, 20, 3), 80, np.uint8), inside, inside, px_per_um=10)
    >>> measure(flat, Choice(("grey",)))[:3].tolist()  # the nucleus's coarseness, contrast and periodicity
    [100.0, 0.0, 0.0]
    """
    texture = cell.for_texture
    sums = _sums(np.stack([texture.channel(name) for name in choice.channels]), texture.regions)
    return cell.per_region(list(_statistics(*sums)))
