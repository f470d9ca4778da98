"""Work that a command has begun while its temporary Prefect server starts, for its flow to take over.

That server takes longer to start than 200 images take to analyse.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import distributed

from smearflow.pipeline.plan import Plan
from smearflow.storage.index import Row
from smearflow.tasks.jobs import Answer
from smearflow.tasks.policy import BATCH_TIMEOUT_S

type _Key = tuple[tuple[str, int], ...]


def _key(rows: list[Row]) -> _Key:
    return tuple((row["path"], row["region"]) for row in rows)


@dataclass
class HeadStart:
    """A run's plan, and its first batches, which are already with the workers. Without a plan there is none."""

    plan: Plan | None = None
    _batches: dict[_Key, distributed.Future[list[Answer]]] = field(default_factory=dict)

    def add(self, rows: list[Row], answers: distributed.Future[list[Answer]]) -> None:
        """Note that a batch has begun."""
        self._batches[_key(rows)] = answers

    def take(self, rows: list[Row]) -> list[Answer] | None:
        """Wait for a batch's answers. None if it was not begun or has failed: its task then deals with the fault."""
        future = self._batches.pop(_key(rows), None)
        if future is None:
            return None
        try:
            return future.result(timeout=BATCH_TIMEOUT_S)
        except Exception:
            future.cancel()
            return None


_CURRENT: ContextVar[HeadStart | None] = ContextVar("head_start", default=None)


def current() -> HeadStart:
    """What has been begun for the running flow."""
    return _CURRENT.get() or HeadStart()


@contextmanager
def handed_over(begun: HeadStart) -> Iterator[None]:
    """Let the one flow that is called in the block take over from `begun`."""
    token = _CURRENT.set(begun)
    try:
        yield
    finally:
        _CURRENT.reset(token)
