"""The task that a worker runs on one batch of images."""

import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import pandas as pd

from smearflow import extensions
from smearflow.arrays import Columns
from smearflow.differential.copies import thumbprint
from smearflow.errors import AnalysisError, InputError, SmearflowError, StoreError
from smearflow.features.sets import feature_set
from smearflow.images.read import Picture
from smearflow.storage import batches, sources
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.writer import BatchWriter
from smearflow.tasks import stages, versions
from smearflow.tasks.jobs import Analysed, Answer, Batch, Job, Refused, Settings, StoredOutlines
from smearflow.tasks.placement import Placement
from smearflow.tasks.policy import BATCH_TIMEOUT_S, ending_the_worker_if_hung, is_connection_fault, log, step

_PIXELS_TOGETHER = 1_500_000
_RECALLED = ["cell", "x", "y", "crop_x", "crop_y", "whole"]


def _check_versions(settings: Settings) -> None:
    extensions.search_also(settings.import_folders)
    ours = versions.installed(settings.segmenter, settings.features)
    for stage, own, wanted in zip(ours._fields, ours, settings.versions, strict=True):
        if own != wanted:
            raise InputError(
                f"A Dask worker has another version of the {stage} stage than this run: {own}, not {wanted}. "
                "Install the same smearflow and extensions on all, and restart the workers."
            )


def _stored_cells(directory: StoreDirectory, jobs: list[Job]) -> dict[Job, Columns]:
    """The cells of the jobs that need no segmenting, read with one pass over each stored batch."""
    stored = {job: job.stored for job in jobs if job.stored}
    if not stored:
        return {}
    rows = pd.DataFrame([job.source for job in stored])
    rows["outline_batch"] = [outlines.batch if outlines.mask_array else None for outlines in stored.values()]
    found = batches.gather(directory, "outlines", rows, _RECALLED)
    columns = {name: found[name].to_numpy() for name in _RECALLED}
    edges = np.searchsorted(found["row"], np.arange(len(rows) + 1))
    return {
        job: {name: values[start:stop] for name, values in columns.items()}
        for job, (start, stop) in zip(stored, pairwise(edges), strict=True)
    }


class _Worker:
    """Takes a batch's jobs through the stages, and collects their answers and tables."""

    def __init__(self, batch: Batch) -> None:
        self.directory, self.settings = StoreDirectory(batch.store), batch.settings
        self.writer = BatchWriter(self.directory)
        self.stored_cells = _stored_cells(self.directory, batch.jobs)
        self.answers: dict[Job, Answer] = {}

    @contextmanager
    def attempt(self, job: Job) -> Iterator[None]:
        """A fault of the file refuses its job. Any other fault ends the task."""
        try:
            yield
        except StoreError:
            raise
        except Exception as error:
            if is_connection_fault(error):
                raise SmearflowError(f"{job.source['path']}: the connection was lost. Run again to finish.") from error
            if isinstance(error, MemoryError):
                self.answers[job] = Refused("there was not enough memory to analyse it.", temporary=True)
            elif isinstance(error, InputError):
                self.answers[job] = Refused(str(error), temporary=isinstance(error, sources.OutOfReachError))
            else:
                raise AnalysisError(job.source["path"], traceback.format_exc()) from None

    def unanswered[T](self, by_job: dict[Job, T]) -> list[tuple[Job, T]]:
        """The items of the jobs that have not been refused."""
        return [(job, value) for job, value in by_job.items() if job not in self.answers]

    def add(self, job: Job, tables: stages.Tables) -> None:
        """Add a job's rows to the batch's tables."""
        for name, columns in tables.items():
            self.writer.add(name, job.source["content_hash"], job.source["region"], columns)

    def survey(self, job: Job) -> None:
        """Cut a slide into regions."""
        with self.attempt(job), sources.reaching():
            self.answers[job], tables = stages.survey(job.source, self.settings, self.writer.name)
            self.add(job, tables)
            for name in ("outlines", "red_cells", "platelets"):
                self.writer.touch(name)

    def read_in_groups(self, jobs: list[Job]) -> Iterator[dict[Job, Picture]]:
        """One large picture at a time, or about a dozen small ones."""
        group: dict[Job, Picture] = {}
        for job in jobs:
            with self.attempt(job):
                group[job] = sources.picture_of(job.source)
            if sum(picture.rgb[..., 0].size for picture in group.values()) > _PIXELS_TOGETHER:
                yield group
                group.clear()
        yield group

    def analyse(self, pictures: dict[Job, Picture]) -> None:
        """The pictures take each stage together, while its code and weights are in the processor's cache."""
        segmented, cells, segmentation, classification = {}, {}, {}, {}
        tables: dict[Job, stages.Tables] = {job: {} for job in pictures}
        for job, picture in pictures.items():
            with self.attempt(job):
                if job.stored:
                    stored = self.stored_cells[job]
                    cells[job] = stages.recall(self.directory, job.source, picture.rgb, job.stored, stored)
                else:
                    segmented[job] = stages.segment(job.source, picture, self.settings)
        for job, found in segmented.items():
            with self.attempt(job):
                placement = Placement.of(job.source)
                cells[job], segmentation[job], tables[job] = stages.outline(pictures[job].rgb, found, placement)
        for job, white in self.unanswered(cells):
            if job.measure:
                with self.attempt(job):
                    tables[job] |= stages.measure(white, self.settings)
        for job, white in self.unanswered(cells):
            if job.classify:
                with self.attempt(job):
                    classification[job], classes = stages.classify(self.directory, white, self.settings)
                    tables[job] |= classes
        for job, white in self.unanswered(cells):
            self.add(job, tables[job])
            self.answers[job] = Analysed(
                batch=self.writer.name,
                outlines=job.stored or self.keep_masks(white),
                thumbprint=None if job.source["region"] else thumbprint(white.rgb),
                segmentation=segmentation.get(job),
                measured=job.measure,
                classification=classification.get(job),
            )

    def keep_masks(self, cells: stages.WhiteCells) -> StoredOutlines:
        """Add an image's masks to the batch, if it has a cell."""
        if not len(cells.numbers):
            return StoredOutlines(self.writer.name, None, None)
        return StoredOutlines(self.writer.name, *self.writer.masks.add(cells.cell_mask, cells.nucleus_mask))


def run_batch(batch: Batch) -> list[Answer]:
    """The work of `analyze_batch`, which needs no Prefect server."""
    with ending_the_worker_if_hung():
        _check_versions(batch.settings)
        worker = _Worker(batch)
        for job in batch.jobs:
            if job.is_survey:
                worker.survey(job)
        for pictures in worker.read_in_groups([job for job in batch.jobs if not job.is_survey]):
            worker.analyse(pictures)
        worker.writer.write(feature_set(batch.settings.features).columns)
    return [worker.answers[job] for job in batch.jobs]


@step("segment, measure and classify", BATCH_TIMEOUT_S, task_run_name="segment, measure and classify batch {number}")
def analyze_batch(number: int, batch: Batch, begun: list[Answer] | None = None) -> list[Answer]:
    """Run the stale stages of a batch's jobs, and write their tables and masks. Only the flow commits them.

    Parameters
    ----------
    number : int
        The batch's place in its run, for Prefect's UI.
    batch : Batch
        The jobs and their settings.
    begun : list, optional
        The answers, if the batch was done while the Prefect server started.

    Returns
    -------
    list
        An answer for each job, in order.
    """
    answers = begun or run_batch(batch)
    kinds = Counter(type(answer).__name__.lower() for answer in answers)
    log("Batch %d: %s.", number, ", ".join(f"{count} {kind}" for kind, count in kinds.items()))
    return answers
