"""What a running review server keeps: the samples that are open, the list, and the timer that rewrites the reports."""

import hashlib
import json
import logging
import threading
from collections import OrderedDict
from contextlib import suppress
from weakref import WeakKeyDictionary

import pandas as pd

from smearflow.differential import screen
from smearflow.errors import InputError, SmearflowError
from smearflow.report import publishing
from smearflow.review import sample_state
from smearflow.review.embeddings import ConfirmedCells
from smearflow.review.open_sample import OpenSample
from smearflow.review.pictures import Pictures
from smearflow.review.plain import Record, records
from smearflow.review.saving import Saver
from smearflow.storage import signoffs
from smearflow.storage.store import Store

_MOST_OPEN = 4
_REPUBLISH_AFTER_S = 3.0
_SCREEN_ORDER = {screen.FLAGGED: 0, screen.INCONCLUSIVE: 1, screen.NOT_FLAGGED: 2}
_LISTED = [
    *("sample", "sample_id", "patient", "screen", "urgent", "reasons", "warnings", "n_to_review", "n_counted"),
    *("blast_pct", "blast_low", "blast_high", "review_state", "signed_by", "signed_at"),
]


def by_priority(samples: pd.DataFrame) -> pd.DataFrame:
    """Rows of `samples()` in the order in which a person should take them, with their `priority` from 0."""
    keys = pd.DataFrame(
        {
            "signed": samples.review_state == signoffs.SIGNED,
            "screen": samples.screen.map(_SCREEN_ORDER),
            "can_wait": ~samples.urgent.astype(bool),
            "fewer_blasts": -samples.blast_pct,
            "name": samples["sample"],
        }
    )
    return samples.loc[keys.sort_values(list(keys)).index].assign(priority=range(len(samples)))


class Session:
    """Shared by the server's threads."""

    def __init__(self, store: Store) -> None:
        self.store, self.pictures = store, Pictures()
        self.saver = Saver(self.sample, self.pictures)
        self.confirmed = ConfirmedCells(Store(store.directory))
        self._open: OrderedDict[str, OpenSample] = OrderedDict()
        self._opening, self._publishing, self._timing = threading.Lock(), threading.Lock(), threading.Lock()
        self._describing = threading.Lock()
        self._states: WeakKeyDictionary[OpenSample, tuple[str, str]] = WeakKeyDictionary()
        self._list: tuple[str, list[Record]] = "", []
        self._timer: threading.Timer | None = None

    def sample(self, sample_id: str) -> OpenSample:
        """A sample as it is now."""
        with self._opening:
            snapshot, earlier = self.store.snapshot_of([sample_id]), self._open.pop(sample_id, None)
            if snapshot.revisions.empty:
                raise InputError("The store has no such sample. It may have been removed, or its images regrouped.")
            unchanged = earlier is not None and earlier.token == str(snapshot.revisions.iloc[0])
            sample = self._open[sample_id] = earlier if earlier and unchanged else OpenSample(snapshot, earlier)
            if len(self._open) > _MOST_OPEN:
                self._open.popitem(last=False)
            return sample

    def state(self, sample_id: str) -> tuple[str, str]:
        """A text that changes whenever the sample's page should, and `sample_state.state` as JSON."""
        with self._describing:
            sample = self.sample(sample_id)
            version = f"{sample.token}/{len(self.store.classes())}"
            if self._states.get(sample, ("", ""))[0] != version:
                state = sample_state.state(sample) | {"token": sample.token, "version": version}
                self._states[sample] = version, json.dumps(state)
            return self._states[sample]

    def prepare(self, sample_id: str) -> None:
        """Read a sample's state, and then its crops, before its page asks for them."""

        def read() -> None:
            with suppress(SmearflowError):  # the page's own request then meets the error, and shows it
                self.state(sample_id)
                _ = self.as_last_seen(sample_id).shapes

        threading.Thread(target=read, daemon=True).start()

    def as_last_seen(self, sample_id: str) -> OpenSample:
        """A sample as its page last had it. The page's many pictures do not each ask the store what is new."""
        return self._open.get(sample_id) or self.sample(sample_id)

    def version(self) -> str:
        """Changes whenever any sample does."""
        return hashlib.sha256(self.store.revisions().to_numpy().tobytes()).hexdigest()[:16]

    def samples(self, version: str) -> list[Record]:
        """The list's rows by priority, for the store at `version` or later."""
        if self._list[0] != version:
            self._list = version, records(by_priority(self.store.samples().reindex(columns=_LISTED)))
        return self._list[1]

    def next_sample(self, after: str | None) -> Record | None:
        """The unsigned sample that follows `after`, going round, or the most pressing one if `after` is signed."""
        waiting = [row for row in self.samples(self.version()) if row["review_state"] != signoffs.SIGNED]
        ids = [row["sample_id"] for row in waiting]
        if after in ids:
            waiting = waiting[ids.index(after) + 1 :] + waiting[: ids.index(after)]
        return next(iter(waiting), None)

    def changed(self) -> None:
        """Write the tables and reports again once the reviewer pauses."""
        with self._timing:
            if self._timer:
                self._timer.cancel()
            self._timer = threading.Timer(_REPUBLISH_AFTER_S, self._publish)
            self._timer.start()

    def _publish(self) -> None:
        with self._publishing:
            try:
                publishing.publish(Store(self.store.directory))
            except SmearflowError as error:
                logging.getLogger(__name__).warning(
                    "The changes are saved, but the reports were not written: %s", error
                )

    def close(self) -> None:
        """Write what still waits to be written."""
        if self._timer:
            self._timer.cancel()
            self._publish()
