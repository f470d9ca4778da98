"""The statistics of a method comparison. Every interval is 95%, and a figure that the data cannot give is NaN."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from smearflow.arrays import Array
from smearflow.differential.intervals import exact_interval

_TAIL = 0.025
_Z = float(stats.norm.isf(_TAIL))
_LEAST_PAIRS = 3
_DECIMALS = 9  # of a difference, so that rounding errors do not decide whether two points tie


class Estimate(NamedTuple):
    """A figure and the ends of its interval."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def proportion(hits: int, total: int) -> Estimate:
    """A share between 0 and 1, with its exact interval.

    Parameters
    ----------
    hits, total : int
        Samples or cells of one kind, and all of them.

    Returns
    -------
    Estimate
        With Clopper and Pearson's 95% interval. All NaN if `total` is 0.

    Examples
    --------
    >>> [round(end, 3) for end in proportion(5, 100)]
    [0.05, 0.016, 0.113]
    """
    if not total:
        return Estimate()
    low, high = exact_interval(hits, total)
    return Estimate(hits / total, float(low), float(high))


def pearson(x: Array, y: Array) -> Estimate:
    """Pearson's correlation of paired measurements, with Fisher's interval.

    Parameters
    ----------
    x, y : (samples,) float arrays
        The two methods' results, in any unit.

    Returns
    -------
    Estimate
        From −1 to 1, with a 95% interval. All NaN if the pairs are too few, or either side is constant.

    Examples
    --------
    >>> round(pearson(np.array([1.0, 2, 3, 4, 5]), np.array([1.0, 3, 2, 5, 4])).value, 2)
    0.8
    """
    if len(x) < _LEAST_PAIRS or np.ptp(x.round(_DECIMALS)) == 0 or np.ptp(y.round(_DECIMALS)) == 0:
        return Estimate()
    result = stats.pearsonr(x, y)
    return Estimate(float(result.statistic), *map(float, result.confidence_interval()))


def _pairwise_slopes(x: Array, y: Array) -> Array:
    """Sorted, without those of identical points and those of exactly -1."""
    first, second = np.triu_indices(len(x), 1)
    run, rise = (np.round(values[second] - values[first], _DECIMALS) for values in (x, y))
    kept = run != -rise
    slopes = np.full(kept.sum(), np.inf)
    np.divide(rise[kept], run[kept], out=slopes, where=run[kept] != 0)
    return np.sort(slopes)


def passing_bablok(x: Array, y: Array) -> tuple[Estimate, Estimate]:
    """Passing and Bablok's line, which allows both methods errors and resists outliers.

    Parameters
    ----------
    x, y : array of float
        Paired measurements, by the reference method and by the new one.

    Returns
    -------
    slope, intercept : Estimate

    Examples
    --------
    >>> slope, intercept = passing_bablok(np.array([1.0, 2, 3, 4, 5]), np.array([3.0, 5, 7, 9, 40]))
    >>> slope.value, intercept.value
    (2.0, 1.0)
    """
    n = len(x)
    if n < _LEAST_PAIRS:
        return Estimate(), Estimate()
    slopes = _pairwise_slopes(x, y)
    shift = int(np.sum(slopes < -1))

    def ranked(rank: int) -> float:
        """The slope of a rank, from 1, shifted so that the two methods can change places."""
        if rank < 1 or rank + shift > len(slopes) or np.isinf(slopes[rank + shift - 1]):
            return np.nan
        return float(slopes[rank + shift - 1])

    slope = (ranked((len(slopes) + 1) // 2) + ranked(len(slopes) // 2 + 1)) / 2
    if np.isnan(slope):
        return Estimate(), Estimate()
    low_rank = round((len(slopes) - _Z * np.sqrt(n * (n - 1) * (2 * n + 5) / 18)) / 2)
    low, high = ranked(low_rank), ranked(len(slopes) - low_rank + 1)
    return Estimate(slope, low, high), Estimate(*(float(np.median(y - each * x)) for each in (slope, high, low)))


def bland_altman(x: Array, y: Array) -> tuple[Estimate, Estimate, Estimate]:
    """The mean of `y` less `x`, and the limits within which 95% of such differences lie.

    Parameters
    ----------
    x, y : array of float
        Paired measurements, by the reference method and by the new one.

    Returns
    -------
    bias, lower_limit, upper_limit : Estimate
        In the measurements' unit.

    Examples
    --------
    >>> bland_altman(np.array([10.0, 20, 30]), np.array([11.0, 22, 33]))[0].value
    2.0
    """
    n = len(x)
    if n < 2:
        return Estimate(float(y[0] - x[0])) if n else Estimate(), Estimate(), Estimate()
    bias, spread = float(np.mean(y - x)), float(np.std(y - x, ddof=1))
    t = float(stats.t.isf(_TAIL, n - 1))

    def around(value: float, variance_factor: float) -> Estimate:
        reach = t * spread * variance_factor**0.5
        return Estimate(value, value - reach, value + reach)

    of_limit = 1 / n + _Z**2 / (2 * (n - 1))
    return around(bias, 1 / n), around(bias - _Z * spread, of_limit), around(bias + _Z * spread, of_limit)


def inside_envelope(hits_a: ArrayLike, total_a: ArrayLike, hits_b: ArrayLike, total_b: ArrayLike) -> Array:
    """Whether two counts of one smear differ by no more than chance: the binomial, or Rümke, envelope.

    Both counts are samples, so the envelope allows for both: neither tail of Fisher's exact test is below 2.5%.

    Parameters
    ----------
    hits_a, total_a, hits_b, total_b : array of int
        In each count, the cells of one type and all the cells.

    Returns
    -------
    bool array
        Of the shape to which the arguments broadcast.

    Examples
    --------
    >>> inside_envelope(5, 100, [13, 16], 100).tolist()
    [True, False]
    """
    drawn = stats.hypergeom(np.add(total_a, total_b), np.add(hits_a, hits_b), total_a)
    return np.asarray(np.minimum(drawn.cdf(hits_a), drawn.sf(np.subtract(hits_a, 1))) >= _TAIL)
