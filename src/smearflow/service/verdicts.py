"""Find the samples whose results have changed since they were last announced, by whatever changed them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from smearflow.differential import screen
from smearflow.storage.store import Store

ANNOUNCED = "announced.json"


@dataclass(frozen=True)
class Verdict:
    """What has been announced of a sample. It holds no name, since it outlasts the sample's removal for a while."""

    screen: str
    urgent: bool
    n_images: int
    complete: bool  # no file of the sample is waiting


@dataclass(frozen=True)
class Change:
    """A sample with news: its row of `Store.samples`, and its verdict before and now."""

    sample: Mapping[str, Any]
    before: Verdict | None
    now: Verdict

    @property
    def raises_flag(self) -> bool:
        """Whether it has become flagged, or its flag has become urgent."""
        if self.now.screen != screen.FLAGGED:
            return False
        if self.before is None or self.before.screen != screen.FLAGGED:
            return True
        return self.now.urgent and not self.before.urgent

    @property
    def withdraws_flag(self) -> bool:
        """Whether it was flagged and no longer is."""
        return self.before is not None and self.before.screen == screen.FLAGGED != self.now.screen


def _verdict(sample: Mapping[str, Any]) -> Verdict:
    return Verdict(sample["screen"], bool(sample["urgent"]), int(sample["n_images"]), not sample["n_pending"])


class Verdicts:
    """The verdicts that have been announced. They are kept in the store, so that a restart repeats none.

    Those that a store holds before it is first served count as known.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._revisions: dict[str, int] = {}
        self._announced: dict[str, Verdict] = {}
        try:
            saved = json.loads((store.directory.root / ANNOUNCED).read_bytes())
        except FileNotFoundError:
            self.announce(lambda _: None)
            self._save()
        else:
            self._revisions = saved["revisions"]
            self._announced = {sample_id: Verdict(**said) for sample_id, said in saved["verdicts"].items()}

    def announce(self, tell: Callable[[Change], None]) -> None:
        """Call `tell` for each sample with news. One whose files are still arriving has none but a new flag."""
        revisions = {str(sample_id): int(number) for sample_id, number in self._store.revisions().items()}
        if revisions == self._revisions:
            return
        changed = [sample_id for sample_id, number in revisions.items() if self._revisions.get(sample_id) != number]
        for sample in self._store.samples_of(changed).to_dict("records") if changed else ():
            change = Change(sample, self._announced.get(sample["sample_id"]), _verdict(sample))
            if change.raises_flag or (change.now.complete and change.now != change.before):
                tell(change)
                self._announced[sample["sample_id"]] = change.now
        self._revisions = revisions
        self._announced = {sample_id: said for sample_id, said in self._announced.items() if sample_id in revisions}
        self._save()

    def _save(self) -> None:
        verdicts = {sample_id: asdict(verdict) for sample_id, verdict in self._announced.items()}
        self._store.directory.put(ANNOUNCED, json.dumps({"revisions": self._revisions, "verdicts": verdicts}).encode())
