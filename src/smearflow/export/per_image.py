"""What the formats with a file for each image share."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from smearflow.cell_types import COLOURS
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.report import galleries
from smearflow.storage import schemas
from smearflow.storage.actions import NOT_A_CELL
from smearflow.storage.cells import table_with_ids
from smearflow.storage.snapshot import Snapshot


@dataclass(frozen=True)
class ImageJob:
    """One image to write: where to, its rows of the index (itself, then any regions), and its cells with outlines."""

    path: Path
    snapshot: Snapshot
    rows: pd.DataFrame
    cells: list[dict[Any, Any]]

    @cached_property
    def image(self) -> dict[Any, Any]:
        """The image's own row."""
        return dict(self.rows.iloc[0].to_dict())

    def failure(self, cause: object) -> str:
        """The line that says why the image was not written. It goes to the user, and not into the export."""
        return f"{self.image['path']}: {cause}"


def class_of(cell: dict[Any, Any]) -> tuple[str, list[int]]:
    """A cell's class, which is the laboratory's own if it has one, and its colour as red, green and blue.

    Examples
    --------
    >>> class_of({"label": "blast", "own_class": None})
    ('blast', [215, 25, 28])
    """
    name = cell["label"] if pd.isna(cell["own_class"]) else cell["own_class"]
    return name, list(bytes.fromhex(COLOURS.get(cell["label"], "#000000")[1:]))


def _by_image(table: pd.DataFrame) -> dict[str, list[dict[Any, Any]]]:
    found: dict[str, list[dict[Any, Any]]] = {}
    for record in galleries.records(table):
        found.setdefault(record["image_id"], []).append(record)
    return found


def jobs(selection: Selection, folder: ExportFolder, suffix: str) -> Iterator[ImageJob]:
    """Give each analysed image the path `sample/image.suffix`. At the end, delete an earlier export's other images.

    Parameters
    ----------
    selection : Selection
    folder : ExportFolder
    suffix : str
        The ending of the files, with its dot.
    """
    for snapshot, _, cells in selection.portions():
        outlines = table_with_ids(snapshot, "outlines", ["cell", "outline", "nucleus_outlines"])
        kept = cells[cells.label != NOT_A_CELL].merge(outlines.drop(columns=["cell", "image_id"]), on="cell_id")
        cells_of = _by_image(kept.assign(cell_id=kept.cell_id.map(selection.cell_id_of)))
        done = snapshot.rows[snapshot.rows.status == schemas.OK].sort_values("region", kind="stable")
        rows_of = done.groupby("image_id").indices
        for sample_id, images in done[done.region == 0].groupby("sample_id", sort=False):
            owner = selection.id_of(str(sample_id))
            subfolder = folder.stem_for(selection.name_of(str(sample_id)), owner)
            paths = folder.claim([f"{subfolder}/{stem}{suffix}" for stem in selection.image_stems(images)], owner)
            for path, image_id in zip(paths, images.image_id, strict=True):
                yield ImageJob(path, snapshot, done.iloc[rows_of[image_id]], cells_of.get(image_id, []))
    folder.remove_earlier(suffix, selection.owners())
