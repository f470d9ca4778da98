"""Choose the cells that a report shows, and fetch their pictures."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from smearflow.cell_types import LABELS, OTHER
from smearflow.differential import screen
from smearflow.report.rendering import svg_path
from smearflow.report.wording import as_written, counted, number, words
from smearflow.storage import batches, reviewed_cells
from smearflow.storage.cells import cell_ids
from smearflow.storage.snapshot import Snapshot

type Record = dict[Any, Any]

_PICTURE_COLUMNS = ["cell", "crop_x", "crop_y", "outline", "nucleus_outlines", "crop"]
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


def _class_name(cell: Record) -> str:
    return as_written(cell["own_class"]) or words(cell["label"])


def _shown(cell: Record, *, mixed: bool, anonymous: bool) -> ShownCell:
    """In a gallery of mixed types a cell has its type as its title, and its probability of being a blast."""
    if pd.notna(cell["corrected_by"]):
        parts = ["✓ reviewed" if anonymous else f"✓ {cell['corrected_by']}"]
    elif mixed:
        parts = [f"blast {number(100 * cell['p_blast'], 0)}%"]
        if cell["p_promyelocyte"] > _NOTABLE_PROMYELOCYTE:
            parts.append(f"promyelocyte {number(100 * cell['p_promyelocyte'], 0)}%")
    else:
        parts = [f"{number(100 * cell['confidence'], 0)}% sure"]
    if cell["unfamiliar"]:
        parts.append("unfamiliar")
    if not cell["counted"]:
        parts.append("not counted")
    if as_written(cell["remark"]) and not anonymous:
        parts.append(cell["remark"])
    return ShownCell(cell["cell_id"], _class_name(cell) if mixed else "", ", ".join(parts), bool(cell["to_review"]))


def _left_out(total: int, most: int) -> str:
    return f"; {most:,} shown, {total - most:,} left out" if total > most else ""


def suspicious(cells: pd.DataFrame, most: int, *, anonymous: bool) -> Gallery:
    """The cells that decide the verdict: first those to review, then the other blasts and promyelocytes.

    Parameters
    ----------
    cells : DataFrame
        One sample's rows of `cells()`.
    most : int
        How many to show.
    anonymous : bool
        Whether to leave out reviewers' names and remarks.
    """
    # An uncounted cell is mostly a scrap at an image's edge, so it is shown only if it waits or was confirmed.
    chosen = cells[screen.suspicious(cells) & (cells.counted | cells.to_review | cells.corrected_by.notna())]
    chosen = chosen.assign(suspicion=chosen.p_blast + chosen.p_promyelocyte)
    chosen = chosen.sort_values(["to_review", "counted", "suspicion"], ascending=False)
    note = counted(len(chosen), "cell") if len(chosen) else "none"
    if waiting := int(chosen.to_review.sum()):
        note += f", {waiting:,} to review, which come first"
    shown = [_shown(cell, mixed=True, anonymous=anonymous) for cell in chosen.head(most).to_dict("records")]
    return Gallery("Suspicious cells", note + _left_out(len(chosen), most), shown)


def named(cells: pd.DataFrame, chosen_ids: list[str], *, anonymous: bool) -> list[ShownCell]:
    """The cells with the ids `chosen_ids`, in that order, from one sample's rows of `cells()`."""
    records = {cell["cell_id"]: cell for cell in cells[cells.cell_id.isin(chosen_ids)].to_dict("records")}
    return [_shown(records[key], mixed=True, anonymous=anonymous) for key in chosen_ids if key in records]


def by_type(cells: pd.DataFrame, most: int, *, anonymous: bool) -> list[Gallery]:
    """A gallery for each type and each of the laboratory's own classes, least certain cells first.

    Parameters
    ----------
    cells : DataFrame
        One sample's rows of `cells()`.
    most : int
        How many of each to show. Cells with a reviewer's remark come before the others.
    anonymous : bool
        Whether to leave out reviewers' names and remarks.
    """
    chosen = cells[cells.counted]
    chosen = chosen.assign(own_class=chosen.own_class.fillna(""), plain=chosen.remark.fillna("") == "")
    grouped = chosen.sort_values(["plain", "confidence"]).groupby(["label", "own_class"], sort=False)
    totals: dict[Any, int] = grouped.size().to_dict()
    shown: dict[Any, list[ShownCell]] = {key: [] for key in totals}
    for cell in grouped.head(most).to_dict("records"):
        shown[cell["label"], cell["own_class"]].append(_shown(cell, mixed=False, anonymous=anonymous))
    galleries = []
    for key in sorted(totals, key=lambda key: ((*LABELS, OTHER).index(key[0]), key[1])):
        label, own_class = key
        note = counted(totals[key], "cell") + _left_out(totals[key], most)
        galleries.append(Gallery(own_class or words(label).capitalize(), note, shown[key], label))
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
    done, ids = snapshot.with_results, pd.Index(list(wanted), dtype="str")
    rows = done[done.image_id.isin({cell_id.rpartition("-")[0] for cell_id in wanted})]
    for chunk in batches.chunks(snapshot.directory, "outlines", rows, _PICTURE_COLUMNS):
        source = rows[["image_id", "pixel_size_um"]].iloc[chunk["row"].to_numpy()].reset_index(drop=True)
        found = chunk.to_pandas().assign(pixel_size_um=source.pixel_size_um)
        found["cell_id"] = cell_ids(source.image_id, found.cell)
        yield from found[found.cell_id.isin(ids)].to_dict("records")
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
