"""`samples.parquet` and `cells.parquet`, which readers also use for every sample that has not changed since."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.storage import cells, reviewed_cells, samples, withdrawal
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.snapshot import Snapshot, revisions
from smearflow.storage.withdrawal import CELLS, SAMPLES, part_of

_ROWS_AT_ONCE = 2500
_OWN_COLUMNS = b"own_columns"  # in the file's metadata: those that came from no sheet
_NO_CELLS = part_of("00")  # gives the columns of a store that has no sample


def _portions(sizes: pd.Series) -> list[pd.Index]:
    return list(sizes.groupby(sizes.cumsum() // _ROWS_AT_ONCE).groups.values())


def _still_right(table: pa.Table, wanted: pd.Series) -> pa.Table:
    return table.filter(pc.is_in(table["revision"], pa.array(wanted.to_numpy(), pa.int64())))


def _derive(snapshot: Snapshot) -> tuple[pa.Table, pd.DataFrame]:
    found = cells.derive(snapshot)
    table = pa.Table.from_pandas(found, cells.SCHEMA, preserve_index=False).replace_schema_metadata()
    return table, samples.derive(snapshot, found, reviewed_cells.labels(snapshot))


@dataclass
class Tables:
    """The cells and the rows of some samples: from the derived files where those are right, else worked out."""

    directory: StoreDirectory
    catalogue: Catalogue
    revisions: pd.Series  # of the samples, by `sample_id`
    snapshot_of: Callable[[pd.Index], Snapshot]

    @classmethod
    def of(cls, directory: StoreDirectory, catalogue: Catalogue, sample_ids: Collection[str] | None = None) -> Tables:
        """For the samples with `sample_ids`, or for all."""
        stamps = revisions(directory, catalogue.of(sample_ids))
        return cls(directory, catalogue, stamps, partial(Snapshot.take, directory, catalogue))

    @staticmethod
    def of_snapshot(snapshot: Snapshot) -> Tables:
        """For the samples of a snapshot, as it has them."""
        return Derived(snapshot)

    def __post_init__(self) -> None:
        self._fresh: dict[str, pd.DataFrame] = {}  # by the first id of each portion that has been worked out

    def _afresh(self, sample_ids: pd.Index) -> Iterator[tuple[pd.Index, pa.Table]]:
        for ids in _portions(self.catalogue.samples.n_rows.reindex(sample_ids)):
            found, self._fresh[ids[0]] = _derive(self.snapshot_of(ids))
            yield ids, found

    @cached_property
    def _stored_samples(self) -> pa.Table | None:
        table = withdrawal.read(self.directory, SAMPLES)
        if table is None or _OWN_COLUMNS not in (table.schema.metadata or {}):
            return None
        return table.select(json.loads(table.schema.metadata[_OWN_COLUMNS]))

    def _stored_cells(self, part: str) -> pa.Table:
        table = withdrawal.read(self.directory, part)
        return cells.SCHEMA.empty_table() if table is None or table.schema != cells.SCHEMA else table

    @cached_property
    def cells(self) -> pa.Table:
        """Sorted by the samples' names."""
        parts = [self._stored_cells(part) for part in sorted(set(map(part_of, self.revisions.index)))]
        stored = _still_right(pa.concat_tables([cells.SCHEMA.empty_table(), *parts]), self.revisions)
        missing = self.revisions.index.difference(stored["sample_id"].unique().to_pylist())
        return pa.concat_tables([stored, *(found for _, found in self._afresh(missing))]).sort_by("sample")

    def _own_columns(self) -> pd.DataFrame:
        known = []
        if self._stored_samples is not None:
            known.append(_still_right(self._stored_samples, self.revisions).to_pandas(use_threads=False))
        done = [key for table in (*known, *self._fresh.values()) for key in table.sample_id.tolist()]
        for _ in self._afresh(self.revisions.index.difference(done)):
            pass
        tables = [table for table in (*self._fresh.values(), *known) if len(table)]
        if not tables:
            return _derive(self.snapshot_of(self.revisions.index))[1]
        return pd.concat(tables).drop_duplicates("sample_id").sort_values("sample", ignore_index=True)

    def _with_sheet_columns(self, own: pd.DataFrame) -> pd.DataFrame:
        no_rows = pd.DataFrame()  # a sheet's columns come from the catalogue alone
        return samples.with_attributes(own, Snapshot(self.directory, self.catalogue, no_rows, self.revisions))

    @cached_property
    def samples(self) -> pd.DataFrame:
        """Sorted by name, with `revision`."""
        return self._with_sheet_columns(self._own_columns())

    def _put_parts(self, sample_ids: Collection[str], found: pa.Table) -> None:
        by_part = defaultdict(list)
        for sample_id in sample_ids:
            by_part[part_of(sample_id)].append(sample_id)
        for part, ids in by_part.items():
            kept = withdrawal.without(_still_right(self._stored_cells(part), self.revisions), ids)
            added = found.filter(pc.is_in(found["sample_id"], pa.array(ids, pa.string())))
            self.directory.put_table(part, pa.concat_tables([kept, added]).sort_by("sample"))

    def write(self, also: Collection[str] = ()) -> None:
        """Bring the files up to date, given the tables of all samples. Those with the ids `also` are written anyway."""
        stored, ids = self._stored_samples, self.revisions.index
        right = [] if stored is None else _still_right(stored, self.revisions)["sample_id"].to_pylist()
        parts = {f"{CELLS}/{name}" for name in self.directory.names(CELLS)}
        changed = ids[~ids.isin(right) | ids.isin(also) | ~ids.map(part_of).isin(parts)]
        if stored is not None and len(stored) == len(right) and changed.empty:
            return
        outdated = [] if stored is None else set(stored["sample_id"].to_pylist()).difference(right)
        withdrawal.withdraw(self.directory, outdated)
        for some, found in self._afresh(changed):
            self._put_parts(some, found)
        needed = set(ids.map(part_of)) or {_NO_CELLS}
        if ids.empty:
            self.directory.put_table(_NO_CELLS, cells.SCHEMA.empty_table())
        for part in parts - needed:
            if part.startswith(f"{CELLS}/part-") and not len(withdrawal.without(self._stored_cells(part), outdated)):
                self.directory.remove(part)
        own = self._own_columns()
        self.samples = self._with_sheet_columns(own)
        table = pa.Table.from_pandas(self.samples, preserve_index=False)
        described = table.schema.metadata | {_OWN_COLUMNS: json.dumps(own.columns.tolist())}
        self.directory.put_table(
            SAMPLES, table.replace_schema_metadata(described), plain=True
        )  # last: it is the record


class Derived(Tables):
    """The tables of a snapshot's samples."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot.directory, snapshot.catalogue, snapshot.revisions, snapshot.of)


def refresh(directory: StoreDirectory) -> pd.DataFrame:
    """Bring `samples.parquet` and `cells.parquet` up to date, working only on the samples that have changed.

    It goes round again if another writer changed the store meanwhile, since it may have written over that one's files.

    Returns
    -------
    DataFrame
        The rows of all samples, with `revision`.
    """
    tables, overtaken = Tables.of(directory, Catalogue.read(directory)), pd.Index([])
    for _ in range(3):
        tables.write(overtaken)
        now = Tables.of(directory, Catalogue.read(directory))
        if now.revisions.equals(tables.revisions):
            return tables.samples
        overtaken = now.revisions.index[~now.revisions.isin(tables.revisions)]
        overtaken = overtaken.union(tables.revisions.index.difference(now.revisions.index))
        written, tables = tables, now
    withdrawal.withdraw(directory, overtaken)  # the writer that goes on changing them will publish them
    return written.samples
