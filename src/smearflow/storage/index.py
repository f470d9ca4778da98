"""The append-only Delta table that names each image's batches. For each sample, path and region the newest row wins."""

import hashlib
import time
from collections.abc import Collection
from dataclasses import dataclass
from itertools import batched
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, QueryBuilder, write_deltalake
from deltalake.exceptions import DeltaError, TableNotFoundError

from smearflow.arrays import Array
from smearflow.errors import StoreError
from smearflow.storage import schemas, withdrawal
from smearflow.storage.directory import StoreDirectory, check_writable

Row = dict[str, Any]
IMAGES, EXAMPLES = "images", "examples"  # what was analysed, and what was only trained or tested on
_MOST_SMALL_FILES, _FILE_BYTES = 24, 2 << 20
_MOST_IN_A_QUERY = 2000  # values; more are quicker to pick out of all the rows
_CHANGED = "smearflow.samples"  # in a commit's metadata: the ids of the samples that it changed
_HOUSEKEEPING = ("OPTIMIZE", "VACUUM START", "VACUUM END")
_SETTINGS = {"delta.checkpointInterval": "20", "delta.logRetentionDuration": "interval 7 days"}
_LITTLE_MEMORY = {
    "datafusion.execution.batch_size": "2048",
    "datafusion.execution.target_partitions": "1",
    "datafusion.execution.parquet.pushdown_filters": "true",
}
_DECIDING = [*schemas.KEY, "state", "written_ns"]
_TYPES = {
    pa.int32(): pd.Int32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.list_(pa.float32()): pd.ArrowDtype(pa.list_(pa.float32())),
}


def digest(*parts: object) -> str:
    """Sixteen hexadecimal digits that stand for some values."""
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="surrogateescape")).hexdigest()[:16]


def to_frame(table: pa.Table) -> pd.DataFrame:
    """Index rows as a DataFrame in which whole numbers may be null."""
    frame: pd.DataFrame = table.to_pandas(types_mapper=_TYPES.get, use_threads=False)
    return frame


def to_table(rows: pd.DataFrame) -> pa.Table:
    """Index rows as they are stored. Columns that `rows` lacks are null."""
    if not len(rows):
        return schemas.INDEX.empty_table()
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


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _among(column: str, values: Collection[str]) -> str:
    return f"{column} in ({', '.join(map(_quoted, values))})" if len(values) else "false"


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
class Reading:
    """One version of an index, which later commits do not alter."""

    table: DeltaTable | None

    @property
    def version(self) -> int:
        """The number of the last commit, or -1."""
        return -1 if self.table is None else self.table.version()

    @property
    def table_id(self) -> str:
        """Differs for an index that was made anew, whose versions count from 0 again."""
        return "" if self.table is None else str(self.table.metadata().id)

    def _select(self, columns: list[str], where: str = "true", only: tuple[str, Array] | None = None) -> pa.Table:
        """Some columns of the rows that meet an SQL condition, and in which the column `only` has one of its values."""
        schema = pa.schema(map(schemas.INDEX.field, columns))
        if self.table is None:
            return schema.empty_table()
        stored = {field.name for field in self.table.schema().fields}  # an earlier release wrote fewer
        chosen = ", ".join(f'"{name}"' if name in stored else f'null as "{name}"' for name in columns)
        query = QueryBuilder(_LITTLE_MEMORY).register("rows", self.table)
        stream = query.execute(f"select {chosen} from rows where {where}")
        parts = (part.cast(schema) for part in pa.RecordBatchReader.from_stream(stream))
        if only:
            column, wanted = only[0], pd.Index(only[1]).unique()
            parts = (part.filter(wanted.get_indexer(part[column].to_pandas()) >= 0) for part in parts)
        return pa.Table.from_batches(parts, schema)

    def _matching(self, columns: list[str], column: str, values: Collection[str], where: str = "true") -> pa.Table:
        if len(values) <= _MOST_IN_A_QUERY:
            return self._select(columns, f"{where} and {_among(column, values)}")
        return self._select(columns, where, (column, np.array(list(values), object)))

    def history(self, columns: list[str], sample_ids: Collection[str] | None = None) -> pd.DataFrame:
        """Some columns of every row that was ever written, for some samples or for all."""
        if sample_ids is None:
            return to_frame(self._select(columns))
        return to_frame(self._matching(columns, "sample_id", sample_ids))

    def current(
        self, sample_ids: Collection[str] | None = None, span_ns: tuple[int, int] | None = None
    ) -> pd.DataFrame:
        """The rows in force, sorted by their key.

        Parameters
        ----------
        sample_ids : collection of str, optional
            Default: all samples.
        span_ns : (int, int), optional
            The `written_ns` of those samples' oldest row in force and of their last row. Other files are not opened.
        """
        where = f"written_ns between {span_ns[0]} and {span_ns[1]}" if span_ns else "true"
        if sample_ids is not None and len(sample_ids) <= _MOST_IN_A_QUERY // 10:
            table = self._matching(schemas.INDEX.names, "sample_id", sample_ids, where)
        else:  # superseded rows are never held whole
            keys = (
                self._select(_DECIDING)
                if sample_ids is None
                else self._matching(_DECIDING, "sample_id", sample_ids, where)
            )
            stamps = keys["written_ns"].take(_in_force(keys)).to_numpy()
            del keys
            table = self._select(schemas.INDEX.names, where, ("written_ns", stamps))
            if sample_ids is not None:  # two writers may give one stamp
                table = table.filter(pc.is_in(table["sample_id"], pa.array(list(sample_ids), pa.large_string())))
        order = _in_force(table)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        del table
        rows = to_frame(pa.table({name: columns.pop(name).take(order) for name in schemas.INDEX.names}))
        pa.default_memory_pool().release_unused()
        return rows

    def holders(self, content_hashes: Collection[str]) -> pd.DataFrame:
        """`sample_id`, `path` and `content_hash` of the analysed files that now have some contents."""
        columns = [*_DECIDING, "content_hash"]
        once = self._matching(["sample_id", "path", "content_hash"], "content_hash", content_hashes)
        sample_ids, paths = (set(once[name].unique().to_pylist()) for name in ("sample_id", "path"))
        few = _among("sample_id", sample_ids) if len(sample_ids) <= _MOST_IN_A_QUERY else "true"
        table = self._matching(columns, "path", paths, f"region = 0 and {few}")
        rows = to_frame(table.take(_in_force(table)))
        held = (rows.state == schemas.OK) & rows.content_hash.isin(content_hashes)
        return rows.loc[held, ["sample_id", "path", "content_hash"]]

    def ever_held(self, column: str, values: Collection[str]) -> pd.DataFrame:
        """The pairs of `sample_id` and `column`, in force or not, for some values of that column."""
        return to_frame(self._matching(["sample_id", column], column, values)).drop_duplicates()

    def changed_since(self, version: int) -> set[str] | None:
        """The samples that the commits after a version changed, or None if the log no longer tells."""
        if self.table is None or version >= self.version:
            return set() if version == self.version else None
        commits = {commit["version"]: commit for commit in self.table.history(self.version - version)}
        changed: set[str] = set()
        for number in range(version + 1, self.version + 1):
            commit = commits.get(number, {})
            if _CHANGED not in commit and commit.get("operation") not in _HOUSEKEEPING:
                return None
            changed.update(commit.get(_CHANGED, "").split())
        return changed


