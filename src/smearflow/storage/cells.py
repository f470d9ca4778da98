"""Join a snapshot's batches into its table of cells, with people's work applied."""

import pandas as pd
import pyarrow as pa

from smearflow.differential import inclusion
from smearflow.errors import StoreError
from smearflow.storage import batches, reviewed_cells, screening
from smearflow.storage.snapshot import Snapshot

_CLASSIFIED = ["label", "confidence", "p_blast", "p_promyelocyte", "unfamiliar", "custom_label", "custom_confidence"]
_OF_THE_IMAGE = ["sample", "sample_id", "image_id", "region", "kind", "layout", "count", "max_cells", "pixel_size_um"]
SCHEMA = pa.schema(
    dict.fromkeys(("sample", "image_id", "cell_id"), pa.string())
    | {"cell": pa.int32(), "x": pa.float64(), "y": pa.float64(), "label": pa.string(), "group": pa.string()}
    | {"confidence": pa.float32(), "p_blast": pa.float32(), "counted": pa.bool_(), "unfamiliar": pa.bool_()}
    | {"p_promyelocyte": pa.float32(), "repeat": pa.bool_(), "model_label": pa.string(), "corrected_by": pa.string()}
    | {"corrected_at": pa.timestamp("us", "UTC"), "custom_label": pa.string(), "custom_confidence": pa.float32()}
    | screening.COLUMNS
    | {"why_not_counted": pa.string(), "own_class": pa.string(), "remark": pa.string(), "added": pa.bool_()}
    | {"sample_id": pa.string(), "revision": pa.int64()}
)


def cell_ids(image_id: pd.Series, cell: pd.Series) -> pd.Series:
    """The `cell_id` of the cells with some numbers in some images."""
    return image_id + "-" + cell.astype("str")


def table_with_ids(snapshot: Snapshot, table: str, columns: list[str] | None = None) -> pd.DataFrame:
    """A batch table's rows with `image_id`, and `cell_id` where they are white cells.

    Parameters
    ----------
    snapshot : Snapshot
    table : str
        One of `schemas.TABLES`. The cells that people added are included.
    columns : list of str, optional
        Default: all.
    """
    rows = snapshot.with_results
    found: pd.DataFrame = batches.gather(snapshot.directory, table, rows, columns).to_pandas()
    image_id = rows.image_id.iloc[found.pop("row")].reset_index(drop=True)
    ids = {"cell_id": cell_ids(image_id, found.cell)} if "cell" in found else {}
    found = pd.concat([pd.DataFrame(ids | {"image_id": image_id}), found], axis=1)
    return reviewed_cells.with_added(snapshot, table, found)


def _as_analysed(snapshot: Snapshot) -> pd.DataFrame:
    rows = snapshot.with_results
    cells: pd.DataFrame = batches.gather(
        snapshot.directory, "outlines", rows, ["cell", "x", "y", "whole", "central", "landmarks_um"]
    ).to_pandas()
    types = batches.gather(snapshot.directory, "types", rows, ["cell", *_CLASSIFIED]).to_pandas()
    if not types[["row", "cell"]].equals(cells[["row", "cell"]]):
        raise StoreError(
            f"The store {snapshot.directory.location} is damaged: its types and outlines are not of the same cells."
        )
    images = rows[_OF_THE_IMAGE].iloc[cells.row].reset_index(drop=True)
    return pd.concat([cells, types[_CLASSIFIED], images], axis=1)


def derive(snapshot: Snapshot) -> pd.DataFrame:
    """A row for each white cell of a snapshot, with the columns of `SCHEMA`."""
    cells = _as_analysed(snapshot)
    why = pd.Series(inclusion.why_not_counted(cells), cells.index, "str")
    cells = cells[["sample", "sample_id", "image_id", "cell", "x", "y", *_CLASSIFIED]].assign(
        cell_id=cell_ids(cells.image_id, cells.cell),
        why_not_counted=why,
        counted=why == "",
        repeat=why == inclusion.REPEAT,
    )
    cells = screening.marked(snapshot, reviewed_cells.apply(snapshot, cells[why != inclusion.SEAM]))
    cells["revision"] = snapshot.revisions.reindex(cells.sample_id).to_numpy()
    return cells[SCHEMA.names].reset_index(drop=True)
