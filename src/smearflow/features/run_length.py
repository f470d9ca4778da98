"""Runs of equal level among 32 levels, averaged over the four directions.

Levels g are the 8-bit value over 8, numbered from 1. A run of r pixels (0.1 µm each) ends at the region's edge.
"""

import numpy as np

from smearflow.arrays import Array
from smearflow.features.catalogue import FINE_TUNE, Choice, Column, Statistic, grid
from smearflow.features.cell import Cell
from smearflow.features.compiling import compiled

LEVELS = 32
_GALLOWAY, _CHU, _DASARATHY = (f"{FINE_TUNE}; {who}" for who in ("Galloway 1975", "Chu 1990", "Dasarathy 1991"))
STATISTICS = (
    Statistic("short_runs", "1", "Mean of 1 / r² over the runs.", _GALLOWAY),
    Statistic("long_runs", "1", "Mean of r².", _GALLOWAY),
    Statistic("level_nonuniformity", "1", "Σ (runs of each level)² / runs.", _GALLOWAY),
    Statistic("length_nonuniformity", "1", "Σ (runs of each length)² / runs.", _GALLOWAY),
    Statistic("runs_per_pixel", "1", "Run percentage, as a fraction.", _GALLOWAY),
    Statistic("low_levels", "1", "Mean of 1 / g².", _CHU),
    Statistic("high_levels", "1", "Mean of g².", _CHU),
    Statistic("short_low", "1", "Mean of 1 / (r² g²).", _DASARATHY),
    Statistic("short_high", "1", "Mean of g² / r².", _DASARATHY),
    Statistic("long_low", "1", "Mean of r² / g².", _DASARATHY),
    Statistic("long_high", "1", "Mean of r² g².", _DASARATHY),
)


@compiled()
def _run_lengths(keys: Array, width: int, step: int) -> Array:
    """At the last pixel of each run along one direction, its length; elsewhere 0.

    The flat image's rim has the key 0.
    """
    lengths = np.ones(len(keys), np.uint16)
    if step == 1:
        length = 1
        for index in range(1, len(keys)):
            length = length * ((keys[index] == keys[index - 1]) & (keys[index] > 0)) + 1
            lengths[index] = length
    else:
        for row in range(width + 1, len(keys) - width, width):  # a row at a time, which vectorises
            here, before = keys[row : row + width], keys[row - step : row - step + width]
            length_here, length_before = lengths[row : row + width], lengths[row - step : row - step + width]
            for x in range(width):
                length_here[x] = length_before[x] * ((here[x] == before[x]) & (here[x] > 0)) + 1
    following = keys[step:]
    for index in range(len(following)):
        lengths[index] *= (keys[index] != following[index]) & (keys[index] > 0)
    return lengths


@compiled()
def _count_runs(keys: Array, lengths: Array) -> Array:
    """(keys, lengths), in which the length 0 is to be ignored."""
    longest = np.uint16(0)
    for index in range(len(lengths)):
        longest = max(longest, lengths[index])
    runs = np.zeros((4 * LEVELS, longest + 1), np.int32)
    for index in range(len(keys)):
        if keys[index]:
            runs[keys[index], lengths[index]] += 1
    return runs


@compiled(fastmath=True)
def _add_statistics(runs: Array, out: Array) -> None:
    """`runs` is (LEVELS, lengths)."""
    sums, by_length = np.zeros(11), np.zeros(runs.shape[1])
    inverse = np.array([1 / max(length, 1) ** 2 for length in range(runs.shape[1])])
    total = pixels = 0.0
    for level in range(LEVELS):
        count = short = long = 0.0
        for length in range(1, runs.shape[1]):
            found = float(runs[level, length])
            count += found
            short += found * inverse[length]
            long += found * length * length
            pixels += found * length
            by_length[length] += found
        g2 = float(level + 1) ** 2
        total += count
        terms = (short, long, count**2, 0.0, 0.0, count / g2, count * g2, short / g2, short * g2, long / g2, long * g2)
        for index, term in enumerate(terms):
            sums[index] += term
    if total:
        for count in by_length:
            sums[3] += count**2
        sums[4] = total**2 / pixels
        for index in range(11):
            out[index] += sums[index] / total / 4


@compiled()
def statistics(plane: Array, regions: Array) -> Array:
    """The run-length statistics of one channel in each region, averaged over the four directions.

    Parameters
    ----------
    plane : (height, width) uint8 array
        From 0 to 255.
    regions : (height, width) uint8 array
        OUTSIDE, NUCLEUS or CYTOPLASM for each pixel, with a rim of OUTSIDE.

    Returns
    -------
    (3, 11) float array
        STATISTICS of nucleus, cytoplasm and cell. Zeros for a region without pixels.

    Examples
    --------
    >>> row = np.pad(np.ones((1, 3), np.uint8), 2)
    >>> round(float(statistics(row, row)[0, 1]), 6)  # the mean of r² is 9 along the row, and 1 in each other direction
    3.0
    """
    width, values, parts = plane.shape[1], plane.ravel(), regions.ravel()
    apart, together = np.empty(len(values), np.uint8), np.empty(len(values), np.uint8)
    for index in range(len(values)):
        inside = parts[index] > 0
        apart[index] = (parts[index] * LEVELS + (values[index] >> 3)) * inside
        together[index] = (3 * LEVELS + (values[index] >> 3)) * inside
    result = np.zeros((3, 11))
    for step in (1, width + 1, width, width - 1):
        in_parts = _count_runs(apart, _run_lengths(apart, width, step))
        in_whole = _count_runs(together, _run_lengths(together, width, step))
        for region, runs in enumerate((in_parts, in_parts, in_whole)):
            _add_statistics(runs[(region + 1) * LEVELS : (region + 2) * LEVELS], result[region])
    return result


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
    'nucleus_grey_glrlm_short_runs'
    """
    return grid("run_length", "glrlm", choice.channels, STATISTICS)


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
    >>> round(float(measure(flat, Choice(("grey",)))[6]))  # 80 is the 11th of 32 levels, and 11² = 121
    121
    """
    texture = cell.for_texture
    values = [statistics(texture.channel(name), texture.regions) for name in choice.channels]
    return cell.per_region([np.where(rows[:, :1] > 0, rows, np.nan) for rows in values])
