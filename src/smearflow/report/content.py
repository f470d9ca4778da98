"""Gather what the pages of some samples show, reading each batch once."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from smearflow.cell_types import LABELS
from smearflow.differential import counting, screen
from smearflow.images import regions
from smearflow.report.rendering import svg_path
from smearflow.storage import batches, schemas
from smearflow.storage.cells import cell_ids
from smearflow.storage.snapshot import Snapshot

Record = dict[Any, Any]
SUSPICIOUS = "suspicious"
_MOST_SUSPICIOUS, _MOST_PER_TYPE, _MOST_SMALL, _MOST_FILES, _MOST_DOTS = 96, 24, 16, 100, 5000
_MOST_PICTURE_BYTES = 2_800_000  # a third more as text, which leaves a page under 5 MB
_CAPTIONED = ["label", "confidence", "p_blast", "p_promyelocyte", "counted", "unfamiliar", "corrected_by"]


@dataclass
class Gallery:
    total: int = 0
    cells: list[Record] = field(default_factory=list)


@dataclass
class Content:
    galleries: dict[str, Gallery] = field(default_factory=lambda: {name: Gallery() for name in (SUSPICIOUS, *LABELS)})
    small_pictures: dict[str, list[bytes]] = field(default_factory=lambda: defaultdict(list))
    slides: list[Record] = field(default_factory=list)
    refused: list[Record] = field(default_factory=list)
    unfit: list[Record] = field(default_factory=list)
    made_by: list[Record] = field(default_factory=list)
    has_fields: bool = False


def _records(table: pd.DataFrame) -> Iterable[Record]:
    return (
        dict(zip(table.columns, row, strict=True))
        for row in zip(*(table[name].tolist() for name in table), strict=True)
    )


def _add_galleries(contents: dict[str, Content], snapshot: Snapshot, cells: pd.DataFrame) -> None:
    # Of the cells that are not counted, mostly scraps at an image's edge, only the clear blasts are shown.
    suspicious = screen.suspicious(cells) & (
        cells.counted | ((cells.p_blast > 0.5) & ~cells.unfamiliar & ~cells.repeat)
    )
    first = cells[suspicious].assign(
        gallery=SUSPICIOUS, rank=-(cells.p_blast + cells.p_promyelocyte + 2 * cells.counted)
    )
    listed = pd.concat([first, cells[cells.counted].assign(gallery=cells.label, rank=cells.confidence)]).sort_values(
        "rank", kind="stable"
    )
    grouped = listed.groupby(["sample_id", "gallery"])
    for (sample_id, name), total in grouped.size().to_dict().items():
        contents[sample_id].galleries[name].total = total
    shown = listed[
        grouped.cumcount().to_numpy() < np.where(listed.gallery == SUSPICIOUS, _MOST_SUSPICIOUS, _MOST_PER_TYPE)
    ]
    rows = snapshot.with_results[snapshot.with_results.image_id.isin(shown.image_id)]
    wanted, pictures = set(shown.cell_id), {}
    for chunk in batches.chunks(
        snapshot.directory, "outlines", rows, ["cell", "crop_x", "crop_y", "outline", "nucleus_outlines", "crop"]
    ):
        source = rows.iloc[chunk["row"].to_numpy()].reset_index(drop=True)
        found = chunk.to_pandas().assign(size_um=source.pixel_size_um)
        found["cell_id"] = cell_ids(source.image_id, found.cell)
        for cell in _records(found[[cell_id in wanted for cell_id in found.cell_id]] if len(found) else found):
            place = cell["crop_x"], cell["crop_y"], cell["size_um"]
            outlines = {
                "outline": svg_path([cell["outline"]], *place),
                "nucleus": svg_path(cell["nucleus_outlines"], *place),
            }
            pictures[cell["cell_id"]] = outlines | {"crop": cell["crop"]}
    spent: dict[str, int] = defaultdict(int)
    for cell in _records(shown[["sample_id", "gallery", "cell_id", *_CAPTIONED]]):
        spent[cell["sample_id"]] += len(pictures[cell["cell_id"]]["crop"])
        if spent[cell["sample_id"]] < _MOST_PICTURE_BYTES:
            contents[cell["sample_id"]].galleries[cell["gallery"]].cells.append(cell | pictures[cell["cell_id"]])


def _add_pictures(contents: dict[str, Content], snapshot: Snapshot, cells: pd.DataFrame) -> None:
    rows = snapshot.with_results
    sample_ids = rows.sample_id.to_numpy(object)
    for chunk in batches.chunks(snapshot.directory, "pictures", rows):
        for row, subject, jpeg in zip(*(chunk[name].to_pylist() for name in ("row", "subject", "jpeg")), strict=True):
            content = contents[sample_ids[row]]
            if subject != "overview":
                if len(content.small_pictures[subject]) < _MOST_SMALL:
                    content.small_pictures[subject].append(jpeg)
            elif len(content.slides) < 2:
                slide = rows.iloc[row]
                read = rows[(rows.image_id == slide.image_id) & (rows.region > 0)]
                dots = cells[(cells.image_id == slide.image_id) & cells.counted].sort_values("p_blast").tail(_MOST_DOTS)
                outline = "".join(
                    f"M{r['left']} {r['top']}H{r['right']}V{r['bottom']}H{r['left']}Z"
                    for r in _records(read[list(schemas.WINDOW)].head(_MOST_DOTS))
                )
                content.slides.append(
                    {
                        "jpeg": jpeg,
                        "width": slide.width,
                        "height": slide.height,
                        "regions": outline,
                        "n_regions": len(read),
                    }
                    | {
                        "dots": list(_records(dots[["x", "y", "label"]])),
                        "width_mm": slide.width * slide.pixel_size_um / 1000,
                    }
                )


def gather(snapshot: Snapshot, cells: pd.DataFrame, *, galleries: bool = True) -> dict[str, Content]:
    """By `sample_id`."""
    rows, done = snapshot.rows, snapshot.with_results
    contents = {sample_id: Content() for sample_id in rows.sample_id.unique()}
    lists = {
        "refused": rows.loc[rows.status == schemas.REFUSED, ["sample_id", "path", "reason"]],
        "unfit": done.loc[(done.problem != "") & (done.region == 0), ["sample_id", "path", "problem"]],
        "made_by": done.loc[done.type_batch.notna(), ["sample_id", *schemas.MADE_BY]].drop_duplicates(),
    }
    for name, table in lists.items():
        for record in _records(table.groupby("sample_id").head(_MOST_FILES)):
            getattr(contents[record["sample_id"]], name).append(record)
    by_hand = ((done.layout == counting.FIELD) & (done.kind != regions.SLIDE)).groupby(done.sample_id).mean()
    for sample_id in by_hand.index[by_hand > 0.25]:
        contents[sample_id].has_fields = True
    _add_pictures(contents, snapshot, cells)
    if galleries:
        _add_galleries(contents, snapshot, cells)
    return contents
