"""One sample as it is at one revision. Each part is read when a page first asks for it."""

import hashlib
import threading
from functools import cached_property
from typing import Any

import pandas as pd

from smearflow.errors import InputError
from smearflow.storage import batches, placement, reviewed_red_cells, schemas
from smearflow.storage.cells import table_with_ids
from smearflow.storage.derived import Tables
from smearflow.storage.reviewing import white_cells
from smearflow.storage.snapshot import Snapshot

type Row = dict[Any, Any]


def small_cell_ids(found: pd.DataFrame) -> pd.Series:
    """Red cells and platelets have no number, so the page knows them by their image and place."""
    return (
        found.image_id
        + "@"
        + found.x.round().astype(int).astype("str")
        + "_"
        + found.y.round().astype(int).astype("str")
    )


class OpenSample:
    """`earlier` is the same sample at another revision, whose outlines and crops are kept if they still hold."""

    def __init__(self, snapshot: Snapshot, earlier: OpenSample | None = None) -> None:
        self.snapshot = snapshot
        self.sample_id = str(snapshot.revisions.index[0])
        self.token = str(snapshot.revisions.iloc[0])
        done = snapshot.with_results
        segmentation = "".join([*done.image_id.tolist(), *done.outline_batch.tolist()])
        self.edition = hashlib.sha256(segmentation.encode()).hexdigest()[:16]
        self._added = [cell["cell_id"] for cell in placement.of(snapshot).added]
        self._shapes: dict[str, Row] | None = None
        self._reading_shapes = threading.Lock()  # a page asks for many crops at once
        if earlier and (earlier.edition, earlier._added) == (self.edition, self._added):
            self._shapes, self.crop_centres = earlier._shapes, earlier.crop_centres

    @cached_property
    def crop_centres(self) -> pd.DataFrame:
        """By `cell_id`: `crop_x` and `crop_y`, for which a page need not wait until the crops are read."""
        return table_with_ids(self.snapshot, "outlines", ["cell", "crop_x", "crop_y"]).set_index("cell_id")

    @property
    def shapes(self) -> dict[str, Row]:
        """By `cell_id`: each white cell's place, outline and crop."""
        with self._reading_shapes:
            if self._shapes is None:
                found = white_cells(self.snapshot)
                rows = zip(*(found[name].tolist() for name in found), strict=True)
                names = found.columns.tolist()
                self._shapes = {
                    key: dict(zip(names, row, strict=True)) for key, row in zip(found.index.tolist(), rows, strict=True)
                }
            return self._shapes

    @cached_property
    def _tables(self) -> Tables:
        return Tables.of_snapshot(self.snapshot)

    @cached_property
    def cells(self) -> pd.DataFrame:
        """As `Store.cells` gives them."""
        table: pd.DataFrame = self._tables.cells.to_pandas()
        return table

    @cached_property
    def row(self) -> pd.DataFrame:
        """The sample's one row of `Store.samples`."""
        return self._tables.samples.drop(columns="revision")

    @cached_property
    def images(self) -> pd.DataFrame:
        """The index row of each analysed image or slide, by `image_id`."""
        rows = self.snapshot.rows
        files = rows[(rows.region == 0) & (rows.status == schemas.OK) & rows.width.notna()]
        return files.drop_duplicates("image_id").set_index("image_id", drop=False).rename_axis(None)

    def image(self, image_id: str) -> Row:
        """One of `images`."""
        if image_id not in self.images.index:
            raise InputError("The sample no longer has that image.")
        return dict(self.images.loc[image_id].to_dict())

    def overview(self, image_id: str) -> bytes:
        """The small JPEG of a whole slide that the store keeps."""
        rows = self.images[self.images.image_id == image_id]
        found = batches.gather(self.snapshot.directory, "pictures", rows).to_pandas().query("subject == 'overview'")
        if found.empty:
            raise InputError("The store has no overview of that image.")
        return bytes(found.jpeg.iloc[0])

    def shape(self, cell_id: str) -> Row:
        """One of `shapes`."""
        if cell_id not in self.shapes:
            raise InputError("The sample no longer has that cell.")
        return self.shapes[cell_id]

    def small_cells(self, table: str, image_ids: pd.Series | list[str] | None = None) -> pd.DataFrame:
        """The model's `red_cells` or `platelets`, of some images or all, with `id`."""
        rows = self.snapshot.with_results
        rows = rows if image_ids is None else rows[rows.image_id.isin(image_ids)]
        found = reviewed_red_cells.stored(self.snapshot, table, rows).astype({"image_id": "str"})
        return found.assign(id=small_cell_ids(found))

    @cached_property
    def work(self) -> pd.DataFrame:
        """People's work, oldest first, with `item`: the page's id of the cell that a row speaks of, if any."""
        key = ["action_id", "kind", "content_hash", "x", "y"]
        placed = [placement.of(self.snapshot).rows.rename(columns={"cell_id": "item"})]
        for table, kind in reviewed_red_cells.KIND_OF.items():
            if (self.snapshot.work.kind == kind).any():
                found = self.small_cells(table, placement.on_images(self.snapshot, (kind,)).image_id)
                rows = reviewed_red_cells.placed(self.snapshot, table, found)
                placed.append(rows.assign(item=found.id.array[rows.position.to_numpy()]))
        work = self.snapshot.work.merge(pd.concat(placed)[[*key, "item"]], how="left", on=key)
        return work.assign(value=work.own_class.fillna(work.value))
