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
    """`name_pct`, which is null without cells, and its interval `name_low` to `name_high`."""
    low, high = exact_interval(hits, total)
    return {
        f"{name}_pct": 100 * hits / np.where(total > 0, total, np.nan),
        f"{name}_low": 100 * low,
        f"{name}_high": 100 * high,
    }
