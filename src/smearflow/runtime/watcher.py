"""Watch an inbox, and say when there is something to ingest."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime

import pandas as pd
import watchfiles
from cronsim import CronSim, CronSimError

from smearflow.errors import InputError

_TICK_S = 0.2
_AFTER_ERROR_S = 5.0
_CRON_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def next_look(cron: str, after: datetime) -> datetime:
    """The first time after `after` that a cron expression names, both in local time.

    Examples
    --------
    >>> next_look("0 2 * * *", datetime(2026, 1, 5, 14, 30))
    datetime.datetime(2026, 1, 6, 2, 0)
    """
    try:
        return next(CronSim(_CRON_WORDS.get(cron.strip().lower(), cron), after))
    except CronSimError, StopIteration:
        raise InputError(f"{cron!r} is no cron expression. '0 2 * * *' is every night at two.") from None


@dataclass(frozen=True)
class _View:
    """As much of a listing as decides whether another ingestion would change anything."""

    arrived: int  # a hash of the files that need not wait
    arriving: frozenset[str]  # where files wait; further ones there change nothing, as the sample is incomplete already
    settings: object


class InboxWatcher:
    """Lists an inbox on each event of the file system, while files wait, and on a schedule.

    Parameters
    ----------
    look : callable
        Gives a row for each file, with `path` and the bool `waiting`.
    cron : str
        When to look anyway, in local time, since shares and S3 send no events.
    settings : callable
        Gives a value that changes when the same files should be ingested again, such as the sample sheet's time.
    shared_folders : bool
        Whether one folder may hold several samples.
    """

    def __init__(
        self,
        look: Callable[[], pd.DataFrame],
        cron: str,
        settings: Callable[[], object] = lambda: None,
        *,
        shared_folders: bool = False,
    ) -> None:
        self._look, self._cron, self._settings, self._shared_folders = look, cron, settings, shared_folders
        self._next_look = next_look(cron, datetime.now())
        self._lock, self._changed, self._stopped = threading.Lock(), threading.Event(), threading.Event()
        self._latest: _View | None = None
        self._ingested: _View | None = None
        self.looked_at: datetime | None = None
        self.waiting = 0
        self.error: Exception | None = None  # why the last look failed

    @property
    def has_news(self) -> bool:
        """Whether the inbox differs from what `take` last gave."""
        return self._latest != self._ingested

    def take(self) -> pd.DataFrame:
        """Look now, for an ingestion. What it sees is no longer news."""
        with self._lock:
            files = self._refresh()
            self._ingested = self._latest
            return files

    def _refresh(self) -> pd.DataFrame:
        settings = self._settings()
        files = self._look()
        places = files.path[files.waiting].tolist()
        if not self._shared_folders:
            places = [path.rpartition("/")[0] for path in places]
        arrived = pd.util.hash_pandas_object(files[~files.waiting], index=False).sum()
        self._latest = _View(int(arrived), frozenset(places), settings)
        self.looked_at, self.waiting, self.error = datetime.now().astimezone(), len(places), None
        return files

    def _is_time_to_look(self) -> bool:
        now = datetime.now()
        if now >= self._next_look:
            self._next_look = next_look(self._cron, now)  # missed times are not made up for
            return True
        return self._latest is None or self._changed.is_set() or self.waiting > 0 or self.error is not None

    def _keep_looking(self) -> None:
        pause_s = 0.0
        while not self._stopped.wait(pause_s):
            pause_s = _TICK_S
            if not self._is_time_to_look():
                continue
            self._changed.clear()
            started = time.thread_time()
            try:
                with self._lock:
                    self._refresh()
                pause_s += 2 * (time.thread_time() - started)  # a large inbox must not take a whole core
            except Exception as error:  # the thread must outlive it; the service reports it
                self.error, pause_s = error, _AFTER_ERROR_S

    def _keep_listening(self, folder: str, ignored: str) -> None:
        def is_input(_: watchfiles.Change, path: str) -> bool:
            return not path.replace("\\", "/").startswith(f"{ignored}/")

        logging.getLogger("watchfiles").setLevel(logging.ERROR)
        while not self._stopped.is_set():
            try:
                for _ in watchfiles.watch(
                    folder, watch_filter=is_input, debounce=200, stop_event=self._stopped, ignore_permission_denied=True
                ):
                    self._changed.set()
            except OSError, RuntimeError:  # the folder is gone, or the system allows no more watches
                self._changed.set()
                self._stopped.wait(_AFTER_ERROR_S)

    @contextmanager
    def watching(self, inbox: str, store: str) -> Iterator[None]:
        """Watch in the background for the length of the block. Events inside the folder `store` are ignored."""
        threading.Thread(target=self._keep_looking, daemon=True).start()
        listener = threading.Thread(target=self._keep_listening, args=(inbox, store), daemon=True)
        if "://" not in inbox:
            listener.start()
        try:
            yield
        finally:
            self._stopped.set()
            if listener.is_alive():
                listener.join(timeout=5)
