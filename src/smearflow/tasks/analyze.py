"""The task that a worker runs on one batch of index rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
from prefect import task
from prefect.cache_policies import NO_CACHE

from smearflow.arrays import Columns
from smearflow.errors import ImageError, InputError, StoreError
from smearflow.features.sets import feature_set
from smearflow.images import regions
from smearflow.segmentation import segmenters
from smearflow.storage import batches, schemas, sources
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Row, to_frame
from smearflow.storage.writer import BatchWriter
from smearflow.tasks import stages

_RESULTS = [*schemas.OUTLINED, *schemas.BATCHES, "n_white", "custom_label"]
_PIXELS_TOGETHER = 1_500_000
_RECALLED = ["cell", "x", "y", "crop_x", "crop_y", "whole"]


def refusal(row: Row, reason: str, *, passing: bool = False) -> Row:
    """A `passing` cause may be gone next time, so the file is not remembered as seen."""
    cleared = [
        name
        for name in _RESULTS
        if not row["region"] or name not in ("width", "height", "pixel_size_um", "pixel_size_source", "layout")
    ]
    return (
        row
        | dict.fromkeys(cleared)
        | {"state": schemas.REFUSED, "reason": reason}
        | ({"segmenter_version": None} if passing else {})
    )


def _stored_cells(directory: StoreDirectory, rows: pa.Table) -> list[Columns]:
    frame = to_frame(rows)
    found = batches.gather(
        directory, "outlines", frame.assign(outline_batch=frame.outline_batch.where(frame.n_cells > 0)), _RECALLED
    )
    columns, edges = (
        {name: found[name].to_numpy() for name in _RECALLED},
        np.searchsorted(found["row"], np.arange(len(rows) + 1)),
    )
    return [{name: values[start:stop] for name, values in columns.items()} for start, stop in pairwise(edges)]


@dataclass
class _Job:
    """One row on its way through the stages. `results` is empty until it is done or refused."""

    writer: BatchWriter
    row: Row
    stored: Columns
    results: list[Row] = field(default_factory=list)
    pixels: int = 0

    def attempt(self, step: Callable[[_Job], None]) -> None:
        try:
            if not self.results:
                step(self)
        except StoreError:
            raise
        except ImageError as error:
            self.results = [refusal(self.row, str(error), passing=isinstance(error, sources.OutOfReachError))]
        except Exception as error:  # one odd image must not stop the night's run
            self.results = [refusal(self.row, f"it could not be read or analysed: {error!r}.", passing=True)]

    def read(self) -> None:
        self.done: Row = {"state": schemas.OK, "reason": None}
        if self.row["kind"] != regions.IMAGE and not self.row["region"]:
            self._survey()
        else:
            self.work = stages.Stages(self.row)
            self.pixels = self.work.picture.rgb[..., 0].size

    def _survey(self) -> None:
        values, parts, overview = stages.survey(self.row)
        self.writer.add("pictures", self.row["content_hash"], 0, overview)
        for table in ("outlines", "red_cells", "platelets"):
            self.writer.touch(table)
        pending = self.row | dict.fromkeys(_RESULTS) | {"state": schemas.PENDING, "reason": None}
        surveyed = self.row | values | self.done | {"outline_batch": self.writer.name}
        self.results = [surveyed, *(pending | part for part in parts)]

    def segment(self) -> None:
        if self.row["outline_batch"] is None:
            self.work.segment()
        else:
            self.work.recall(self.writer.directory, self.stored)

    def outline(self) -> None:
        if self.row["outline_batch"] is None:
            self.done |= self.work.outline() | {
                "outline_batch": self.writer.name,
                "mask_array": None,
                "mask_slot": None,
            }

    def measure(self) -> None:
        if self.row["feature_batch"] is None:
            self.work.measure()
            self.done["feature_batch"] = self.writer.name

    def classify(self) -> None:
        if self.row["type_batch"] is None:
            self.done |= self.work.classify(self.writer.directory) | {"type_batch": self.writer.name}

    def keep(self) -> None:
        if self.done.get("n_cells"):
            place = self.writer.masks.add(self.work.cell_mask, self.work.nucleus_mask)
            self.done["mask_array"], self.done["mask_slot"] = place
        for table, columns in self.work.parts.items():
            self.writer.add(table, self.row["content_hash"], self.row["region"], columns)
        self.results = [self.row | self.done]


def _read_in_groups(jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
    group: list[_Job] = []
    for job in jobs:
        job.attempt(_Job.read)
        group.append(job)
        if sum(job.pixels for job in group) > _PIXELS_TOGETHER:
            yield group
            group = []
    yield group


@task(cache_policy=NO_CACHE, persist_result=False)
def analyze_batch(location: str, rows: pa.Table) -> pa.Table:
    """Write the results for some rows, and return the rows to commit. They share options and differ in content."""
    writer, results = BatchWriter(StoreDirectory(location)), []
    if rows["segmenter_version"][0].as_py() != segmenters.version():
        raise InputError("A Dask worker has another version of smearflow than this run. Install the same on all.")
    jobs = map(partial(_Job, writer), rows.to_pylist(), _stored_cells(writer.directory, rows), strict=True)
    for group in _read_in_groups(jobs):
        # Small images take each step together, while its code and weights are in the processor's cache.
        for step, job in product((_Job.segment, _Job.outline, _Job.measure, _Job.classify, _Job.keep), group):
            job.attempt(step)
        results += [row for job in group for row in job.results]
        group.clear()
    writer.write(feature_set(rows["features"][0].as_py()).columns)
    return pa.Table.from_pylist(results, schemas.INDEX)
