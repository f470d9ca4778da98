"""`smearflow.open_store`: read a store, and correct its cells."""

import getpass
import os
from collections.abc import Mapping

import numpy as np
import pandas as pd

from smearflow.arrays import Labels
from smearflow.cell_types import LABELS
from smearflow.errors import InputError
from smearflow.images import regions
from smearflow.images.regions import Window
from smearflow.networks.shipped import EMBEDDING_SIZE
from smearflow.storage import cells, corrections, schemas, stitching
from smearflow.storage.derived import Derived
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.storage.index import Index
from smearflow.storage.snapshot import Snapshot


class Store:
    """Each call reads the store as it is at that moment. Those that take `sample` give that one sample's rows."""

    def __init__(self, directory: StoreDirectory) -> None:
        self.directory = directory
        self._last: tuple[tuple[int, int], Snapshot] | None = None

    def __repr__(self) -> str:
        return f"Store({self.directory.location!r})"

    def snapshot(self, sample: str | None = None) -> Snapshot:
        state = Index(self.directory).version(), len(self.directory.names("corrections"))
        if self._last is None or self._last[0][0] != state[0]:
            self._last = None  # frees the old rows before the new are read
            self._last = state, Snapshot.take(self.directory)
        elif self._last[0] != state:
            self._last = state, Snapshot(self.directory, self._last[1].rows, corrections.in_force(self.directory))
        whole = self._last[1]
        if sample is None:
            return whole
        ids = whole.rows.sample_id[(whole.rows["sample"] == sample) | (whole.rows.sample_id == sample)].unique()
        if not len(ids):
            raise InputError(f"The store has no sample {sample!r}.")
        return whole.of(list(ids))

    def images(self) -> pd.DataFrame:
        """A row for each file, with its `status` and what made its results."""
        return self.snapshot().images()

    def cells(self, sample: str | None = None) -> pd.DataFrame:
        """A row for each white cell. `label` has people's corrections; `model_label` is the model's own answer."""
        table: pd.DataFrame = Derived(self.snapshot(sample)).cells.drop_columns("revision").to_pandas()
        return table

    def samples(self) -> pd.DataFrame:
        """A row for each sample: the differential with its intervals, the screen and the red cells."""
        return Derived(self.snapshot(), with_cells=False).samples.drop(columns="revision")

    def per_cell(self, table: str, sample: str | None = None, columns: list[str] | None = None) -> pd.DataFrame:
        """A batch table's rows, in the order of `cells()`."""
        snapshot = self.snapshot(sample)
        found = cells.table_with_ids(snapshot, table, columns and ["cell", *columns]).drop(columns=["cell", "image_id"])
        order = pd.Index(found.cell_id).get_indexer(Derived(snapshot).cells["cell_id"].to_pandas())
        return found.iloc[order].reset_index(drop=True)

    def features(self, sample: str | None = None) -> pd.DataFrame:
        """`cell_id`, then a column for each feature."""
        return self.per_cell("features", sample)

    def embeddings(self, sample: str | None = None) -> pd.DataFrame:
        """`cell_id`, then the typing network's embedding."""
        found = self.per_cell("embeddings", sample, ["embedding"])
        values = np.array(found.embedding.tolist(), np.float32).reshape(-1, EMBEDDING_SIZE)
        return pd.concat([found.cell_id, pd.DataFrame(values).add_prefix("embedding_")], axis=1)

    def _small_things(self, table: str, sample: str | None) -> pd.DataFrame:
        snapshot = self.snapshot(sample)
        columns = [name for name in schemas.TABLES[table][1].names if name not in (*schemas.SOURCE, "radii")]
        found = cells.table_with_ids(snapshot, table, columns)
        images = snapshot.with_results.drop_duplicates("image_id").set_index("image_id")
        found.insert(0, "sample", found.image_id.map(images["sample"]).astype("str"))
        found = found.astype(dict.fromkeys(found.select_dtypes("float16"), np.float32))
        return found.assign(diameter=found.diameter_um / found.image_id.map(images.pixel_size_um).astype(np.float32))

    def red_cells(self, sample: str | None = None) -> pd.DataFrame:
        return self._small_things("red_cells", sample)

    def platelets(self, sample: str | None = None) -> pd.DataFrame:
        return self._small_things("platelets", sample)

    def masks(self, image_id: str, window: tuple[int, int, int, int] | None = None) -> tuple[Labels, Labels]:
        """The cell mask and the nucleus mask. `window` is (left, top, right, bottom) in pixels, for slides."""
        snapshot = self.snapshot()
        rows = snapshot.rows[(snapshot.rows.image_id == image_id) & (snapshot.rows.status == schemas.OK)]
        if not len(rows):
            raise InputError(f"The store has no analysed image {image_id!r}.")
        numbers = None
        if rows.kind.iloc[0] != regions.IMAGE:
            numbers = self.cells(rows.sample_id.iloc[0]).query("image_id == @image_id").cell.to_numpy()
        cell_mask, nucleus_mask = stitching.stitch(
            self.directory, rows, None if window is None else Window(*window), numbers
        )
        return cell_mask, nucleus_mask

    def corrections(self) -> pd.DataFrame:
        """The corrections in force. `cell_id` is null for one that no longer lies in any cell."""
        snapshot = self.snapshot()
        matched = cells.matched_corrections(snapshot)
        superseded = snapshot.corrections[~snapshot.corrections.content_hash.isin(matched.content_hash)]
        return pd.concat([matched, superseded], ignore_index=True).sort_values(
            "action_id", kind="stable", ignore_index=True
        )

    def correct(self, labels: Mapping[str, str], who: str | None = None) -> str:
        """Give cells, by `cell_id`, a type or `not_a_cell`. Returns the id that `undo` takes."""
        if not labels:
            raise InputError("Name at least one cell to correct.")
        if unknown := set(labels.values()) - {*LABELS, corrections.NOT_A_CELL}:
            raise InputError(f"{unknown.pop()!r} is no cell type. Choose among {', '.join(LABELS)} and not_a_cell.")
        snapshot = self.snapshot()
        rows = snapshot.rows[snapshot.rows.image_id.isin([cell_id.rpartition("-")[0] for cell_id in labels])]
        found = cells.table_with_ids(
            Snapshot(self.directory, rows, snapshot.corrections), "outlines", ["cell", "x", "y", "outline", "crop"]
        )
        if missing := set(labels) - set(found.cell_id):
            raise InputError(f"The store has no cell {missing.pop()!r}.")
        found = found[found.cell_id.isin(list(labels))].merge(rows[["image_id", "content_hash"]].drop_duplicates())
        return corrections.record(
            self.directory, found.assign(label=found.cell_id.map(labels)), who or getpass.getuser()
        )

    def undo(self, action_id: str, who: str | None = None) -> None:
        if action_id not in set(self.snapshot().corrections.action_id):
            raise InputError(f"The store has no correction {action_id!r} in force.")
        corrections.undo(self.directory, action_id, who or getpass.getuser())


def open_store(location: str | os.PathLike[str]) -> Store:
    """A local folder or an s3:// URL."""
    return Store(open_directory(location))
