"""Choose the cells that a report shows, and fetch their pictures."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from smearflow.cell_types import LABELS, OTHER
from smearflow.differential import screen
from smearflow.report.rendering import svg_path
from smearflow.report.wording import counted, number, words
from smearflow.storage import batches, reviewed_cells
from smearflow.storage.cells import cell_ids
from smearflow.storage.snapshot import Snapshot

type Record = dict[Any, Any]

_PICTURE_COLUMNS = ["cell", "crop_x", "crop_y", "outline", "nucleus_outlines", "crop"]
_CAPTIONED = [
    *("cell_id", "label", "own_class", "confidence", "p_blast", "p_promyelocyte"),
    *("counted", "to_review", "unfamiliar", "corrected_by", "remark"),
]
_NOTABLE_PROMYELOCYTE = 0.1


class CellPicture(NamedTuple):
    """A cell's crop as JPEG, and its outlines as SVG paths in tenths of a µm from the crop's centre."""

    jpeg: bytes
    outline: str
    nucleus: str


class ShownCell(NamedTuple):
    """A cell in a gallery. `title` is empty where the gallery's own says it."""

    cell_id: str
    title: str
    caption: str
    to_review: bool


@dataclass(frozen=True)
class Gallery:
    """Some cells under a heading. `note` says how many there are, and how many are left out."""

    title: str
    note: str
    cells: list[ShownCell]
    label: str = ""


def records(table: pd.DataFrame) -> list[Record]:
    """A table's rows, several times faster than `to_dict("records")` gives those with text."""
    columns = [column.tolist() for _, column in table.items()]
    names = table.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _class_name(cell: Record) -> str:
    return cell["own_class"] or words(cell["label"])


def _shown(cell: Record, *, mixed: bool, anonymous: bool) -> ShownCell:
    """In a gallery of mixed types a cell has its type as its title, and its probability of being a blast."""
    if cell["corrected_by"]:
        parts = ["✓ reviewed" if anonymous else f"✓ {cell['corrected_by']}"]
    elif mixed:
        percent = number(100 * cell["p_blast"], 0)
        parts = [f"{percent}% likely" if cell["label"] == "blast" else f"blast {percent}%"]
        if cell["p_promyelocyte"] > _NOTABLE_PROMYELOCYTE:
            parts.append(f"promyelocyte {number(100 * cell['p_promyelocyte'], 0)}%")
    else:
        parts = [f"{number(100 * cell['confidence'], 0)}% sure"]
    if cell["unfamiliar"]:
        parts.append("unfamiliar")
    if not cell["counted"]:
        parts.append("not counted")
    if cell["remark"] and not anonymous:
        parts.append(cell["remark"])
    return ShownCell(cell["cell_id"], _class_name(cell) if mixed else "", ", ".join(parts), bool(cell["to_review"]))


def _left_out(total: int, most: int) -> str:
    return f"; {most:,} shown, {total - most:,} left out" if total > most else ""


def by_sample(cells: pd.DataFrame) -> dict[str, list[Record]]:
    """By `sample_id`, rows of `cells()` as the records that the galleries take. Missing text is empty."""
    # An uncounted cell is mostly a scrap at an image's edge, so it is shown only if it waits or was confirmed.
    shown = cells.counted | cells.to_review | cells.corrected_by.notna()
    table = cells[["sample_id", *_CAPTIONED]].assign(is_suspicious=screen.suspicious(cells) & shown)
    found = defaultdict(list)
    for cell in records(table.fillna({"corrected_by": "", "own_class": "", "remark": ""})):
        found[cell["sample_id"]].append(cell)
    return found


