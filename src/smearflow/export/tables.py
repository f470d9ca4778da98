"""The store's tables and each sample's medians, as CSV or Parquet."""

from collections.abc import Callable, Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from smearflow.cell_types import NOT_WHITE
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.export.text import measurements_to_csv, to_csv
from smearflow.storage import batches

_ROWS_AT_ONCE = 20_000
_OF_MEASUREMENTS = ("features", "embeddings")


def _medians(cells: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    white = cells.counted & ~cells.label.isin(NOT_WHITE)
    values = features.drop(columns="cell_id")[white]
    by_group = values.groupby([cells["sample"][white], cells.group[white]]).median()
    overall = values.groupby([cells["sample"][white], pd.Series("all", values.index, name="group")]).median()
    return pd.concat([overall, by_group]).sort_index().copy().reset_index()


def _tables(selection: Selection) -> Iterator[tuple[str, pd.DataFrame]]:
    store = selection.store

    def read(method: Callable[[str | None], pd.DataFrame]) -> pd.DataFrame:
        if selection.is_whole_store:
            return selection.shown(method(None))
        return selection.shown(pd.concat(map(method, selection.sample_ids), ignore_index=True))

    def beside(cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
        return table.set_index("cell_id").reindex(cells.cell_id).copy().reset_index()

    yield "samples", selection.samples()
    yield "images", read(store.images)
    cells = read(store.cells)
    yield "cells", cells
    features = beside(cells, read(store.features))
    yield "features", features
    yield "medians", _medians(cells, features)
    del features  # as large as the embeddings
    yield "embeddings", beside(cells, read(store.embeddings))
    yield "red_cells", read(store.red_cells)
    yield "platelets", read(store.platelets)


def write_csv(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write each table as `NAME.csv`. Nothing can fail on its own, so the list returned is empty.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
    """
    for name, table in _tables(selection):
        # The byte-order mark tells Excel that this is UTF-8.
        with (folder.path / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
                part = table.iloc[start : start + _ROWS_AT_ONCE]
                if name in _OF_MEASUREMENTS:
                    file.write(measurements_to_csv(part, header=not start))
                else:
                    file.write(to_csv(part, header=not start))
    return []


def _feature_fields(selection: Selection) -> dict[str, pa.Field]:
    """By name, with their units and descriptions, from one stored batch of each feature set in use."""
    rows = selection.store.snapshot_of(selection.sample_ids).with_results.query("n_cells > 0")
    names = rows.dropna(subset="feature_batch").drop_duplicates(["features", "features_version"]).feature_batch
    schemas = (batches.read(selection.store.directory, "features", name).schema for name in names)
    return {field.name: field for schema in schemas for field in schema if field.metadata}


def write_parquet(selection: Selection, folder: ExportFolder) -> list[str]:
    """Write each table as `NAME.parquet`, with the features' units. The list returned is empty, as for CSV.

    Parameters
    ----------
    selection : Selection
        The samples to write, and whether anonymously.
    folder : ExportFolder
        Where the files go.

    Returns
    -------
    list of str
    """
    described = _feature_fields(selection)
    for name, table in _tables(selection):
        written = pa.Table.from_pandas(table, preserve_index=False)
        if name in ("features", "medians"):
            written = written.cast(pa.schema([described.get(field.name, field) for field in written.schema]))
        pq.write_table(written, folder.path / f"{name}.parquet", compression="zstd")
    return []