@dataclass(frozen=True)
class Index:
    """The index of the analysed images, or with `name=EXAMPLES` of those that were only trained or tested on."""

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

    def read(self) -> Reading:
        """The index as it is now."""
        return Reading(self._open())

    def version(self) -> int:
        """The number of the last commit, or -1."""
        return self.read().version

    def history(self, columns: list[str]) -> pd.DataFrame:
        """Some columns of every row that was ever written."""
        return self.read().history(columns)

    def current(self, sample_ids: Collection[str] | None = None) -> pd.DataFrame:
        """The rows in force, of some samples or of all, sorted by their key."""
        return self.read().current(sample_ids)

    def append(self, rows: pa.Table, after_ns: int = 0) -> None:
        """Commit rows, having withdrawn their samples from the derived tables and the reports.

        Parameters
        ----------
        rows : pyarrow.Table
            With the schema `schemas.INDEX`.
        after_ns : int
            The newest row that the writer has seen, in case its own clock is behind.
        """
        if not len(rows):
            return
        stamps = max(time.time_ns(), after_ns + 1) + np.arange(len(rows))
        rows = rows.set_column(schemas.INDEX.get_field_index("written_ns"), "written_ns", pa.array(stamps))
        if self.name == IMAGES:
            withdrawal.withdraw(self.directory, rows["sample_id"].unique().to_pylist())
        self.append_as_they_are(rows)

    def append_as_they_are(self, rows: pa.Table) -> None:
        """Commit rows that already have their `written_ns`."""
        changed = {_CHANGED: " ".join(rows["sample_id"].unique().to_pylist())}
        check_writable(self.directory)
        with self.directory.writing():
            if self._open() is None:
                try:
                    DeltaTable.create(self._url, schemas.INDEX, mode="ignore", configuration=_SETTINGS)
                except DeltaError:
                    if self._open() is None:  # otherwise another run has just made it
                        raise
            properties = CommitProperties(custom_metadata=changed, max_commit_retries=100)
            write_deltalake(self._url, rows, mode="append", schema_mode="merge", commit_properties=properties)

    def erase(self, rows: pd.DataFrame) -> None:
        """Delete rows, by `sample_id` and `written_ns`, and with them every earlier version of the table."""
        table = self._open()
        if table is None:
            return
        with self.directory.writing():
            # Oldest first, so that a stop between two commits brings no superseded row back into force.
            for some in batched(rows.sort_values("written_ns").index, _MOST_IN_A_QUERY, strict=False):
                chosen = rows.loc[list(some)]
                stamps = ", ".join(map(str, chosen.written_ns))
                table.delete(f"written_ns in ({stamps}) and {_among('sample_id', set(chosen.sample_id))}")
            table.vacuum(0, dry_run=False, enforce_retention_duration=False)
            # Files that no commit names may be those of a run that is committing now, so they get an hour.
            table.vacuum(1, dry_run=False, enforce_retention_duration=False, full=True)
            table = DeltaTable(self._url)
            table.create_checkpoint()
            log = f"index/{self.name}/_delta_log"
            for name in self.directory.names(log):  # a commit's statistics quote paths and names
                if name[:20].isdigit() and int(name[:20]) < table.version():
                    self.directory.remove(f"{log}/{name}")

    def compact(self, keep_hours: int) -> None:
        """Join the commits' small files, so that reading does not slow with the number of runs."""
        table = self._open()
        if table is None:
            return
        sizes = pa.table(table.get_add_actions())["size_bytes"].to_numpy()
        if np.count_nonzero(sizes < _FILE_BYTES // 8) > _MOST_SMALL_FILES:
            try:
                table.optimize.compact(target_size=_FILE_BYTES, max_concurrent_tasks=1)
                table.vacuum(keep_hours, dry_run=False, enforce_retention_duration=False)
            except DeltaError:
                return  # another run is compacting the same files
