"""First-order statistics of each colour channel, on the image's own pixels."""

import numpy as np

from smearflow.arrays import Array
from smearflow.features.catalogue import CASCADE, SELECTED_SVM, Choice, Column, Statistic, grid
from smearflow.features.cell import CHANNELS, CYTOPLASM, MIXED, NUCLEUS, Cell
from smearflow.features.compiling import compiled

STATISTICS = (
    Statistic("mean", "the channel's", "Mean.", CASCADE),
    Statistic("sd", "the channel's", "Standard deviation, of the population.", SELECTED_SVM),
    Statistic("variance", "the channel's, squared", "Variance, of the population.", CASCADE),
    Statistic("skewness", "1", "Third standardised moment; 0 for a flat region.", CASCADE),
    Statistic("kurtosis", "1", "Fourth standardised moment less 3; 0 for a flat region.", CASCADE),
    Statistic("energy", "1", "Sum of the squared shares of the 256 levels.", CASCADE),
    Statistic("entropy", "bit", "Shannon entropy of the 256 levels.", SELECTED_SVM),
    Statistic("p10", "the channel's", "Lowest level at or below which 10% of the pixels lie.", "smearflow"),
    Statistic("median", "the channel's", "Lowest level at or below which half of the pixels lie.", "smearflow"),
    Statistic("p90", "the channel's", "Lowest level at or below which 90% of the pixels lie.", "smearflow"),
)


@compiled()
def describe(weights: Array, step: float, offset: float) -> Array:
    """STATISTICS of a distribution in which `offset + step × i` has the weight `weights[i]`.

    Parameters
    ----------
    weights : (levels,) float array
        A histogram. It need not sum to 1.
    step, offset : float
        The distance between two levels, and the value of level 0, in the unit of the result.

    Returns
    -------
    (10,) float array
        In the order of STATISTICS. All are NaN if the weights are all 0.

    Examples
    --------
    >>> describe(np.array([1.0, 0.0, 1.0]), 5.0, 10.0)[:3].tolist()  # of 10 and 20: mean, deviation, variance
    [15.0, 5.0, 25.0]
    """
    result = np.full(10, np.nan)
    total = mean = 0.0
    for level in range(len(weights)):
        total += weights[level]
        mean += level * weights[level]
    if total <= 0:
        return result
    mean /= total
    second = third = fourth = energy = entropy = below = 0.0
    for level in range(len(weights)):
        if weights[level] > 0:
            share, gap = weights[level] / total, level - mean
            second += share * gap**2
            third += share * gap**3
            fourth += share * gap**4
            energy += share**2
            entropy -= share * np.log2(share)
            for index, tenths in enumerate((1, 5, 9)):
                if 10 * below < tenths * total <= 10 * (below + weights[level]):
                    result[7 + index] = offset + step * level
            below += weights[level]
    flat = second < 1e-12
    result[0], result[1], result[2] = offset + step * mean, step * np.sqrt(second), step**2 * second
    result[3], result[4] = (0.0, 0.0) if flat else (third / second**1.5, fourth / second**2 - 3)
    result[5], result[6] = energy, entropy
    return result


@compiled()
def first_order(plane: Array, regions: Array, levels: int, step: float, offset: float) -> Array:
    """The first-order statistics of one channel in each region.

    Parameters
    ----------
    plane : (height, width) integer array
        Each value must be below `levels`.
    regions : (height, width) uint8 array
        OUTSIDE, NUCLEUS, CYTOPLASM or MIXED. A MIXED pixel counts only for the whole cell.
    levels : int
        256 for an 8-bit plane.
    step, offset : float
        A level stands for `offset + step × level`.

    Returns
    -------
    (3, 10) float array
        STATISTICS of nucleus, cytoplasm and cell. NaN for a region without pixels.

    Examples
    --------
    >>> first_order(np.uint8([[10, 30]]), np.uint8([[NUCLEUS, CYTOPLASM]]), 256, 1.0, 0.0)[:, 0].tolist()
    [10.0, 30.0, 20.0]
    """
    counts = np.zeros((2, 4, levels), np.int32)  # two tables, so that equal neighbours need not wait for each other
    values, parts = plane.ravel(), regions.ravel()
    for index in range(len(values)):
        counts[index & 1, parts[index], values[index]] += 1
    weights = np.zeros((3, levels))
    for level in range(levels):
        for table in counts:
            weights[0, level] += table[NUCLEUS, level]
            weights[1, level] += table[CYTOPLASM, level]
            weights[2, level] += table[NUCLEUS, level] + table[CYTOPLASM, level] + table[MIXED, level]
    result = np.empty((3, 10))
    for region in range(3):
        for index, value in enumerate(describe(weights[region], step, offset)):
            result[region, index] = value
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
    >>> columns(Choice(("hue",)))[0].name
    'nucleus_hue_mean_deg'
    """

    def in_unit(column: Column) -> Column:
        unit = CHANNELS[column.channel].unit
        unit = {"the channel's": unit, "the channel's, squared": unit if unit == "1" else f"{unit}²"}.get(
            column.statistic.unit, column.statistic.unit
        )
        name = column.name + {"deg": "_deg", "deg²": "_deg2"}.get(unit, "")
        return column._replace(name=name, statistic=column.statistic._replace(unit=unit))

    return [in_unit(column) for column in grid("intensity", "", choice.channels, STATISTICS)]


def measure(cell: Cell, choice: Choice) -> Array:
    """One cell's value for each of `columns(choice)`, in that column's unit. NaN stands for null.

    Parameters
    ----------
    cell : Cell
        It is measured at its own scale.
    choice : Choice
        The colour channels to measure.

    Returns
    -------
    (columns,) float array

    Examples
    --------
    >>> inside = np.ones((10, 10), bool)
    >>> cell = Cell.cut(np.full((10, 10, 3), 80, np.uint8), inside, inside, px_per_um=10)
    >>> measure(cell, Choice(("red",)))[:2].tolist()  # the nucleus's mean and standard deviation
    [80.0, 0.0]
    """
    return cell.per_region(
        [
            first_order(cell.channel(name), cell.regions, 256, float(CHANNELS[name].step), float(CHANNELS[name].offset))
            for name in choice.channels
        ]
    )
