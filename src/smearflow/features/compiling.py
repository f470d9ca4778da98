"""Compile the features' inner loops with numba."""

from collections.abc import Callable
from typing import Any, cast

from numba import njit


def compiled[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """`numba.njit` with these options, keeping the machine code on disk wherever there is a place to write it.

    A read-only installation without a writable home has none, and compiles anew in each process.

    Parameters
    ----------
    **options
        Those of `numba.njit`, such as `fastmath`.

    Returns
    -------
    callable
        A decorator.
    """

    def decorate(function: Function) -> Function:
        try:
            return cast("Function", njit(cache=True, **options)(function))
        except RuntimeError:
            return cast("Function", njit(**options)(function))

    return decorate
