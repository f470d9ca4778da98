"""The task that a worker runs on one batch of index rows."""

from itertools import pairwise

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
from smearflow.storage.index import Row, to_frame
from smearflow.storage.layout import Layout
from smearflow.storage.writer import BatchWriter
from smearflow.tasks import stages

_RESULTS = [*schemas.OUTLINED, *schemas.BATCHES, "n_white", "custom_label"]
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


def _stored_cells(layout: Layout, rows: pa.Table) -> list[Columns]:
    frame = to_frame(rows)
    found = batches.gather(
        layout, "outlines", frame.assign(outline_batch=frame.outline_batch.where(frame.n_cells > 0)), _RECALLED
    )
    columns, edges = (
        {name: found[name].to_numpy() for name in _RECALLED},
        np.searchsorted(found["row"], np.arange(len(rows) + 1)),
    )
    return [{name: values[start:stop] for name, values in columns.items()} for start, stop in pairwise(edges)]


def _process(writer: BatchWriter, row: Row, stored: Columns) -> list[Row]:
    done: Row = {"state": schemas.OK, "reason": None}
    if row["kind"] != regions.IMAGE and not row["region"]:
        values, parts, overview = stages.survey(row)
        writer.add("pictures", row["content_hash"], 0, overview)
        for table in ("outlines", "red_cells", "platelets"):
            writer.touch(table)
        pending = row | dict.fromkeys(_RESULTS) | {"state": schemas.PENDING, "reason": None}
        return [row | values | done | {"outline_batch": writer.name}, *(pending | part for part in parts)]
    work = stages.Stages(row)
    if row["outline_batch"] is None:
        done |= work.outline() | {"outline_batch": writer.name, "mask_array": None, "mask_slot": None}
    else:
        work.recall(writer.layout, stored)
    if row["feature_batch"] is None:
        work.measure()
        done["feature_batch"] = writer.name
    if row["type_batch"] is None:
        done |= work.classify(writer.layout) | {"type_batch": writer.name}
    if done.get("n_cells"):
        done["mask_array"], done["mask_slot"] = writer.masks.add(work.cell_mask, work.nucleus_mask)
    for table, columns in work.parts.items():
        writer.add(table, row["content_hash"], row["region"], columns)
    return [row | done]


@task(cache_policy=NO_CACHE, persist_result=False)
def analyze_batch(location: str, rows: pa.Table) -> pa.Table:
    """Write the results for some rows, which share their options and differ in content, and return the rows
    to commit.
    """
    writer, results = BatchWriter(Layout(location)), []
    if rows["segmenter_version"][0].as_py() != segmenters.version():
        raise InputError("A Dask worker has another version of smearflow than this run. Install the same on all.")
    for row, stored in zip(rows.to_pylist(), _stored_cells(writer.layout, rows), strict=True):
        try:
            results += _process(writer, row, stored)
        except StoreError:
            raise
        except ImageError as error:
            results.append(refusal(row, str(error), passing=isinstance(error, sources.OutOfReachError)))
        except Exception as error:  # one odd image must not stop the night's run
            results.append(refusal(row, f"it could not be read or analysed: {error!r}.", passing=True))
    writer.write(feature_set(rows["features"][0].as_py()).columns)
    return pa.Table.from_pylist(results, schemas.INDEX)
