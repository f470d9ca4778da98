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

    The examples of its methods use the `store` that is opened here. It holds the sample `p7`, of two white cells.

    Examples
    --------
    >>> import smearflow
    >>> store = smearflow.open_store("results")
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
        """List the samples, without reading any image's row.

        Returns
        -------
        DataFrame
            By `sample_id`: the name, as `sample`, and the `warnings`, a sentence a line.

        Examples
        --------
        >>> store.catalogue()["sample"].tolist()
        ['p7']
        """
        return self._read_catalogue().samples[["sample", "warnings"]]

    def revisions(self, sample_ids: Collection[str] | None = None) -> pd.Series:
        """A number for each sample that changes whenever anything about the sample does.

        Parameters
        ----------
        sample_ids : collection of str, optional
            Values of `sample_id`, not names. Default: all.

        Returns
        -------
        Series of int
            By `sample_id`. Compare two only for equality.

        Examples
        --------
        >>> before = store.revisions()
        >>> _ = store.comment("p7", "A thick smear.")
        >>> (store.revisions() != before).tolist()
        [True]
        """
        return revisions(self.directory, self._read_catalogue().of(sample_ids))

    def sheet_columns(self) -> list[str]:
        """The names of the columns that sample sheets have given.

        Returns
        -------
        list of str
            Empty if no sample has a sheet.

        Examples
        --------
        >>> store.sheet_columns()
        []
        """
        return list(dict.fromkeys(name for said in self._read_catalogue().attributes.values() for name in said))

    def snapshot(self, sample: str | None = None) -> Snapshot:
        """One consistent reading of a sample, or of all.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        Snapshot
            Its `rows` list the images and regions as they were at the call, whatever a run commits later.

        Examples
        --------
        >>> len(store.snapshot("p7").rows)
        2
        """
        return self._take(*self._chosen(sample))

    def snapshot_of(self, sample_ids: Collection[str]) -> Snapshot:
        """One consistent reading of some samples.

        Parameters
        ----------
        sample_ids : collection of str
            Values of `sample_id`, not names.

        Returns
        -------
        Snapshot
            As from `snapshot`.

        Examples
        --------
        >>> len(store.snapshot_of(store.catalogue().index).rows)
        2
        """
        return self._take(self._read_catalogue(), sample_ids)

    def images(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each file, with its `status` and what made its results.

        A file that no sample could be found for is `refused`, and its `sample` is null.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            `image_id`, `path`, `status`, the `reason` for a refusal, `width` and `height` in pixels, `pixel_size_um`,
            `n_cells`, and the segmenter, features and model with their versions.

        Examples
        --------
        >>> store.images("p7")[["status", "width", "pixel_size_um"]].values.tolist()
        [['ok', 360, 0.1], ['ok', 720, 0.1]]
        """
        snapshot = self.snapshot(sample)
        table, loose = snapshot.images(), snapshot.catalogue.loose
        if sample is not None or loose.empty:
            return table
        loose = loose.assign(status=schemas.REFUSED, problem="", also_in="").reindex(columns=table.columns)
        return pd.concat([table, loose.astype(table.dtypes)], ignore_index=True)

    def cells(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each white cell. `label` has people's corrections; `model_label` is the model's own answer.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            With `cell_id`, `image_id`, `x` and `y` in pixels, `counted`, and `confidence` and `p_blast` from 0 to 1.

        Examples
        --------
        >>> cells = store.cells("p7")
        >>> len(cells), int(cells.counted.sum())
        (2, 2)
        """
        table: pd.DataFrame = (
            Tables.of(self.directory, *self._chosen(sample)).cells.drop_columns("revision").to_pandas()
        )
        return table

    def samples(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each sample: the differential with its intervals, the screen, the red cells and the warnings.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            Counts are named `n_*`. A percentage `*_pct` has its 95% interval in `*_low` and `*_high`.

        Examples
        --------
        >>> store.samples()[["sample", "n_counted", "screen"]].values.tolist()  # two cells are too few to clear it
        [['p7', 2, 'inconclusive']]
        """
        return Tables.of(self.directory, *self._chosen(sample)).samples.drop(columns="revision")

    def samples_of(self, sample_ids: Collection[str]) -> pd.DataFrame:
        """The rows of `samples` for some `sample_id`.

        Parameters
        ----------
        sample_ids : collection of str
            Values of `sample_id`, not names.

        Returns
        -------
        DataFrame
            With the columns of `samples`.

        Examples
        --------
        >>> store.samples_of(store.catalogue().index)["sample"].tolist()
        ['p7']
        """
        return Tables.of(self.directory, self._read_catalogue(), sample_ids).samples.drop(columns="revision")

    def per_cell(self, table: str, sample: str | None = None, columns: list[str] | None = None) -> pd.DataFrame:
        """A batch table's rows, in the order of `cells`.

        Parameters
        ----------
        table : {"outlines", "features", "types", "embeddings"}
            One of the stored tables that have a row for each white cell.
        sample : str, optional
            A name or `sample_id`. Default: all.
        columns : list of str, optional
            The columns to read. Default: all.

        Returns
        -------
        DataFrame
            `cell_id`, then those columns.

        Examples
        --------
        >>> store.per_cell("outlines", columns=["whole"]).whole.tolist()
        [True, True]
        """
        snapshot = self.snapshot(sample)
        found = cells.table_with_ids(snapshot, table, columns and ["cell", *columns]).drop(columns=["cell", "image_id"])
        order = pd.Index(Tables.of_snapshot(snapshot).cells["cell_id"].to_pandas(), name="cell_id")
        return found.set_index("cell_id").reindex(order).copy().reset_index()

    def features(self, sample: str | None = None) -> pd.DataFrame:
        """The white cells' measurements of size, shape, colour and texture.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            `cell_id`, then a column for each feature, in the order of `cells`. A size has its unit in its name.

        Examples
        --------
        >>> features = store.features("p7")
        >>> (features.nucleus_area_um2 < features.cell_area_um2).tolist()
        [True, True]
        """
        return self.per_cell("features", sample)

    def embeddings(self, sample: str | None = None) -> pd.DataFrame:
        """The built-in classifier's embedding of each white cell.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            `cell_id`, then `embedding_0`, `embedding_1` and so on, in the order of `cells`.

        Examples
        --------
        >>> store.embeddings("p7").columns[:3].tolist()
        ['cell_id', 'embedding_0', 'embedding_1']
        """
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
        """A row for each red cell, with its place in pixels, its shape and its size.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            With `image_id`, `x`, `y` and `diameter` in pixels, `diameter_um`, the shape as `label`, and whether the
            cell lies `free`: neither cut by the edge nor overlapped.

        Examples
        --------
        >>> red = store.red_cells("p7")
        >>> bool(7 < red.diameter_um[red.free].median() < 8)
        True
        """
        return self._red_cells_or_platelets("red_cells", sample)

    def platelets(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each platelet, with its place in pixels and its size.

        Parameters
        ----------
        sample : str, optional
            A name or `sample_id`. Default: all.

        Returns
        -------
        DataFrame
            With `image_id`, `x`, `y` and `diameter` in pixels, `diameter_um` and `in_clump`.

        Examples
        --------
        >>> bool(2 < store.platelets("p7").diameter_um.median() < 4)
        True
        """
        return self._red_cells_or_platelets("platelets", sample)

    def masks(self, image_id: str, window: tuple[int, int, int, int] | None = None) -> tuple[Labels, Labels]:
        """An image's masks, in which a pixel holds its cell's number, or 0.

        Parameters
        ----------
        image_id : str
            From `images` or `cells`.
        window : (left, top, right, bottom), optional
            In pixels. A slide needs one.

        Returns
        -------
        cell_mask, nucleus_mask : (height, width) int arrays

        Examples
        --------
        >>> cell_mask, nucleus_mask = store.masks(store.images().image_id[0])
        >>> cell_mask.shape, int(cell_mask[180, 180])
        ((360, 360), 1)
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
