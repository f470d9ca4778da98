"""Commit the workers' results to the index: new ones as they come, redone ones a whole sample at a time."""

import time
from collections import Counter, defaultdict

import pyarrow as pa

from smearflow.pipeline.plan import Plan
from smearflow.storage import schemas
from smearflow.storage.index import Index, Row, to_table

_COMMIT_EVERY_S = 5.0


class Ledger:
    def __init__(self, index: Index, plan: Plan) -> None:
        self._index, self._after_ns, self._committed_at = index, plan.after_ns, time.monotonic()
        rows = plan.rows
        self._redone = {
            key[0]: set(part.path) for key, part in rows.loc[rows.redo, ["sample_id", "path"]].groupby(["sample_id"])
        }
        self._open = Counter(rows.sample_id[rows.todo & rows.sample_id.isin(self._redone)])
        self._obsolete = rows[rows.obsolete]
        self._held: dict[str, list[pa.Table]] = defaultdict(list)
        self._ready: list[pa.Table] = []
        self.kept: dict[str, str] = {}  # path: why it could not be redone
        index.append(plan.notes, plan.after_ns)

    def record(self, results: list[Row]) -> None:
        """Finished rows, and the pending regions that a survey adds."""
        by_sample = defaultdict(list)
        for row in results:
            sample_id = row["sample_id"]
            if sample_id in self._redone:
                self._open[sample_id] += 1 if row["state"] == schemas.PENDING else -1
                if row["state"] == schemas.REFUSED and row["path"] in self._redone[sample_id]:
                    self.kept[row["path"]] = row["reason"]
                    continue
                if not row["region"] and len(self._obsolete):
                    old = self._obsolete[(self._obsolete.sample_id == sample_id) & (self._obsolete.path == row["path"])]
                    self._held[sample_id].append(to_table(old.assign(state=schemas.GONE)))
            by_sample[sample_id if sample_id in self._redone else ""].append(row)
        for sample_id, rows in by_sample.items():
            (self._held[sample_id] if sample_id else self._ready).append(pa.Table.from_pylist(rows, schemas.INDEX))
        for sample_id in {row["sample_id"] for row in results}:
            if not self._open[sample_id]:
                self._ready += self._held.pop(sample_id, [])
        if time.monotonic() - self._committed_at > _COMMIT_EVERY_S:
            self.commit()

    def commit(self) -> None:
        if self._ready:
            self._index.append(pa.concat_tables(self._ready), self._after_ns)
        self._ready, self._committed_at = [], time.monotonic()
