"""The append-only Delta table that names each image's batches. For each sample, path and region the newest row wins."""

import hashlib
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from smearflow.arrays import Array
from smearflow.errors import StoreError
from smearflow.storage import schemas
from smearflow.storage.directory import StoreDirectory

Row = dict[str, Any]
IMAGES, EXAMPLES = "images", "examples"  # what was analysed, and what was only trained or tested on
_MOST_FILES = 24
_SETTINGS = {"delta.checkpointInterval": "20", "delta.logRetentionDuration": "interval 7 days"}
_LITTLE_MEMORY = {"datafusion.execution.batch_size": "2048", "datafusion.execution.target_partitions": "1"}
_DECIDING = [*schemas.KEY, "state", "written_ns"]
_TYPES = {
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.list_(pa.float32()): pd.ArrowDtype(pa.list_(pa.float32())),
}


def digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:16]


def to_frame(table: pa.Table) -> pd.DataFrame:
    frame: pd.DataFrame = table.to_pandas(types_mapper=_TYPES.get, use_threads=False)
    return frame


def to_table(rows: pd.DataFrame) -> pa.Table:
    """Columns that `rows` lacks are null."""
    return pa.table(
        [
            pa.array(rows[f.name], f.type, from_pandas=True) if f.name in rows else pa.nulls(len(rows), f.type)
            for f in schemas.INDEX
        ],
        schema=schemas.INDEX,
    )


def newest_per_sample(rows: pd.DataFrame) -> pd.DataFrame:
    """The row that has each sample's present name and place."""
    order = np.argsort(rows.written_ns.to_numpy(np.int64, na_value=0), kind="stable")
    return rows.iloc[order[~rows.sample_id.iloc[order].duplicated(keep="last").to_numpy()]]


def _select(table: DeltaTable | None, columns: list[str], stamps: Array | None = None) -> pa.Table:
    """Some columns of all rows, or of those whose `written_ns` is among `stamps`."""
    schema = pa.schema(map(schemas.INDEX.field, columns))
    if table is None:
        return schema.empty_table()
    quoted, wanted = ", ".join(f'"{name}"' for name in columns), None if stamps is None else pd.Index(stamps).unique()
    stream = QueryBuilder(_LITTLE_MEMORY).register("rows", table).execute(f"select {quoted} from rows")
    parts = (
        part if wanted is None else part.filter(wanted.get_indexer(part["written_ns"].to_numpy()) >= 0)
        for part in (part.cast(schema) for part in pa.RecordBatchReader.from_stream(stream))
    )
    return pa.Table.from_batches(parts, schema)


def _in_force(table: pa.Table) -> pa.Array:
    """The position of each key's newest row, in the keys' order, unless that row says that it is gone."""
    order = pc.sort_indices(table, [(name, "ascending") for name in (*schemas.KEY, "written_ns")])
    newest = np.zeros(len(table), bool)
    newest[-1:] = True
    for name in schemas.KEY:
        values = table[name].take(order)
        newest[:-1] |= pc.not_equal(values[:-1], values[1:]).to_numpy(zero_copy_only=False)
    return order.filter(newest & pc.not_equal(table["state"], schemas.GONE).take(order).to_numpy(zero_copy_only=False))


@dataclass(frozen=True)
class Index:
    directory: StoreDirectory
    name: str = IMAGES

    @property
    def _url(self) -> str:
        return self.directory.url("index", self.name)

    def _open(self) -> DeltaTable | None:
        try:
            return DeltaTable(self._url) if (self.directory.root / "index" / self.name).exists() else None
        except TableNotFoundError:
            return None
        except (DeltaError, OSError) as error:
            raise StoreError(f"Could not read the store {self.directory.location}: {error}") from error

    def version(self) -> int:
        table = self._open()
        return -1 if table is None else table.version()

    def history(self, columns: list[str]) -> pd.DataFrame:
        return to_frame(_select(self._open(), columns))

    def current(self) -> pd.DataFrame:
        """The rows in force, sorted by their key. Superseded rows are never held whole."""
        delta = self._open()
        keys = _select(delta, _DECIDING)
        table = _select(delta, schemas.INDEX.names, keys["written_ns"].take(_in_force(keys)).to_numpy())
        order = _in_force(table)  # again, since two writers may give one stamp
        columns = dict(zip(table.column_names, table.columns, strict=True))
        del keys, table
        rows = to_frame(pa.table({name: columns.pop(name).take(order) for name in schemas.INDEX.names}))
        pa.default_memory_pool().release_unused()
        return rows

    def append(self, rows: pa.Table, after_ns: int = 0) -> None:
        """One commit. `after_ns` is the newest row that the writer has seen, in case its own clock is behind."""
        if not len(rows):
            return
        stamps = max(time.time_ns(), after_ns + 1) + np.arange(len(rows))
        rows = rows.set_column(len(schemas.INDEX) - 1, "written_ns", pa.array(stamps))
        with self.directory.writing():
            if self._open() is None:
                try:
                    DeltaTable.create(self._url, schemas.INDEX, mode="ignore", configuration=_SETTINGS)
                except DeltaError:
                    if self._open() is None:  # otherwise another run has just made it
                        raise
            write_deltalake(self._url, rows, mode="append", commit_properties=CommitProperties(max_commit_retries=100))

    def compact(self, keep_hours: int) -> None:
        """Join the commits' small files, so that reading does not slow with the number of runs."""
        table = self._open()
        if table is not None and len(table.file_uris()) > _MOST_FILES:
            try:
                table.optimize.compact(target_size=8 << 20, max_concurrent_tasks=1)
                table.vacuum(keep_hours, dry_run=False, enforce_retention_duration=False)
            except DeltaError:
                return  # another run is compacting the same files
