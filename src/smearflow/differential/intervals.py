"""Exact binomial intervals."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from smearflow.arrays import Array


def exact_interval(hits: ArrayLike, total: ArrayLike) -> tuple[Array, Array]:
    """Clopper and Pearson's 95% interval of a proportion.

    Parameters
    ----------
    hits, total : int or array of int
        Cells of one type, and all the cells counted.

    Returns
    -------
    low, high : array of float
        Bounds between 0 and 1. With no cells at all they are 0 and 1.

    Examples
    --------
    >>> round(float(exact_interval(0, 200)[1]), 4)
    0.0183
    """
    k, n = np.asarray(hits, float), np.asarray(total, float)
    return np.where(k > 0, betaincinv(k, n - k + 1, 0.025), 0.0), np.where(k < n, betaincinv(k + 1, n - k, 0.975), 1.0)


def share_columns(name: str, hits: Array, total: Array) -> dict[str, Array]:
    """`name_pct`, which is null without cells, and its interval `name_low` to `name_high`.

    Parameters
    ----------
    name : str
        With which the columns' names begin.
    hits, total : (samples,) int arrays
        Cells of one type, and all the cells counted.

    Returns
    -------
    dict of (samples,) float arrays
        Percentages, from 0 to 100. The interval is Clopper and Pearson's, at 95%.

    Examples
    --------
    >>> columns = share_columns("blast", np.array([5]), np.array([100]))
    >>> {name: round(values.item(), 1) for name, values in columns.items()}
    {'blast_pct': 5.0, 'blast_low': 1.6, 'blast_high': 11.3}
    """
    low, high = exact_interval(hits, total)
    return {
        f"{name}_pct": 100 * hits / np.where(total > 0, total, np.nan),
        f"{name}_low": 100 * low,
        f"{name}_high": 100 * high,
    }
