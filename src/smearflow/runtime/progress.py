"""How a flow tells whoever started it what is happening.

Flow parameters must be data, so a watcher rides in the context.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import pandas as pd


class Watcher:
    """Ignores everything. A subclass shows it."""

    def found(self, samples: pd.DataFrame) -> None:
        """Before work starts: `sample`, `files`, `todo` and `place` for each sample."""

    def advanced(self, done: int, total: int) -> None:
        """Images and regions so far."""

    def remarked(self, text: str) -> None:
        """Something that the user should know."""


_CURRENT: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def watcher() -> Watcher:
    """Whoever watches the running flow."""
    return _CURRENT.get() or Watcher()


@contextmanager
def watched_by(who: Watcher) -> Iterator[None]:
    """Let `who` watch the flows that are called in the block."""
    token = _CURRENT.set(who)
    try:
        yield
    finally:
        _CURRENT.reset(token)
