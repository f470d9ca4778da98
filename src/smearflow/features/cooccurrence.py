"""Co-occurrence of 64 levels at one pixel's distance (0.1 µm), symmetric, averaged over the four directions.

Levels are the 8-bit value over 4, numbered from 0. A pair counts only if both of its pixels lie in the region.
p(i, j) is the share of pairs, pₓ its margin, and logarithms are to base 2.
"""

import numpy as np

from smearflow.arrays import Array
from smearflow.features.catalogue import FINE_TUNE, Choice, Column, Statistic, grid
from smearflow.features.cell import Cell
from smearflow.features.compiling import compiled

LEVELS = 64
_HARALICK = "Haralick 1973"
STATISTICS = (
    Statistic("asm", "1", "Angular second moment, or energy: Σ p².", _HARALICK),
    Statistic("contrast", "level²", "Σ (i − j)² p.", _HARALICK),
    Statistic("correlation", "1", "Correlation of i and j; 1 for a flat region.", _HARALICK),
    Statistic("variance", "level²", "Variance of i.", _HARALICK),
    Statistic("homogeneity", "1", "Inverse difference moment: Σ p / (1 + (i − j)²).", _HARALICK),
    Statistic("sum_average", "level", "Mean of i + j.", _HARALICK),
    Statistic("sum_variance", "level²", "Variance of i + j about its mean; also called cluster tendency.", _HARALICK),
    Statistic("sum_entropy", "bit", "Entropy of i + j.", _HARALICK),
    Statistic("entropy", "bit", "Entropy of p.", _HARALICK),
    Statistic("difference_variance", "level²", "Variance of the absolute difference of i and j.", _HARALICK),
    Statistic("difference_entropy", "bit", "Entropy of the absolute difference of i and j.", _HARALICK),
    Statistic("imc1", "1", "Information measure of correlation: (H(p) − 2 H(pₓ)) / H(pₓ); 0 if flat.", _HARALICK),
    Statistic("imc2", "1", "Information measure of correlation: √(1 − exp(−2 (2 H(pₓ) − H(p)))).", _HARALICK),
    Statistic("autocorrelation", "level²", "Σ i j p.", FINE_TUNE),
    Statistic("joint_average", "level", "Mean of i.", FINE_TUNE),
    Statistic("covariance", "level²", "Covariance of i and j.", FINE_TUNE),
    Statistic("cluster_shade", "level³", "Third central moment of i + j.", FINE_TUNE),
    Statistic("cluster_prominence", "level⁴", "Fourth central moment of i + j.", FINE_TUNE),
    Statistic("dissimilarity", "level", "Mean of d, the absolute difference of i and j.", FINE_TUNE),
    Statistic("inverse_difference", "1", "Σ p / (1 + d).", FINE_TUNE),
    Statistic("idn", "1", "Normalised inverse difference: Σ p / (1 + d / 64).", FINE_TUNE),
    Statistic("idmn", "1", "Normalised inverse difference moment: Σ p / (1 + d² / 64²).", FINE_TUNE),
    Statistic("inverse_variance", "1", "Σ p / d² over d > 0.", FINE_TUNE),
    Statistic("equal_share", "1", "Share of the pairs with i = j.", FINE_TUNE),
    Statistic("max_probability", "1", "The greatest p.", FINE_TUNE),
    Statistic("root_asm", "1", "√(Σ p²), which some tools call energy.", FINE_TUNE),
    Statistic("marginal_entropy", "bit", "Entropy of pₓ.", FINE_TUNE),
    Statistic(
        "max_correlation",
        "1",
        "Maximal correlation coefficient, of the four directions' pairs together; 1 for a flat region.",
        _HARALICK,
    ),
)
HARALICK_13 = tuple(statistic.name for statistic in STATISTICS[:13])
_AVERAGED = len(STATISTICS) - 1
_SMALL_COUNTS = np.arange(4096.0)
_N_LOG_N = _SMALL_COUNTS * np.log2(np.maximum(_SMALL_COUNTS, 1))


