"""Prepare examples on every core."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from joblib import Parallel, delayed


def starmap[T](function: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> Iterator[T]:
    """`function` of each tuple of arguments, in their order. The workers get copies, which they may change."""
    results: Iterator[T] = Parallel(-1, return_as="generator", max_nbytes=None)(
        delayed(function)(*each) for each in arguments
    )
    return results
