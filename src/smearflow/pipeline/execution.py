"""Carry out a plan: cut its work into batches, fan them out, and commit what comes back."""

import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, islice, pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.arrays import Array
from smearflow.errors import AnalysisError
from smearflow.images import regions
from smearflow.pipeline import head_start
from smearflow.pipeline import rows as index_rows
from smearflow.pipeline.ledger import Ledger
from smearflow.pipeline.plan import Plan
from smearflow.pipeline.setup import DEFAULTS
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import WorkerLostError, Workers
from smearflow.storage import schemas
from smearflow.storage.index import Index, Row, to_frame, to_table
from smearflow.tasks.analyze import analyze_batch, run_batch
from smearflow.tasks.jobs import Answer, Refused

_MOST_IMAGES, _MOST_BYTES, _MOST_REGIONS = 200, 12_000_000, 8
_SPLIT_INTO = 8
_MOST_BUGS = 5  # a bug that one image meets must not hold up the rest; one that all meet should stop the run soon
_SLOWER_OPTIONS_FACTOR = 20
_SHARED_BY_A_BATCH = ["segmenter", "pixel_size_option_um", "features", "model_version"]
_SAME_CONTENT = ["content_hash", "region", *_SHARED_BY_A_BATCH]
_SAME_WORK = [*_SAME_CONTENT, "segmenter_version"]  # with ready masks, that version is each file's own
_OF_THE_WORK = ["state", "reason", *schemas.VERSIONS, *index_rows.RESULTS]


def _load(rows: pd.DataFrame) -> Array:
    """The share of a full batch that each row takes."""
    of_image = np.maximum(1 / _MOST_IMAGES, rows["size"].to_numpy(float) / _MOST_BYTES).clip(max=1)
    of_slide = np.where(rows.region > 0, 1 / _MOST_REGIONS, 1)
    return np.where(rows.kind == regions.IMAGE, of_image, of_slide)


def _worthwhile_workers(rows: pd.DataFrame) -> int:
    """Starting a worker costs about as much as a full batch with the default options."""
    usual = (rows.segmenter == DEFAULTS["segmenter"]) & (rows.features == DEFAULTS["features"])
    work = _load(rows) * np.where(usual, 1, _SLOWER_OPTIONS_FACTOR)
    return min(len(rows), math.ceil(round(work.sum(), 6)))


def _cut(rows: pd.DataFrame, threads: int) -> Iterator[list[Row]]:
    """Batches in the order of the samples. They shrink with the job, so that a small one still uses every worker."""
    rows = rows.sort_values(schemas.KEY)
    # A batch's tables are keyed by content, so one content must not be in it twice.
    rows["occurrence"] = rows.groupby(_SAME_CONTENT, sort=False, dropna=False).cumcount()
    for _, alike in rows.groupby([*_SHARED_BY_A_BATCH, "occurrence"], sort=False, dropna=False):
        load = _load(alike)
        count = threads * np.ceil(round(load.sum() / threads, 6))
        batch = ((load.cumsum() - load / 2) * count / load.sum()).astype(int)
        edges = np.flatnonzero(np.diff(batch, prepend=-1, append=-1))
        for start, stop in pairwise(edges):
            yield to_table(alike.iloc[start:stop]).to_pylist()


def _is_copy(todo: pd.DataFrame) -> pd.Series:
    """Copies of one image are analysed once."""
    return todo.duplicated(_SAME_WORK) & ((todo.kind == regions.IMAGE) | (todo.region > 0))


def _work_key(row: Row) -> tuple[object, ...]:
    return tuple(row[name] for name in _SAME_WORK)


@dataclass(frozen=True)
class _Submitted:
    rows: list[Row]
    alone: bool  # no other batch runs meanwhile


