"""Tell the files of an inbox that have arrived from those that are still being copied.

Nothing says when a copy is complete, so time must tell. A folder's new files may be read once the folder has not
changed for a moment. The newest of them waits much longer, and that keeps its sample from being cleared while more
may follow.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

import pandas as pd

from smearflow.inputs import discovery

SETTLE_S = 6.0
_READ_AFTER_S = 1.0
_LONGEST_PAUSE_S = 30.0  # files that come further apart than this are separate deliveries
_PAUSES_AWAITED = 2.5


@dataclass
class _Delivery:
    """The recent changes in one folder."""

    changed_at: float
    longest_pause_s: float = 0.0
    newest: str = ""
    waiting: dict[str, float] = field(default_factory=dict)  # path: when it last changed


class Arrivals:
    """Remembers, from one listing of an inbox to the next, which files changed and when.

    Parameters
    ----------
    settle_s : float
        Seconds without a change before a sample counts as complete. Where files have come with longer pauses, as from
        a camera or over a slow link, the wait grows with those.
    shared_folders : bool
        Whether one folder may hold several samples, as with a sheet or a name pattern. Then every file waits that
        long, since any may be its sample's last.

    Examples
    --------
    >>> files = pd.DataFrame({"path": ["in/p1/a.jpg", "in/p1/b.jpg"], "size": [900, 700]})
    >>> arrivals = Arrivals(settle_s=6)
    >>> [arrivals.waiting(files, now).tolist() for now in (0, 2, 7)]
    [[True, True], [False, True], [False, False]]
    """

    def __init__(self, settle_s: float = SETTLE_S, *, shared_folders: bool = False) -> None:
        self._settle_s, self._shared_folders = settle_s, shared_folders
        self._seen = pd.Index([], dtype="uint64")
        self._deliveries: dict[str, _Delivery] = {}

    def waiting(self, files: pd.DataFrame, now: float) -> pd.Series:
        """Take note of a listing, and say which of its files must still wait.

        Parameters
        ----------
        files : DataFrame
            A row for each file, with `path`. A file has changed if anything in its row has.
        now : float
            Seconds, on a clock that never goes back.
        """
        stamps = pd.util.hash_pandas_object(files, index=False)
        changed = files.path[~stamps.isin(self._seen)]
        self._seen = pd.Index(stamps)
        by_folder: dict[str, list[str]] = {}
        for path in changed:
            by_folder.setdefault(path.rpartition("/")[0], []).append(path)
        for folder, paths in by_folder.items():
            self._note_change(folder, paths, now)

        present = set(files.path[files.path.isin(self._waiting_paths())])
        for folder, delivery in list(self._deliveries.items()):
            self._release(delivery, present, now)
            if not delivery.waiting and now - delivery.changed_at > _LONGEST_PAUSE_S:
                del self._deliveries[folder]
        return files.path.isin(self._waiting_paths())

    def _waiting_paths(self) -> list[str]:
        return [path for delivery in self._deliveries.values() for path in delivery.waiting]

    def _note_change(self, folder: str, paths: list[str], now: float) -> None:
        delivery = self._deliveries.setdefault(folder, _Delivery(now))
        pause_s = now - delivery.changed_at
        if pause_s <= _LONGEST_PAUSE_S:
            delivery.longest_pause_s = max(delivery.longest_pause_s, pause_s)
        elif not delivery.waiting:
            delivery.longest_pause_s = 0.0
        delivery.changed_at, delivery.newest = now, paths[-1]
        delivery.waiting |= dict.fromkeys(paths, now)

    def _release(self, delivery: _Delivery, present: set[str], now: float) -> None:
        waiting = {path: changed_at for path, changed_at in delivery.waiting.items() if path in present}
        if waiting and delivery.newest not in waiting:  # it was a copier's temporary file
            delivery.newest = max(waiting, key=waiting.__getitem__)
        complete_after_s = max(self._settle_s, _PAUSES_AWAITED * delivery.longest_pause_s) if self._settle_s else 0
        may_read = not self._shared_folders and now - delivery.changed_at >= _READ_AFTER_S
        delivery.waiting = {
            path: changed_at
            for path, changed_at in waiting.items()
            if now - changed_at < complete_after_s and (path == delivery.newest or not may_read)
        }


class Inbox:
    """An inbox that is looked at again and again, from any thread.

    Parameters
    ----------
    location : str or path
        A folder or an s3:// URL.
    arrivals : Arrivals
    """

    def __init__(self, location: str | os.PathLike[str], arrivals: Arrivals) -> None:
        self.location, self._arrivals, self._lock = location, arrivals, threading.Lock()

    def look(self) -> pd.DataFrame:
        """The table of `discovery.find`, with the column `waiting`."""
        with self._lock:
            files = discovery.find([self.location], may_be_empty=True)
            return files.assign(waiting=self._arrivals.waiting(files, time.monotonic()))


_WATCHED: ContextVar[Callable[[], pd.DataFrame] | None] = ContextVar("watched_inbox", default=None)


@contextmanager
def watched(look_now: Callable[[], pd.DataFrame]) -> Iterator[None]:
    """Make `look` ask a watcher, which has seen the files arrive, and so need not wait.

    Parameters
    ----------
    look_now : callable
        Gives the table that `look` returns while this context lasts.
    """
    token = _WATCHED.set(look_now)
    try:
        yield
    finally:
        _WATCHED.reset(token)


def look(inbox: str | os.PathLike[str], settle_s: float) -> pd.DataFrame:
    """List an inbox for one ingestion.

    A copy can carry its original's time, so without a watcher only a second look tells what is arriving.

    Parameters
    ----------
    inbox : str or path
        A folder or an s3:// URL.
    settle_s : float
        Seconds between the two looks. A file that appears or changes in between must wait for the next ingestion.

    Returns
    -------
    DataFrame
        The table of `discovery.find`, with the column `waiting`.
    """
    if look_now := _WATCHED.get():
        return look_now()
    first = discovery.find([inbox], may_be_empty=True)
    if first.empty or not settle_s:
        return first.assign(waiting=False)
    time.sleep(settle_s)
    second = discovery.find([inbox], may_be_empty=True)
    before, after = (pd.util.hash_pandas_object(files, index=False) for files in (first, second))
    return second.assign(waiting=~after.isin(before))
