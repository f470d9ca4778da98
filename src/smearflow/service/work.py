"""The service's loop: one ingestion at a time, and then what has changed."""

import time
import traceback
from collections.abc import Callable
from datetime import datetime
from typing import Any

from smearflow.errors import SmearflowError
from smearflow.inputs import settling
from smearflow.pipeline.outcome import Outcome
from smearflow.runtime.watcher import InboxWatcher
from smearflow.service.announcing import Announcer
from smearflow.service.verdicts import Verdicts

_FIRST_RETRY_S, _LONGEST_RETRY_S = 5.0, 60.0
_ANNOUNCE_EVERY_S = 5.0  # for verdicts that a reviewer or another command changes


class Work:
    """What `serve` does again and again. Nothing is queued, so files that come during a run make one next run.

    Parameters
    ----------
    watcher : InboxWatcher or None
        None if there is no inbox.
    ingest : callable
        Runs the flow `ingest`.
    verdicts : Verdicts
    announcer : Announcer
    """

    def __init__(
        self, watcher: InboxWatcher | None, ingest: Callable[[], Outcome], verdicts: Verdicts, announcer: Announcer
    ) -> None:
        self._watcher, self._ingest, self._verdicts, self._announcer = watcher, ingest, verdicts, announcer
        self._failure: Exception | None = None
        self._retry_s = _FIRST_RETRY_S
        self._retry_at = self._announce_at = 0.0
        self._running_since: datetime | None = None
        self._finished_at: datetime | None = None
        self._remarks: list[str] = []

    def step(self, now: float) -> None:
        """Do what is due at `now`, in seconds of `time.monotonic`. A failure is announced, and tried again later."""
        if now < self._retry_at:
            return
        try:
            if self._watcher and self._watcher.error:
                raise self._watcher.error.with_traceback(None)
            if self._watcher and (self._watcher.has_news or self._failure):
                self._run(self._watcher)
            elif now >= self._announce_at:
                self._announce()
                self._announce_at = now + _ANNOUNCE_EVERY_S
        except Exception as error:
            self._failed(error)
        else:
            if self._failure:
                self._announcer.say("Working again.")
            self._failure, self._retry_s = None, _FIRST_RETRY_S

    def _announce(self) -> None:
        self._verdicts.announce(self._announcer.changed)

    def _run(self, watcher: InboxWatcher) -> None:
        self._running_since = datetime.now().astimezone()
        try:
            with settling.watched(watcher.take):
                outcome = self._ingest()
        finally:
            self._running_since = None
            self._announce()  # a run that fails may still have finished a flagged sample
        self._finished_at = datetime.now().astimezone()
        for path, cause in outcome.refused.items():
            self._announcer.say(f"Refused {path}: {cause}")
        for remark in outcome.remarks:
            if remark not in self._remarks and not remark.endswith("still being copied."):
                self._announcer.say(remark)
        self._remarks = outcome.remarks

    def _failed(self, error: Exception) -> None:
        if self._failure is None or str(error) != str(self._failure):
            if not isinstance(error, SmearflowError):
                traceback.print_exception(error)
            self._announcer.failed(error, notify=self._failure is None)
        self._failure = error
        self._retry_at = time.monotonic() + self._retry_s
        self._retry_s = min(2 * self._retry_s, _LONGEST_RETRY_S)

    def health(self) -> dict[str, Any]:
        """How the work is going, with no name or path."""
        times = {
            "running_since": self._running_since,
            "last_run_at": self._finished_at,
            "last_look_at": self._watcher.looked_at if self._watcher else None,
        }
        return {
            "failure": type(self._failure).__name__ if self._failure else None,
            "files_waiting": self._watcher.waiting if self._watcher else 0,
            **{name: moment.isoformat(timespec="seconds") if moment else None for name, moment in times.items()},
        }