@compiled(inline="always")
def _n_log_n(count: int) -> float:
    return _N_LOG_N[count] if count < len(_N_LOG_N) else count * np.log2(count)  # type: ignore[no-any-return]


@compiled()
def count_pairs(levels: Array, regions: Array) -> Array:
    """Count the ordered pairs of levels of neighbouring pixels, in each region and direction.

    Parameters
    ----------
    levels : (height, width) uint8 array
        From 0 to 63.
    regions : (height, width) uint8 array
        OUTSIDE, NUCLEUS or CYTOPLASM for each pixel, with a rim of OUTSIDE.

    Returns
    -------
    (3, 4, span, span) int32 array
        By region (nucleus, cytoplasm, cell), direction (right, down and right, down, down and left), first level and
        second level. `span` is 1 more than the highest level in the cell.

    Examples
    --------
    >>> stripes, regions = np.pad(np.uint8([[0, 1], [0, 1]]), 1), np.pad(np.ones((2, 2), np.uint8), 1)
    >>> count_pairs(stripes, regions)[0, 0].tolist()  # in both rows, a 1 lies right of a 0
    [[0, 2], [0, 0]]
    """
    width, values, parts = levels.shape[1], levels.ravel(), regions.ravel()
    top = np.uint8(0)
    for index in range(len(values)):
        top = max(top, np.uint8(values[index] * (parts[index] > 0)))
    span = np.uint16(top + 1)
    counts = np.zeros((4, 4, span, span), np.int32)  # the last table takes the pairs that leave the cell
    flat, slots, table_size = counts.ravel(), np.empty((4, width), np.uint16), np.uint16(4 * span * span)
    for y in range(len(levels) - 1):  # the rim is outside, so no pair wraps round a row
        first, last = y * width, (y + 1) * width
        while first < last and not parts[first]:
            first += 1
        while first < last and not parts[last - 1]:
            last -= 1
        part, value = parts[first:last], values[first:last]
        for direction, step in enumerate((1, width + 1, width, width - 1)):  # without branches, so that it vectorises
            other, other_value, slot = parts[first + step :], values[first + step :], slots[direction]
            base = np.uint16(direction * span * span)
            for x in range(last - first):
                table = np.uint16(part[x] - 1 if part[x] == other[x] else 2)
                inside = np.uint16(table * table_size + value[x] * span + other_value[x])
                slot[x] = base + (inside if min(part[x], other[x]) else np.uint16(3 * table_size))
        for x in range(last - first):
            for direction in range(4):
                flat[slots[direction, x]] += 1
    whole, nucleus, cytoplasm = counts[2].ravel(), counts[0].ravel(), counts[1].ravel()
    for index in range(len(whole)):
        whole[index] += nucleus[index] + cytoplasm[index]
    return counts[:3]


