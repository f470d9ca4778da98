"""How much of a channel lies in bright and in dark grains of each size.

The probe grows in 8 steps of 0.1 µm radius, by a cross and a 3 × 3 square in turn, and never leaves the region. The
granulometric curve (`gran`) is the change of the region's mean level from one opening (bright grains) or closing (dark
grains) to the next. The pseudo-granulometric curve (`pseudogran`) uses erosions and dilations in their place.
"""

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.features import intensity
from smearflow.features.catalogue import SELECTED_SVM, Choice, Column, Statistic, grid
from smearflow.features.cell import Cell
from smearflow.features.compiling import byte_sum, compiled

STEPS = 8
_MOMENTS = [0, 1, 3, 4]
_AXIS = "of the curve as a distribution over the radius, dark grains counting as negative; 0 for a flat region."
STATISTICS = tuple(
    Statistic(f"{curve}_{name}", unit, definition, SELECTED_SVM)
    for curve in ("gran", "pseudogran")
    for name, unit, definition in (
        *(
            (f"{shade}{step}", "level", f"The curve for {shade} grains at a radius of {step / 10} µm.")
            for shade in ("dark", "bright")
            for step in range(1, STEPS + 1)
        ),
        ("mean_um", "µm", f"Mean {_AXIS}"),
        ("sd_um", "µm", f"Standard deviation {_AXIS}"),
        ("skewness", "1", f"Skewness {_AXIS}"),
        ("kurtosis", "1", f"Excess kurtosis {_AXIS}"),
    )
)


@compiled()
def _erode(source: Array, outside: Array, width: int, square: bool) -> Array:
    """One step on a flat image that holds 255 outside the region, as the result does."""
    result, count = np.full(len(source), 255, np.uint8), len(source) - 2 * width - 2
    nw, n, ne = source, source[1:], source[2:]
    w, here, e = source[width:], source[width + 1 :], source[width + 2 :]
    sw, s, se = source[2 * width :], source[2 * width + 1 :], source[2 * width + 2 :]
    out, wall = result[width + 1 :], outside[width + 1 :]
    if square:
        for i in range(count):
            out[i] = min(here[i], n[i], s[i], w[i], e[i], nw[i], ne[i], sw[i], se[i]) | wall[i]
    else:
        for i in range(count):
            out[i] = min(here[i], n[i], s[i], w[i], e[i]) | wall[i]
    return result


@compiled()
def _inverted(source: Array, outside: Array) -> Array:
    result = np.empty_like(source)
    for i in range(len(source)):
        result[i] = (255 - source[i]) | outside[i]
    return result


@compiled()
def _losses(plane: Array, outside: Array) -> Array:
    """(curve, dark or bright, STEPS), summed over the region."""
    width, wall, result = plane.shape[1], outside.ravel(), np.empty((2, 2, STEPS))
    for shade in range(2):  # a closing is the opening of the negative
        eroded = _inverted(plane.ravel(), wall)
        if shade:
            eroded = _inverted(eroded, wall)
        last_eroded, last_opened = byte_sum(eroded), byte_sum(_inverted(eroded, wall))
        for step in range(STEPS):
            eroded = _erode(eroded, wall, width, step % 2 == 1)
            opened = _inverted(eroded, wall)
            for back in range(step, -1, -1):
                opened = _erode(opened, wall, width, back % 2 == 1)
            now_eroded, now_opened = byte_sum(eroded), byte_sum(opened)
            result[0, shade, step], result[1, shade, step] = now_opened - last_opened, last_eroded - now_eroded
            last_eroded, last_opened = now_eroded, now_opened
    return result


def _curves(plane: Array, mask: Array) -> Array:
    left, top, width, height = cv2.boundingRect(mask)
    if not width:
        return np.full(len(STATISTICS), np.nan)
    box, rows = np.s_[top - 1 : top + height + 1, left - 1 : left + width + 1], []
    for dark, bright in _losses(plane[box].copy(), mask[box] - np.uint8(1)) / np.count_nonzero(mask):
        moments = intensity.describe(np.concatenate([dark[::-1], [0], bright]), 0.1, -0.1 * STEPS)[_MOMENTS]
        rows += [dark, bright, np.where(np.isnan(moments), 0, moments)]
    return np.concatenate(rows)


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
    'nucleus_grey_gran_dark1'
    """
    return grid("granulometry", "", choice.channels, STATISTICS)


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
    >>> float(np.nanmax(measure(flat, Choice(("grey",)))))  # no grains of any size
    0.0
    """
    texture = cell.for_texture
    return cell.per_region(
        [np.array([_curves(texture.channel(name), mask) for mask in texture.masks]) for name in choice.channels]
    )
