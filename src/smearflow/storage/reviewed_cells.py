"""Apply people's work to the tables of white cells."""

import cv2
import numpy as np
import pandas as pd

from smearflow.arrays import Labels
from smearflow.cell_types import GROUP_OF
from smearflow.storage import actions, own_classes, placement, polygons, schemas
from smearflow.storage.actions import NOT_A_CELL, OTHER
from smearflow.storage.snapshot import Snapshot

WHY_NOT_COUNTED = {
    "edge": "the image's edge cuts it",
    "off_centre": "it lies beside the cell that its image was taken of, and may have an image of its own",
    "repeat": "another image of the sample shows the same cell",
    "past_limit": "the slide's count was complete before it",
    actions.DUPLICATE: "a person marked it as a duplicate",
    NOT_A_CELL: "a person marked it as not a cell",
}
_GROUP_OF = GROUP_OF | {NOT_A_CELL: NOT_A_CELL, OTHER: OTHER}
_WITH_ADDED_CELLS = ("outlines", "types", "features", "embeddings")


def added(snapshot: Snapshot, table: str) -> pd.DataFrame:
    """What a batch table would hold for the cells that only a person found.

    Parameters
    ----------
    snapshot : Snapshot
    table : {"outlines", "types", "features", "embeddings"}

    Returns
    -------
    DataFrame
        `cell_id`, `image_id`, `cell` and the table's columns, as they were when each cell was added.
    """
    rows = []
    for cell in placement.of(snapshot).added:
        row = {name: cell[name] for name in ("cell_id", "image_id", "cell")} | cell["tables"][table]
        rows.append(row | {"crop": cell["crop"]} if table == "outlines" else row)
    if rows:
        return pd.DataFrame(rows)
    columns = [name for name in schemas.TABLES[table][1].names if name not in schemas.SOURCE]
    return pd.DataFrame(columns=["cell_id", "image_id", *columns])


def _appended(table: pd.DataFrame, extra: pd.DataFrame) -> pd.DataFrame:
    """Each added cell follows the other cells of its image, and the columns keep their types."""
    types = {name: kind for name, kind in table.dtypes.items() if name in extra or kind.kind not in "biu"}
    joined = pd.concat([table, extra.reindex(columns=table.columns).astype(types)], ignore_index=True)
    return joined.iloc[np.argsort(pd.factorize(joined.image_id)[0], kind="stable")].reset_index(drop=True)


def with_added(snapshot: Snapshot, table: str, found: pd.DataFrame) -> pd.DataFrame:
    """`found`, which has some columns of a batch table and `image_id`, with a row for each added cell."""
    if table not in _WITH_ADDED_CELLS or not placement.of(snapshot).added:
        return found
    return _appended(found, added(snapshot, table))


def draw_added(snapshot: Snapshot, image_id: str, cell_mask: Labels, nucleus_mask: Labels, left: int, top: int) -> None:
    """Draw an image's added cells into its masks, whose first pixel lies at `left`, `top`."""
    for cell in added(snapshot, "outlines").query("image_id == @image_id").to_dict("records"):
        free = cell_mask == 0
        for mask, rings in ((cell_mask, [cell["outline"]]), (nucleus_mask, cell["nucleus_outlines"])):
            drawn = np.zeros(mask.shape, np.uint8)
            cv2.fillPoly(drawn, [(polygons.corners(ring) - (left, top)).round().astype(np.int32) for ring in rings], 1)
            mask[drawn.view(bool) & free] = cell["cell"]


def labels(snapshot: Snapshot) -> pd.DataFrame:
    """The label in force for each cell that a person classified, oldest first.

    Returns
    -------
    DataFrame
        `action_id`, `sample_id`, `image_id`, `content_hash`, `cell_id` (null where the point no longer lies in a
        cell), `x`, `y`, `label`, `own_class`, `added`, `counted_as`, `who`, `when` and `crop`.
    """
    work = placement.of(snapshot)
    newest = work.newest(actions.LABEL)
    counted_as = work.newest(actions.COUNT).dropna(subset="cell_id").set_index("cell_id").value
    table = newest.assign(
        label=newest.value,
        added=newest.cell_id.isin([cell["cell_id"] for cell in work.added]),
        counted_as=counted_as.reindex(newest.cell_id).to_numpy(),
    )
    place = ["action_id", "sample_id", "image_id", "content_hash", "cell_id", "x", "y"]
    return table[[*place, "label", "own_class", "added", "counted_as", "who", "when", "crop"]].reset_index(drop=True)


def _with_added_cells(snapshot: Snapshot, cells: pd.DataFrame) -> pd.DataFrame:
    images = snapshot.with_results.drop_duplicates("image_id")[["image_id", "sample", "sample_id"]]
    extra = added(snapshot, "outlines").merge(added(snapshot, "types")).merge(images)
    return _appended(cells, extra.assign(counted=True, repeat=False, why_not_counted=""))


def apply(snapshot: Snapshot, cells: pd.DataFrame) -> pd.DataFrame:
    """The model's cells as people left them.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        With `cell_id`, `image_id`, `label`, `custom_label`, `counted`, `repeat` and `why_not_counted`.

    Returns
    -------
    DataFrame
        With the added cells, those columns corrected, and `model_label`, `group`, `own_class`, `remark`, `added`,
        `corrected_by` and `corrected_at`.
    """
    work = placement.of(snapshot)
    cells = _with_added_cells(snapshot, cells) if work.added else cells.reset_index(drop=True)

    def in_force(kind: str) -> pd.DataFrame:
        rows = work.newest(kind).dropna(subset="cell_id").set_index("cell_id")
        return rows[["value", "own_class", "who", "when"]].reindex(cells.cell_id).reset_index(drop=True)

    given, counted_as = in_force(actions.LABEL), in_force(actions.COUNT).value
    label = given.value.fillna(cells.label)
    predicted_class = cells.custom_label.where(cells.custom_label.isin(own_classes.read(snapshot.directory)))
    asked_for = (counted_as == actions.COUNTED) | cells.cell_id.isin(work.newest(actions.ADD).cell_id)
    duplicate, no_cell = counted_as == actions.DUPLICATE, label == NOT_A_CELL
    why = cells.why_not_counted.mask(asked_for, "").mask(duplicate, actions.DUPLICATE).mask(no_cell, NOT_A_CELL)
    return cells.assign(
        model_label=cells.label,
        label=label,
        group=label.map(_GROUP_OF).astype("str"),
        own_class=given.own_class.where(given.value.notna(), predicted_class.astype("str")),
        remark=in_force(actions.REMARK).value,
        added=cells.cell_id.isin([cell["cell_id"] for cell in work.added]),
        corrected_by=given.who,
        corrected_at=given.when,
        counted=(cells.counted | asked_for) & ~duplicate & ~no_cell,
        repeat=(cells.repeat & ~asked_for) | duplicate,
        why_not_counted=why,
    )
