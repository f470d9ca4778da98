"""Compile the features' inner loops with numba."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numba import njit

from smearflow.arrays import Array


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


_EVEN_BYTES, _WORDS_PER_BLOCK = np.uint64(0x00FF00FF00FF00FF), 128


@compiled()
def byte_sum(values: Array) -> int:
    """The sum of a flat, contiguous uint8 array. Adding four 16-bit lanes to a word is quicker than widening each byte.

    Examples
    --------
    >>> byte_sum(np.full(3001, 255, np.uint8))
    765255
    """
    whole = len(values) // 8 * 8
    words, total = values[:whole].view(np.uint64), 0
    for start in range(0, len(words), _WORDS_PER_BLOCK):  # so few that no lane overflows
        block, lanes = words[start : start + _WORDS_PER_BLOCK], np.uint64(0)
        for i in range(len(block)):
            lanes += (block[i] & _EVEN_BYTES) + ((block[i] >> np.uint64(8)) & _EVEN_BYTES)
        for lane in range(4):
            total += int((lanes >> np.uint64(16 * lane)) & np.uint64(0xFFFF))
    for value in values[whole:]:
        total += int(value)
    return total