def suspicious(cells: list[Record], most: int, *, anonymous: bool) -> Gallery:
    """The cells that decide the verdict: first those to review, then the other blasts and promyelocytes.

    Parameters
    ----------
    cells : list of dict
        One sample's, from `by_sample`.
    most : int
        How many to show.
    anonymous : bool
        Whether to leave out reviewers' names and remarks.
    """
    chosen = [cell for cell in cells if cell["is_suspicious"]]
    chosen.sort(key=lambda cell: (cell["to_review"], cell["counted"], cell["p_blast"] + cell["p_promyelocyte"]))
    chosen.reverse()
    note = counted(len(chosen), "cell") if chosen else "none"
    if waiting := sum(cell["to_review"] for cell in chosen):
        note += f", {waiting:,} to review"
    shown = [_shown(cell, mixed=True, anonymous=anonymous) for cell in chosen[:most]]
    return Gallery("Suspicious cells", note + _left_out(len(chosen), most), shown)


def named(cells: list[Record], chosen_ids: list[str], *, anonymous: bool) -> list[ShownCell]:
    """The cells with the ids `chosen_ids`, in that order, among one sample's from `by_sample`."""
    by_id = {cell["cell_id"]: cell for cell in cells}
    return [_shown(by_id[key], mixed=True, anonymous=anonymous) for key in chosen_ids]


def by_type(cells: list[Record], most: int, *, anonymous: bool) -> list[Gallery]:
    """A gallery for each type and each of the laboratory's own classes, least certain cells first.

    Parameters
    ----------
    cells : list of dict
        One sample's, from `by_sample`.
    most : int
        How many of each to show. Cells with a reviewer's remark come before the others.
    anonymous : bool
        Whether to leave out reviewers' names and remarks.
    """
    classes = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: (not cell["remark"], cell["confidence"])):
        if cell["counted"]:
            classes[cell["label"], cell["own_class"]].append(cell)
    galleries = []
    for label, own_class in sorted(classes, key=lambda key: ((*LABELS, OTHER).index(key[0]), key[1])):
        members = classes[label, own_class]
        shown = [_shown(cell, mixed=False, anonymous=anonymous) for cell in members[:most]]
        note = counted(len(members), "cell") + _left_out(len(members), most)
        galleries.append(Gallery(own_class or words(label).capitalize(), note, shown, label))
    return galleries


def stored_cells(snapshot: Snapshot, wanted: Collection[str]) -> Iterator[Record]:
    """Some cells' stored outlines and crops, reading one batch at a time.

    Parameters
    ----------
    snapshot : Snapshot
    wanted : collection of str
        Cell ids.

    Yields
    ------
    dict
        `cell_id`, `pixel_size_um`, `crop` (a JPEG), `crop_x`, `crop_y`, `outline` and `nucleus_outlines`.
    """
    done, ids = snapshot.with_results, set(wanted)
    rows = done[done.image_id.isin({cell_id.rpartition("-")[0] for cell_id in wanted})]
    for chunk in batches.chunks(snapshot.directory, "outlines", rows, _PICTURE_COLUMNS):
        source = rows[["image_id", "pixel_size_um"]].iloc[chunk["row"].to_numpy()].reset_index(drop=True)
        found = chunk.to_pandas().assign(pixel_size_um=source.pixel_size_um)
        found["cell_id"] = cell_ids(source.image_id, found.cell)
        yield from (cell for cell in records(found) if cell["cell_id"] in ids)
    for cell in reviewed_cells.added(snapshot, "outlines").to_dict("records"):
        if cell["cell_id"] in ids:
            yield cell | {"pixel_size_um": rows.pixel_size_um[rows.image_id == cell["image_id"]].iloc[0]}


def pictures(snapshot: Snapshot, wanted: Collection[str]) -> dict[str, CellPicture]:
    """By `cell_id`, the pictures of the cells of `snapshot` whose ids are in `wanted`."""
    found = {}
    for cell in stored_cells(snapshot, wanted):
        place = cell["crop_x"], cell["crop_y"], cell["pixel_size_um"]
        outlines = svg_path([cell["outline"]], *place), svg_path(cell["nucleus_outlines"], *place)
        found[cell["cell_id"]] = CellPicture(cell["crop"], *outlines)
    return found
