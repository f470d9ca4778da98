"""Find the white cell that each row of people's work speaks of, in the segmentation that the store holds now."""

import json
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smearflow.images.regions import region_of
from smearflow.storage import actions, batches, polygons
from smearflow.storage.snapshot import Snapshot

_BEFORE_ADDED = 9000  # added cells are numbered above a segmenter's, and below those of a slide's first region
_ON_WHITE_CELLS = (actions.LABEL, actions.COUNT, actions.REMARK, actions.ADD)
_NEAREST = 4
_PLACED: dict[int, Placement] = {}


@dataclass(frozen=True)
class Placement:
    """People's work on a snapshot's white cells.

    `rows` are those of `actions.read`, with `image_id` and `cell_id`, which is null for a point outside every cell.
    `added` has the cells that only a person found: `sample_id`, `image_id`, `cell_id`, `cell`, `crop` and `tables`,
    which holds each one's row of every batch table.
    """

    rows: pd.DataFrame
    added: list[dict[str, Any]]

    def newest(self, kind: str) -> pd.DataFrame:
        """The row of one kind that is in force for each cell, or for each point outside any."""
        rows = self.rows[(self.rows.kind == kind) & ~self.rows.undone]
        point = rows.image_id + "," + rows.x.astype("str") + "," + rows.y.astype("str")
        rows = rows[~rows.cell_id.fillna(point).duplicated(keep="last")]
        return rows[rows.value.notna()]


class _Outlines:
    """The segmenter's cells in some images."""

    def __init__(self, snapshot: Snapshot, image_ids: pd.Series) -> None:
        rows = snapshot.with_results[snapshot.with_results.image_id.isin(image_ids)]
        found = batches.gather(snapshot.directory, "outlines", rows, ["cell", "x", "y", "outline"]).to_pandas()
        self.of_image = found.groupby(rows.image_id.to_numpy(object)[found.row]).indices
        self.points = (found.x + 1j * found.y).to_numpy()
        self.numbers, self.outlines = found.cell.to_numpy(), found.outline.to_numpy()

    def highest_number(self, image_id: str) -> int:
        """Of an ordinary image. Users' own masks may have any numbers."""
        numbers = self.numbers[self.of_image.get(image_id, [])]
        return max((int(number) for number in numbers if not region_of(number)), default=0)

    def number_at(self, image_id: str, x: float, y: float) -> int | None:
        """Of a cell that two regions of a slide both have, the first is the one that counts."""
        members = np.asarray(self.of_image.get(image_id, []), int)
        nearest = members[np.argsort(np.abs(self.points[members] - complex(x, y)).round(), kind="stable")[:_NEAREST]]
        return next((int(self.numbers[at]) for at in sorted(nearest) if polygons.holds(self.outlines[at], x, y)), None)


def _added_at(added: list[dict[str, Any]], image_id: str, x: float, y: float) -> int | None:
    for cell in added:
        if cell["image_id"] == image_id and polygons.holds(cell["tables"]["outlines"]["outline"], x, y):
            return int(cell["cell"])
    return None


def _added_cells(rows: pd.DataFrame, outlines: _Outlines) -> list[dict[str, Any]]:
    """Once the segmenter finds an added cell itself, its own outline takes over."""
    adds = rows[rows.kind == actions.ADD]
    first = [max(_BEFORE_ADDED, outlines.highest_number(image_id)) + 1 for image_id in adds.image_id]
    adds = adds.assign(cell=adds.groupby("image_id").cumcount() + first)  # undone ones keep their number
    added: list[dict[str, Any]] = []
    row: Mapping[Any, Any]
    for row in adds[~adds.undone].to_dict("records"):
        point = row["image_id"], row["x"], row["y"]
        if outlines.number_at(*point) is None and _added_at(added, *point) is None:
            added.append(
                {name: row[name] for name in ("sample_id", "image_id", "cell", "crop")}
                | {"cell_id": f"{row['image_id']}-{row['cell']}", "tables": json.loads(row["details"])}
            )
    return added


def on_images(snapshot: Snapshot, kinds: tuple[str, ...]) -> pd.DataFrame:
    """The snapshot's work of some kinds, with `image_id`. Work on images that left the sample is left out."""
    rows = snapshot.work[snapshot.work.kind.isin(kinds)]
    if not len(rows):
        return rows.assign(image_id=rows.sample_id)
    images = snapshot.with_results[["sample_id", "content_hash", "image_id"]].drop_duplicates()
    return rows.merge(images, on=["sample_id", "content_hash"])


def _place(snapshot: Snapshot) -> Placement:
    rows = on_images(snapshot, _ON_WHITE_CELLS)
    if not len(rows):
        return Placement(rows.assign(cell_id=rows.image_id), [])
    outlines = _Outlines(snapshot, rows.image_id)
    added = _added_cells(rows, outlines)
    points = list(zip(rows.image_id.tolist(), rows.x.tolist(), rows.y.tolist(), strict=True))
    numbers = {point: outlines.number_at(*point) or _added_at(added, *point) for point in set(points)}
    cell_ids = [f"{point[0]}-{numbers[point]}" if numbers[point] else None for point in points]
    return Placement(rows.assign(cell_id=pd.array(cell_ids, "str")), added)


def of(snapshot: Snapshot) -> Placement:
    """Place a snapshot's work. The result is kept for as long as the snapshot lives."""
    if id(snapshot) not in _PLACED:
        _PLACED[id(snapshot)] = _place(snapshot)
        weakref.finalize(snapshot, _PLACED.pop, id(snapshot))
    return _PLACED[id(snapshot)]
