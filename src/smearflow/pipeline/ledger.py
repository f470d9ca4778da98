"""Commit the workers' results to the index: new ones as they come, redone ones a whole sample at a time."""

import time
from collections import Counter, defaultdict

import pyarrow as pa

from smearflow.pipeline.plan import Plan
from smearflow.storage import schemas
from smearflow.storage.index import Index, Row, to_table
from smearflow.tasks.policy import log, step

_COMMIT_EVERY_S = 5.0


@step("commit")
def _commit(index: Index, rows: pa.Table, after_ns: int) -> None:
    index.append(rows, after_ns)
    log("Committed %d images and regions.", len(rows))


class Ledger:
    """Holds finished rows until they may be committed, so that no reader sees a sample half redone.

    Attributes
    ----------
    refused : dict
        By path, why an image was refused. If it had results, they stay in force.
    """

    def __init__(self, index: Index, plan: Plan) -> None:
        self._index, self._after_ns, self._committed_at = index, plan.after_ns, time.monotonic()
        rows = plan.rows
        redone = rows[rows.redo]
        self._redone_files = set(zip(redone.sample_id, redone.path, strict=True))
        self._redone_samples = set(redone.sample_id)
        self._unfinished = Counter(rows.sample_id[rows.todo & rows.sample_id.isin(self._redone_samples)])
        self._obsolete = rows[rows.obsolete]
        self._held: dict[str, list[pa.Table]] = defaultdict(list)
        self._ready: list[pa.Table] = []
        self.refused: dict[str, str] = {}
        plan.begin(index)

    def _hold(self, sample_id: str, results: list[Row]) -> None:
        """Keep back a redone sample's rows, and release them all once the last has come."""
        accepted = []
        for row in results:
            self._unfinished[sample_id] += 1 if row["state"] == schemas.PENDING else -1
            if row["state"] == schemas.REFUSED and (sample_id, row["path"]) in self._redone_files:
                self.refused[row["path"]] = f"{row['reason']} Its earlier results are kept."
                continue
            accepted.append(row)
            if not row["region"] and len(self._obsolete):  # a slide that was surveyed again loses its old regions
                old = self._obsolete[(self._obsolete.sample_id == sample_id) & (self._obsolete.path == row["path"])]
                self._held[sample_id].append(to_table(old.assign(state=schemas.GONE)))
        if accepted:
            self._held[sample_id].append(pa.Table.from_pylist(accepted, schemas.INDEX))
        if not self._unfinished[sample_id]:
            self._ready += self._held.pop(sample_id, [])

    def record(self, results: list[Row]) -> None:
        """Take finished rows, and the pending regions that a survey adds."""
        new, redone = [], defaultdict(list)
        for row in results:
            if row["state"] == schemas.REFUSED:
                self.refused[row["path"]] = row["reason"]
            if row["sample_id"] in self._redone_samples:
                redone[row["sample_id"]].append(row)
            else:
                new.append(row)
        if new:
            self._ready.append(pa.Table.from_pylist(new, schemas.INDEX))
        for sample_id, rows in redone.items():
            self._hold(sample_id, rows)
        if time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self.commit()

    def commit(self) -> None:
        """Append all that is ready to the index, in one commit."""
        if self._ready:
            _commit(self._index, pa.concat_tables(self._ready), self._after_ns)
        self._ready, self._committed_at = [], time.monotonic()
