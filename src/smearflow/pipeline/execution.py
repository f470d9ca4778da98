"""Carry out a plan: cut its work into batches, fan them out, and commit what comes back."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.images import regions
from smearflow.pipeline.ledger import Ledger
from smearflow.pipeline.plan import Plan
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import WorkerLostError, Workers
from smearflow.storage import schemas
from smearflow.storage.index import Index, Row, to_frame, to_table
from smearflow.tasks.analyze import analyze_batch, refusal

_MOST_IMAGES, _MOST_BYTES, _MOST_REGIONS = 200, 12_000_000, 8
_SPLIT_INTO = 8
# A batch's tables are keyed by content, so one content must not be in it twice.
_SHARED_BY_A_BATCH = ["segmenter", "pixel_size_option_um", "features", "model_version"]
_SAME_WORK = ["content_hash", "region", *_SHARED_BY_A_BATCH]
_OF_THE_WORK = ["state", "reason", *schemas.VERSIONS, *schemas.OUTLINED, *schemas.BATCHES, "n_white", "custom_label"]


def _cut(rows: pd.DataFrame, threads: int) -> Iterator[pa.Table]:
    """Batches in the order of the samples. They shrink with the job, so that a small one still uses every worker."""
    for _, alike in rows.sort_values(schemas.KEY).groupby(_SHARED_BY_A_BATCH, sort=False, dropna=False):
        load = np.maximum(1 / _MOST_IMAGES, alike["size"].to_numpy(float) / _MOST_BYTES).clip(max=1)
        load = np.where(alike.kind == regions.IMAGE, load, np.where(alike.region > 0, 1 / _MOST_REGIONS, 1))
        count = threads * np.ceil(load.sum() / threads)
        batch = ((load.cumsum() - load / 2) * count / load.sum()).astype(int)
        edges = np.flatnonzero(np.diff(batch, prepend=-1, append=-1))
        for start, stop in pairwise(edges):
            yield to_table(alike.take(np.arange(start, stop)))  # a slice would be pickled with all the other rows


class _Run:
    def __init__(self, plan: Plan, index: Index, workers: Workers) -> None:
        self.location, self.workers, self.ledger = index.directory.location, workers, Ledger(index, plan)
        todo, settled = (
            plan.rows[plan.rows.todo],
            plan.rows[~plan.rows.todo & (plan.rows.region > 0) & ~plan.rows.obsolete],
        )
        self.done, self.total = 0, len(todo)
        # Copies of one image are analysed once.
        copies = todo.duplicated(_SAME_WORK) & ((todo.kind == regions.IMAGE) | (todo.region > 0))
        self.copies = defaultdict(list)
        for row in to_table(todo[copies]).to_pylist():
            self.copies[tuple(row[name] for name in _SAME_WORK)].append(row)
        self.queue = deque([_cut(todo[~copies], workers.threads)] if len(todo) else [])
        self.suspects: deque[pa.Table] = deque()
        self.white: Counter[str] = Counter(settled.groupby("path").n_white.sum().to_dict())

    def _has_enough(self, row: Row) -> bool:
        wanted = row["max_cells"]
        return bool(
            wanted
            and row["kind"] == regions.SLIDE
            and row["region"]
            and row["state"] != schemas.OK
            and self.white[row["path"]] >= wanted
        )

    def _next_batch(self) -> pa.Table | None:
        while self.queue:
            batch = next(self.queue[0], None)
            if batch is None:
                self.queue.popleft()
                continue
            if batch["max_cells"].null_count < len(batch):
                rows = batch.to_pylist()
                batch = batch.filter([not self._has_enough(row) for row in rows])
                self._record([row | {"state": schemas.SKIPPED} for row in rows if self._has_enough(row)])
            if len(batch):
                return batch
        return None

    def _record(self, results: list[Row]) -> None:
        for row in results[:] if self.copies else ():
            for copy in self.copies.pop(tuple(row[name] for name in _SAME_WORK), []):
                if row["state"] == schemas.OK:
                    results.append(copy | {name: row[name] for name in _OF_THE_WORK})
                else:  # the fault may be that file's own
                    self.queue.append(iter([pa.Table.from_pylist([copy], schemas.INDEX)]))
        surveyed = [row for row in results if row["state"] == schemas.PENDING]
        if surveyed:
            self.queue.appendleft(_cut(to_frame(pa.Table.from_pylist(surveyed, schemas.INDEX)), self.workers.threads))
        for row in results:
            if row["region"]:
                self.white[row["path"]] += row["n_white"] or 0
        self.ledger.record(results)
        self.done, self.total = self.done + len(results) - len(surveyed), self.total + len(surveyed)
        watcher().advanced(self.done, self.total)

    def _submit(self, batch: pa.Table, *, alone: bool) -> None:
        self.workers.submit(analyze_batch, (batch, alone), location=self.location, rows=batch)

    def _lost(self, batch: pa.Table, *, alone: bool) -> None:
        """A dying worker takes its other batches with it, so only an image that kills one while alone is refused."""
        if not alone:
            self.suspects.append(batch)
        elif len(batch) == 1:
            self._record([refusal(batch.to_pylist()[0], "it crashes the worker that reads it.")])
        else:
            size = -(-len(batch) // _SPLIT_INTO)
            self.suspects.extend(batch.slice(start, size) for start in range(0, len(batch), size))

    def finish(self) -> None:
        in_flight = 2 * self.workers.threads if self.queue else 0
        while True:
            while len(self.workers) < in_flight and (batch := self._next_batch()) is not None:
                self._submit(batch, alone=False)
            if not len(self.workers):
                if not self.suspects:
                    return
                self._submit(self.suspects.popleft(), alone=True)
            (batch, alone), result = self.workers.next_done()
            if isinstance(result, WorkerLostError):
                self._lost(batch, alone=alone)
            else:
                self._record(result.to_pylist())


def execute(plan: Plan, index: Index, workers: Workers) -> tuple[int, dict[str, str]]:
    """How many images and regions were worked on, and why any that had results could not be redone."""
    run = _Run(plan, index, workers)
    try:
        run.finish()
    finally:
        run.ledger.commit()
    return run.done, run.ledger.kept
