"""What the formats with a file for each image share."""

from collections.abc import Iterator
from dataclasses import dataclass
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
    """One image to write: where to, its row of the index, and its cells with their outlines."""

    path: Path
    snapshot: Snapshot
    image: dict[Any, Any]
    cells: list[dict[Any, Any]]

    def index_rows(self) -> pd.DataFrame:
        """The image's own row, then those of its regions if it has any."""
        rows = self.snapshot.rows
        own = rows[(rows.image_id == self.image["image_id"]) & (rows.status == schemas.OK)]
        return own.sort_values("region", kind="stable")

    def failure(self, cause: object) -> str:
        """The line that says why the image was not written. It goes to the user, and not into the export."""
        return f"{self.image['path']}: {cause}"


def class_of(cell: dict[Any, Any]) -> tuple[str, list[int]]:
    """A cell's class, which is the laboratory's own if it has one, and its colour as red, green and blue.

    Parameters
    ----------
    cell : dict
        With `label`, and `own_class`, which may be null.

    Returns
    -------
    name : str
    colour : list of int
        From 0 to 255: that of the `label`, or black if it has none.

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

    Yields
    ------
    ImageJob
        With the image's cells, less those marked `not_a_cell`.
    """
    for snapshot, _, cells in selection.portions():
        outlines = table_with_ids(snapshot, "outlines", ["cell", "outline", "nucleus_outlines"])
        kept = cells[cells.label != NOT_A_CELL].merge(outlines.drop(columns=["cell", "image_id"]), on="cell_id")
        cells_of = _by_image(kept.assign(cell_id=kept.cell_id.map(selection.cell_id_of)))
        files = snapshot.rows[(snapshot.rows.status == schemas.OK) & (snapshot.rows.region == 0)]
        for sample_id, images in files.groupby("sample_id", sort=False):
            owner = selection.id_of(str(sample_id))
            subfolder = folder.stem_for(selection.name_of(str(sample_id)), owner)
            paths = folder.claim([f"{subfolder}/{stem}{suffix}" for stem in selection.image_stems(images)], owner)
            for path, image in zip(paths, galleries.records(images), strict=True):
                yield ImageJob(path, snapshot, image, cells_of.get(image["image_id"], []))
    folder.remove_earlier(suffix, selection.owners())