@compiled(fastmath=True)
def _add_statistics(pairs: Array, out: Array) -> bool:
    span = len(pairs)
    margin, sums, gaps = np.zeros(span, np.int64), np.zeros(2 * span, np.int64), np.zeros(span, np.int64)
    total = squares = greatest = 0
    joint = 0.0
    for i in range(span):
        for j in range(i, span):
            count = pairs[i, j] + pairs[j, i]
            if count:
                mirrored = 1 if i == j else 2
                margin[i] += count
                margin[j] += count * (mirrored - 1)
                sums[i + j] += count * mirrored
                gaps[j - i] += count * mirrored
                total += count * mirrored
                squares += count * count * mirrored
                joint += _n_log_n(count) * mirrored
                greatest = max(greatest, count)
    if total == 0:
        return False
    mean = variance = gap = contrast = 0.0
    margin_logs = sum_logs = gap_logs = sum_variance = 0.0
    for i in range(span):
        mean += i * margin[i] / total
    for i in range(span):
        share = gaps[i] / total
        variance += (i - mean) ** 2 * margin[i] / total
        gap += i * share
        contrast += i * i * share
        margin_logs += _n_log_n(margin[i])
        gap_logs += _n_log_n(gaps[i])
        out[4] += share / (1 + i * i)
        out[19] += share / (1 + i)
        out[20] += share / (1 + i / LEVELS)
        out[21] += share / (1 + (i / LEVELS) ** 2)
        out[22] += share / (i * i) if i else 0.0
    for k in range(2 * span):
        share, centred = sums[k] / total, k - 2 * mean
        sum_logs += _n_log_n(sums[k])
        sum_variance += share * centred**2
        out[16] += share * centred**3
        out[17] += share * centred**4
    bits = np.log2(total)
    entropy, marginal, covariance = bits - joint / total, bits - margin_logs / total, variance - contrast / 2
    flat = variance < 1e-12
    out[0] += squares / total / total
    out[1] += contrast
    out[2] += 1.0 if flat else covariance / variance
    out[3] += variance
    out[5] += 2 * mean
    out[6] += sum_variance
    out[7] += bits - sum_logs / total
    out[8] += entropy
    out[9] += contrast - gap**2
    out[10] += bits - gap_logs / total
    out[11] += 0.0 if flat else (entropy - 2 * marginal) / marginal
    out[12] += 0.0 if flat else np.sqrt(max(0.0, 1 - np.exp(-2 * (2 * marginal - entropy))))
    out[13] += covariance + mean**2
    out[14] += mean
    out[15] += covariance
    out[18] += gap
    out[23] += gaps[0] / total
    out[24] += greatest / total
    out[25] += np.sqrt(squares) / total
    out[26] += marginal
    return True


@compiled()
def statistics(counts: Array) -> Array:
    """Haralick's statistics and their kin, averaged over the directions that have pairs.

    Parameters
    ----------
    counts : (3, 4, span, span) int32 array
        From `count_pairs`.

    Returns
    -------
    (3, len(STATISTICS)) float array
        For nucleus, cytoplasm and cell. The last statistic is left as NaN, and so is a region without pairs.

    Examples
    --------
    >>> stripes, regions = np.pad(np.uint8([[0, 1], [0, 1]]), 1), np.pad(np.ones((2, 2), np.uint8), 1)
    >>> float(statistics(count_pairs(stripes, regions))[0, 1])  # the contrast is 1 in three directions of four
    0.75
    """
    result = np.zeros((3, _AVERAGED + 1))
    for region in range(3):
        directions = 0
        for direction in range(4):
            directions += _add_statistics(counts[region, direction], result[region])
        for index in range(_AVERAGED + 1):
            result[region, index] = result[region, index] / directions if directions and index < _AVERAGED else np.nan
    return result


@compiled()
def _max_correlation(by_direction: Array) -> float:
    """The second largest eigenvalue, by size, of the normalised pairs of all directions."""
    pairs = by_direction[0] + by_direction[1] + by_direction[2] + by_direction[3]
    margin = pairs.sum(axis=0) + pairs.sum(axis=1)
    used = np.flatnonzero(margin)
    if len(used) < 2:
        return 1.0 if len(used) else np.nan
    normalised, root = np.empty((len(used), len(used))), np.sqrt(margin)
    for row, i in enumerate(used):
        for column, j in enumerate(used):
            normalised[row, column] = (pairs[i, j] + pairs[j, i]) / (root[i] * root[j])
    return float(np.sort(np.abs(np.linalg.eigvalsh(normalised)))[-2])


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
    >>> columns(Choice(("grey",)))[1].name
    'nucleus_grey_glcm_contrast'
    """
    return grid("cooccurrence", "glcm", choice.channels, STATISTICS)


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
    >>> measure(flat, Choice(("grey",)))[:2].round(6).tolist()  # the nucleus's energy and contrast
    [1.0, 0.0]
    """
    texture, values = cell.for_texture, []
    for name in choice.channels:
        counts = count_pairs(texture.channel(name) >> 2, texture.regions)
        values.append(statistics(counts))
        if choice.wants("max_correlation"):
            values[-1][:, -1] = [_max_correlation(region) for region in counts]
    return cell.per_region(values)
