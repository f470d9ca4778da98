"""Between the index's rows and the workers' typed jobs and answers."""

from typing import cast

from smearflow import extensions
from smearflow.storage import schemas
from smearflow.storage.index import Row
from smearflow.storage.sources import Source
from smearflow.tasks import versions
from smearflow.tasks.jobs import Analysed, Answer, Batch, Job, Refused, Settings, StoredOutlines, Surveyed

RESULTS = [*schemas.OUTLINED, *schemas.BATCHES, "n_white", "custom_label"]
_OF_THE_SLIDE = ("width", "height", "pixel_size_um", "pixel_size_source", "layout")
_DONE = {"state": schemas.OK, "reason": None}


def _job(row: Row) -> Job:
    source = cast("Source", {name: row[name] for name in Source.__annotations__})
    stored = None
    if row["outline_batch"] is not None:
        stored = StoredOutlines(row["outline_batch"], row["mask_array"], row["mask_slot"])
    return Job(source, stored, measure=row["feature_batch"] is None, classify=row["type_batch"] is None)


def _settings(row: Row) -> Settings:
    return Settings(
        segmenter=row["segmenter"],
        pixel_size_um=row["pixel_size_option_um"],
        features=row["features"],
        model_version=row["model_version"],
        versions=versions.installed(row["segmenter"], row["features"]),
        import_folders=extensions.folders(),
    )


def to_batch(store: str, rows: list[Row]) -> Batch:
    """The jobs of some rows that share their options."""
    return Batch(store, _settings(rows[0]), [_job(row) for row in rows])


def _refused(row: Row, answer: Refused) -> Row:
    cleared = [name for name in RESULTS if not (row["region"] and name in _OF_THE_SLIDE)]
    row = row | dict.fromkeys(cleared) | {"state": schemas.REFUSED, "reason": answer.reason}
    if answer.temporary:
        row["segmenter_version"] = None  # so that the next run finds it stale
    return row


def _surveyed(row: Row, answer: Surveyed) -> list[Row]:
    slide = row | vars(answer.geometry) | _DONE
    slide |= {"problem": answer.problem, "n_cells": 0, "outline_batch": answer.batch}
    pending = row | dict.fromkeys(RESULTS) | vars(answer.geometry) | {"state": schemas.PENDING, "reason": None}
    regions = [pending | window._asdict() | {"region": number} for number, window in enumerate(answer.regions, 1)]
    return [slide, *regions]


def _analysed(row: Row, answer: Analysed) -> Row:
    outlines = answer.outlines
    row = row | _DONE | {"thumbprint": answer.thumbprint}
    row |= {"outline_batch": outlines.batch, "mask_array": outlines.mask_array, "mask_slot": outlines.mask_slot}
    if found := answer.segmentation:
        row |= {"problem": found.problem, "n_cells": found.n_cells, "red_tallies": found.red_tallies}
        if found.geometry:
            row |= vars(found.geometry)
    if answer.measured:
        row["feature_batch"] = answer.batch
    if answer.classification:
        row |= vars(answer.classification) | {"type_batch": answer.batch}
    return row


def answered(row: Row, answer: Answer) -> list[Row]:
    """The row as a worker's answer leaves it. A surveyed slide is followed by a pending row for each region."""
    match answer:
        case Analysed():
            return [_analysed(row, answer)]
        case Surveyed():
            return _surveyed(row, answer)
        case Refused():
            return [_refused(row, answer)]
