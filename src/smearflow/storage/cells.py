"""Join a snapshot's batches into its table of cells, with people's corrections applied."""

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.arrays import Array
from smearflow.cell_types import GROUP_OF, NOT_WHITE
from smearflow.differential import counting, repeats
from smearflow.errors import StoreError
from smearflow.images import regions
from smearflow.storage import batches, corrections, schemas
from smearflow.storage.snapshot import Snapshot

_CLASSIFIED = ["label", "confidence", "p_blast", "p_promyelocyte", "unfamiliar", "custom_label", "custom_confidence"]
SCHEMA = pa.schema(
    dict.fromkeys(("sample", "image_id", "cell_id"), pa.string())
    | {"cell": pa.int32(), "x": pa.float64(), "y": pa.float64(), "label": pa.string(), "group": pa.string()}
    | {"confidence": pa.float32(), "p_blast": pa.float32(), "counted": pa.bool_(), "unfamiliar": pa.bool_()}
    | {"p_promyelocyte": pa.float32(), "repeat": pa.bool_(), "model_label": pa.string(), "corrected_by": pa.string()}
    | {"corrected_at": pa.timestamp("us", "UTC"), "custom_label": pa.string(), "custom_confidence": pa.float32()}
    | {"sample_id": pa.string(), "revision": pa.int64()}
)


def cell_ids(image_id: pd.Series, cell: pd.Series) -> pd.Series:
    return image_id + "-" + cell.astype("str")


def table_with_ids(snapshot: Snapshot, table: str, columns: list[str] | None = None) -> pd.DataFrame:
    """A batch table's rows with `image_id`, and `cell_id` where they are white cells."""
    rows = snapshot.with_results
    found: pd.DataFrame = batches.gather(snapshot.directory, table, rows, columns).to_pandas()
    image_id = rows.image_id.iloc[found.pop("row")].reset_index(drop=True)
    ids = {"cell_id": cell_ids(image_id, found.cell)} if "cell" in found else {}
    return pd.concat([pd.DataFrame(ids | {"image_id": image_id}), found], axis=1)


def matched_corrections(snapshot: Snapshot) -> pd.DataFrame:
    """The snapshot's corrections, oldest first, with `sample_id` and the `cell_id` that holds the point."""
    rows = snapshot.rows[
        (snapshot.rows.status == schemas.OK) & snapshot.rows.content_hash.isin(snapshot.corrections.content_hash)
    ]
    holders = rows[["content_hash", "image_id", "sample_id"]].drop_duplicates("image_id")
    found = snapshot.corrections.drop(columns="image_id").merge(holders, on="content_hash")
    outlines = table_with_ids(
        Snapshot(snapshot.directory, rows, snapshot.corrections), "outlines", ["cell", "x", "y", "outline"]
    )
    by_image, points = outlines.groupby("image_id").indices, (outlines.x + 1j * outlines.y).to_numpy()

    def holder(image_id: str, x: float, y: float) -> str | None:
        near = np.asarray(by_image.get(image_id, []), int)
        near = near[np.argsort(np.abs(points[near] - complex(x, y)).round(), kind="stable")[:4]]
        return next(
            (outlines.cell_id.iloc[at] for at in sorted(near) if corrections.holds(outlines.outline.iloc[at], x, y)),
            None,
        )

    return found.assign(
        cell_id=pd.array([holder(*point) for point in zip(found.image_id, found.x, found.y, strict=True)], "str")
    )


def _repeats(cells: pd.DataFrame, sources: pd.DataFrame, counted: Array) -> tuple[Array, Array]:
    """The cells that another field of the sample also shows, and those that another region of the slide has."""
    in_fields, on_seams = np.zeros((2, len(cells)), bool)
    tiled = np.flatnonzero(sources.kind != regions.IMAGE)
    points_um = cells[["x", "y"]].to_numpy()[tiled] * sources.pixel_size_um.to_numpy()[tiled, None]
    for members in pd.Series(tiled).groupby(sources.image_id.to_numpy()[tiled]).indices.values():
        on_seams[tiled[members]] = repeats.across_seams(points_um[members], cells.row.to_numpy()[tiled[members]])
    is_field = (sources.kind != regions.SLIDE) & ((sources.layout == counting.FIELD) | (sources["count"] == "all"))
    fields = np.flatnonzero(counted & ~on_seams & is_field)
    landmarks, image = cells.landmarks_um.to_numpy()[fields], pd.factorize(sources.image_id)[0][fields]
    for members in pd.Series(fields).groupby(sources.sample_id.to_numpy()[fields]).indices.values():
        in_fields[fields[members]] = repeats.photographed_before(list(landmarks[members]), image[members])
    return in_fields, on_seams


def derive(snapshot: Snapshot, matched: pd.DataFrame) -> pd.DataFrame:
    rows = snapshot.with_results
    cells: pd.DataFrame = batches.gather(
        snapshot.directory, "outlines", rows, ["cell", "x", "y", "whole", "central", "landmarks_um"]
    ).to_pandas()
    types = batches.gather(snapshot.directory, "types", rows, ["cell", *_CLASSIFIED]).to_pandas()
    if not types[["row", "cell"]].equals(cells[["row", "cell"]]):
        raise StoreError(
            f"The store {snapshot.directory.location} is damaged: its types and outlines are not of the same cells."
        )
    cells[_CLASSIFIED] = types[_CLASSIFIED]
    wanted = ["sample", "sample_id", "image_id", "kind", "layout", "count", "max_cells", "pixel_size_um"]
    sources = rows[wanted].iloc[cells.row].reset_index(drop=True)
    cells[wanted[:3]] = sources[wanted[:3]]
    cells["cell_id"] = cell_ids(cells.image_id, cells.cell)
    rule = sources["count"].where(sources.kind == regions.IMAGE, "all").to_numpy()
    counted = counting.counted(rule, sources.layout.to_numpy(), cells.central.to_numpy(), cells.whole.to_numpy())
    cells["repeat"], on_seam = _repeats(cells, sources, counted)
    counted &= ~cells.repeat.to_numpy() & ~on_seam

    white = pd.Series(counted & ~cells.label.isin(NOT_WHITE))
    before = white.groupby(cells.image_id).cumsum() - white
    counted &= ~((sources.kind == regions.SLIDE) & (before >= sources.max_cells)).fillna(False).to_numpy(bool)

    latest = corrections.newest(matched).dropna(subset="cell_id").set_index("cell_id").reindex(cells.cell_id)
    latest = latest.reset_index(drop=True)
    cells = cells.assign(
        model_label=cells.label,
        label=latest.label.fillna(cells.label),
        corrected_by=latest.who,
        corrected_at=latest.when,
    )
    cells["group"] = cells.label.map(GROUP_OF | {corrections.NOT_A_CELL: corrections.NOT_A_CELL}).astype("str")
    cells["counted"] = counted & (cells.label != corrections.NOT_A_CELL)
    cells["revision"] = snapshot.revisions.reindex(cells.sample_id).to_numpy()
    return cells.loc[~on_seam, SCHEMA.names].reset_index(drop=True)
