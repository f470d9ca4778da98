"""A store's tables, read sample by sample or whole."""

import os
from collections.abc import Collection

import numpy as np
import pandas as pd

from smearflow.arrays import Labels
from smearflow.errors import InputError
from smearflow.images import regions
from smearflow.images.regions import Window
from smearflow.networks.shipped import EMBEDDING_SIZE
from smearflow.storage import cells, loose_files, reviewed_cells, reviewed_red_cells, schemas, stitching
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.derived import Tables
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.storage.index import Index
from smearflow.storage.reviewing import Reviewing
from smearflow.storage.snapshot import Snapshot, revisions


class Store(Reviewing):
    """A store's tables. Each call reads the store as it is at that moment.

    Methods that take `sample`, a name or a `sample_id`, read only that sample, however large the store is.
    """

    def __init__(self, directory: StoreDirectory) -> None:
        self.directory = directory
        self._catalogue: Catalogue | None = None
        self._snapshot: Snapshot | None = None

    def __repr__(self) -> str:
        return f"Store({self.directory.location!r})"

    def _read_catalogue(self) -> Catalogue:
        last = self._catalogue
        if (
            last is None
            or last.reading.version != Index(self.directory).version()
            or not last.loose.equals(loose_files.read(self.directory))
        ):
            last = self._catalogue = Catalogue.read(self.directory)
        return last

    def _chosen(self, sample: str | None) -> tuple[Catalogue, list[str] | None]:
        catalogue = self._read_catalogue()
        return catalogue, None if sample is None else [catalogue.find(sample)]

    def _take(self, catalogue: Catalogue, sample_ids: Collection[str] | None) -> Snapshot:
        last, now = self._snapshot, revisions(self.directory, catalogue.of(sample_ids))
        if last is None or last.catalogue is not catalogue or not last.revisions.equals(now):
            last = self._snapshot = None  # frees the old rows before the new are read
            last = self._snapshot = Snapshot.take(self.directory, catalogue, sample_ids)
        return last

    def catalogue(self) -> pd.DataFrame:
        """By `sample_id`: each sample's name, as `sample`, and its `warnings`. No image's row is read."""
        return self._read_catalogue().samples[["sample", "warnings"]]

    def revisions(self, sample_ids: Collection[str] | None = None) -> pd.Series:
        """By `sample_id`, for some samples or all: a number that changes whenever anything about the sample does."""
        return revisions(self.directory, self._read_catalogue().of(sample_ids))

    def sheet_columns(self) -> list[str]:
        """The names of the columns that sample sheets have given."""
        return list(dict.fromkeys(name for said in self._read_catalogue().attributes.values() for name in said))

    def snapshot(self, sample: str | None = None) -> Snapshot:
        """One consistent reading of a sample, or of all."""
        return self._take(*self._chosen(sample))

    def snapshot_of(self, sample_ids: Collection[str]) -> Snapshot:
        """One consistent reading of some samples."""
        return self._take(self._read_catalogue(), sample_ids)

    def images(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each file, with its `status` and what made its results.

        A file that no sample could be found for is `refused`, and its `sample` is null.
        """
        snapshot = self.snapshot(sample)
        table, loose = snapshot.images(), snapshot.catalogue.loose
        if sample is not None or loose.empty:
            return table
        loose = loose.assign(status=schemas.REFUSED, problem="", also_in="").reindex(columns=table.columns)
        return pd.concat([table, loose.astype(table.dtypes)], ignore_index=True)

    def cells(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each white cell. `label` has people's corrections; `model_label` is the model's own answer."""
        table: pd.DataFrame = (
            Tables.of(self.directory, *self._chosen(sample)).cells.drop_columns("revision").to_pandas()
        )
        return table

    def samples(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each sample: the differential with its intervals, the screen, the red cells and the warnings."""
        return Tables.of(self.directory, *self._chosen(sample)).samples.drop(columns="revision")

    def samples_of(self, sample_ids: Collection[str]) -> pd.DataFrame:
        """The rows of `samples` for some `sample_id`."""
        return Tables.of(self.directory, self._read_catalogue(), sample_ids).samples.drop(columns="revision")

    def per_cell(self, table: str, sample: str | None = None, columns: list[str] | None = None) -> pd.DataFrame:
        """A batch table's rows, in the order of `cells`."""
        snapshot = self.snapshot(sample)
        found = cells.table_with_ids(snapshot, table, columns and ["cell", *columns]).drop(columns=["cell", "image_id"])
        order = pd.Index(Tables.of_snapshot(snapshot).cells["cell_id"].to_pandas(), name="cell_id")
        return found.set_index("cell_id").reindex(order).copy().reset_index()

    def features(self, sample: str | None = None) -> pd.DataFrame:
        """`cell_id`, then a column for each feature."""
        return self.per_cell("features", sample)

    def embeddings(self, sample: str | None = None) -> pd.DataFrame:
        """`cell_id`, then the classifier's embedding."""
        found = self.per_cell("embeddings", sample, ["embedding"])
        values = np.array(found.embedding.tolist(), np.float32).reshape(-1, EMBEDDING_SIZE)
        return pd.concat([found.cell_id, pd.DataFrame(values).add_prefix("embedding_")], axis=1)

    def _red_cells_or_platelets(self, table: str, sample: str | None) -> pd.DataFrame:
        snapshot = self.snapshot(sample)
        columns = [name for name in schemas.TABLES[table][1].names if name not in (*schemas.SOURCE, "radii")]
        found = reviewed_red_cells.apply(snapshot, table, cells.table_with_ids(snapshot, table, columns))
        images = snapshot.with_results.drop_duplicates("image_id").set_index("image_id")
        found.insert(0, "sample", found.image_id.map(images["sample"]).astype("str"))
        found = found.astype(dict.fromkeys(found.select_dtypes("float16"), np.float32))
        return found.assign(diameter=found.diameter_um / found.image_id.map(images.pixel_size_um).astype(np.float32))

    def red_cells(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each red cell, with its place in pixels, its shape and its size."""
        return self._red_cells_or_platelets("red_cells", sample)

    def platelets(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each platelet, with its place in pixels and its size."""
        return self._red_cells_or_platelets("platelets", sample)

    def masks(self, image_id: str, window: tuple[int, int, int, int] | None = None) -> tuple[Labels, Labels]:
        """An image's masks, in which a pixel holds its cell's number, or 0.

        Parameters
        ----------
        image_id : str
        window : (left, top, right, bottom), optional
            In pixels. A slide needs one.

        Returns
        -------
        cell_mask, nucleus_mask : (height, width) int arrays
        """
        snapshot = self.snapshot_of([image_id.partition("-")[0]])
        rows = snapshot.rows[(snapshot.rows.image_id == image_id) & (snapshot.rows.state == schemas.OK)]
        if not len(rows):
            raise InputError(f"The store has no analysed image {image_id!r}.")
        rows, numbers = rows[rows.path == rows.path.iloc[0]], None
        if rows.kind.iloc[0] != regions.IMAGE:
            numbers = self.cells(rows.sample_id.iloc[0]).query("image_id == @image_id").cell.to_numpy()
        cell_mask, nucleus_mask = stitching.stitch(
            self.directory, rows, None if window is None else Window(*window), numbers
        )
        reviewed_cells.draw_added(snapshot, image_id, cell_mask, nucleus_mask, *(window or (0, 0))[:2])
        return cell_mask, nucleus_mask


def open_store(location: str | os.PathLike[str]) -> Store:
    """Open the store in a local folder or at an s3:// URL. One of an earlier format is brought up to date."""
    return Store(open_directory(location))