class _Run:
    def __init__(self, plan: Plan, index: Index, workers: Workers) -> None:
        self.location, self.workers, self.ledger = index.directory.location, workers, Ledger(index, plan)
        todo = plan.rows[plan.rows.todo]
        self.done, self.total, self.submitted = 0, len(todo), 0
        self.queue: deque[Iterator[list[Row]]] = deque()
        self.suspects: deque[list[Row]] = deque()  # batches that were running when a worker was lost
        self.bugs: list[AnalysisError] = []
        is_copy = _is_copy(todo)
        self.copies: dict[tuple[object, ...], list[Row]] = defaultdict(list)
        for row in to_table(todo[is_copy]).to_pylist():
            self.copies[_work_key(row)].append(row)
        self._enqueue(todo[~is_copy])
        finished = plan.rows[~plan.rows.todo & (plan.rows.region > 0) & ~plan.rows.obsolete]
        self.white_cells: Counter[str] = Counter(finished.groupby("path").n_white.sum().to_dict())

    def _enqueue(self, rows: pd.DataFrame) -> None:
        if len(rows):
            self.workers.expect(len(rows), _worthwhile_workers(rows))
            self.queue.appendleft(_cut(rows, self.workers.threads))

    def _has_enough(self, row: Row) -> bool:
        """Whether this region's slide has reached its `max_cells`."""
        if not row["max_cells"] or row["kind"] != regions.SLIDE or not row["region"] or row["state"] == schemas.OK:
            return False
        return bool(self.white_cells[row["path"]] >= row["max_cells"])

    def _next_batch(self) -> list[Row]:
        while self.queue:
            rows = next(self.queue[0], None)
            if rows is None:
                self.queue.popleft()
                continue
            needed = [row for row in rows if not self._has_enough(row)]
            if len(needed) < len(rows):
                self._record([row | {"state": schemas.SKIPPED} for row in rows if self._has_enough(row)])
            if needed:
                return needed
        return []

    def _with_copies(self, results: list[Row]) -> list[Row]:
        copied = []
        for row in results:
            for copy in self.copies.pop(_work_key(row), []):
                if row["state"] == schemas.OK:
                    copied.append(copy | {name: row[name] for name in _OF_THE_WORK})
                else:  # the cause may be that file's own, so the copy gets its own turn
                    self.queue.append(iter([[copy]]))
        return results + copied

    def _record(self, results: list[Row]) -> None:
        new_regions = [row for row in results if row["state"] == schemas.PENDING]
        if new_regions:
            self._enqueue(to_frame(pa.Table.from_pylist(new_regions, schemas.INDEX)))
        results = self._with_copies(results)
        for row in results:
            if row["region"]:
                self.white_cells[row["path"]] += row["n_white"] or 0
        self.ledger.record(results)
        self.done += len(results) - len(new_regions)
        self.total += len(new_regions)
        watcher().advanced(self.done, self.total)

    def _answered(self, rows: list[Row], answers: list[Answer]) -> None:
        results = []
        for row, answer in zip(rows, answers, strict=True):
            results += index_rows.answered(row, answer)
        self._record(results)

    def _lost(self, batch: _Submitted, error: WorkerLostError) -> None:
        """A dying worker takes its other batches with it, so only an image that kills one while alone is refused."""
        if not batch.alone and not error.timed_out:
            self.suspects.append(batch.rows)
        elif len(batch.rows) > 1:
            size = math.ceil(len(batch.rows) / _SPLIT_INTO)
            self.suspects.extend(map(list, batched(batch.rows, size, strict=False)))
        elif error.timed_out:
            self._answered(batch.rows, [Refused("analysing it timed out. See SMEARFLOW_TIMEOUT_S.", temporary=True)])
        else:
            self._answered(batch.rows, [Refused("it crashes the worker that reads it.")])

    def _failed(self, batch: _Submitted, error: AnalysisError) -> None:
        """The image stays as it was, and the rest of its batch runs again."""
        self.bugs.append(error)
        if len(self.bugs) >= _MOST_BUGS:
            raise self.bugs[0]
        self.queue.appendleft(iter([[row for row in batch.rows if row["path"] != error.path]]))

    def _submit(self, rows: list[Row], *, alone: bool) -> None:
        self.submitted += 1
        batch = index_rows.to_batch(self.location, rows)
        begun = head_start.current().take(rows)
        self.workers.submit(analyze_batch, _Submitted(rows, alone), number=self.submitted, batch=batch, begun=begun)

    def finish(self) -> None:
        """Keep twice as many batches in flight as there are workers, until none is left."""
        while True:
            while self.queue and len(self.workers) < 2 * self.workers.threads and (rows := self._next_batch()):
                self._submit(rows, alone=False)
            if not len(self.workers):
                if not self.suspects:
                    break
                self._submit(self.suspects.popleft(), alone=True)
            batch, result = self.workers.next_done()
            if isinstance(result, WorkerLostError):
                self._lost(batch, result)
            elif isinstance(result, AnalysisError):
                self._failed(batch, result)
            else:
                self._answered(batch.rows, result)
        if self.bugs:
            raise self.bugs[0]


@dataclass(frozen=True)
class Work:
    """What carrying out a plan came to.

    Attributes
    ----------
    done : int
        How many images and regions were worked on.
    refused : dict
        By path, why a file or one of its regions was refused in this run.
    """

    done: int
    refused: dict[str, str]


def begin(plan: Plan, store: str, workers: Workers) -> head_start.HeadStart:
    """Hand each warm worker its first batch of a plan, for `execute` to take over. Nothing is committed."""
    begun, todo = head_start.HeadStart(plan), plan.rows[plan.rows.todo]
    todo = todo[~_is_copy(todo)]
    if len(todo):
        workers.expect(len(todo), _worthwhile_workers(todo))
        for rows in islice(_cut(todo, workers.threads), workers.threads):
            begun.add(rows, workers.begin(run_batch, index_rows.to_batch(store, rows)))
    return begun


def execute(plan: Plan, index: Index, workers: Workers) -> Work:
    """Do a plan's work on `workers`. What is finished is committed to `index` even if the run then fails."""
    run = _Run(plan, index, workers)
    try:
        run.finish()
    finally:
        run.ledger.commit()
    return Work(run.done, run.ledger.refused)
