"""`cells.parquet` and `samples.parquet`, which readers also use for every sample that has not changed since."""

from collections.abc import Iterator

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.storage import cells, samples
from smearflow.storage.snapshot import Snapshot

_CELLS, _SAMPLES = "cells.parquet", "samples.parquet"
_IMAGES_AT_ONCE = 2500


def _stored(snapshot: Snapshot, name: str) -> tuple[pa.Table | None, bool]:
    """The rows of a derived file that are still right, and whether that is all of them."""
    try:
        table = snapshot.directory.get_table(name)
    except FileNotFoundError, pa.ArrowInvalid:
        return None, False
    if "revision" not in table.column_names:
        return None, False
    right = table.filter(pc.is_in(table["revision"], pa.array(snapshot.revisions.to_numpy(), pa.int64())))
    return right, len(right) == len(table)


def in_portions(snapshot: Snapshot, sample_ids: pd.Index) -> list[pd.Index]:
    """Some samples at a time, to bound the memory."""
    sizes = snapshot.rows.sample_id.value_counts().reindex(sample_ids)
    return list(sizes.groupby(sizes.cumsum() // _IMAGES_AT_ONCE).groups.values())


def _afresh(snapshot: Snapshot, sample_ids: pd.Index) -> Iterator[tuple[pa.Table, pd.DataFrame]]:
    """Yields at least once, so that even an empty store's tables have their columns."""
    for ids in in_portions(snapshot, sample_ids) or [sample_ids]:
        part = snapshot.of(ids)
        matched = cells.matched_corrections(part)
        found = cells.derive(part, matched)
        table = pa.Table.from_pandas(found, cells.SCHEMA, preserve_index=False).replace_schema_metadata()
        yield table, samples.derive(part, found, matched)


class Derived:
    def __init__(self, snapshot: Snapshot, *, with_cells: bool = True) -> None:
        known_samples, self._intact = _stored(snapshot, _SAMPLES)
        known = pd.DataFrame({"sample_id": [], "n_counted": []}) if known_samples is None else known_samples.to_pandas()
        self.changed = snapshot.revisions.index.difference(known.sample_id)
        cell_tables = [cells.SCHEMA.empty_table()]
        if with_cells:
            known_cells, _ = _stored(snapshot, _CELLS)
            found = snapshot.with_results
            has_cells = pd.Index(found.sample_id[found.n_cells > 0].unique())
            self.changed = self.changed.union(
                has_cells.difference([] if known_cells is None else known_cells["sample_id"].unique().to_pylist())
            )
            if known_cells is not None:
                cell_tables.append(
                    known_cells.filter(
                        pc.invert(pc.is_in(known_cells["sample_id"], pa.array(self.changed, pa.string())))
                    )
                )
        sample_tables = []
        for some_cells, some_samples in _afresh(snapshot, self.changed):
            cell_tables.append(some_cells)
            sample_tables.append(some_samples)
        unchanged = known[~known.sample_id.isin(self.changed)]
        if len(unchanged):
            sample_tables = [table for table in (*sample_tables, unchanged[sample_tables[0].columns]) if len(table)]
        self.snapshot = snapshot
        self.samples = samples.with_attributes(
            pd.concat(sample_tables).sort_values("sample", ignore_index=True), snapshot
        )
        self.cells = pa.concat_tables(cell_tables).sort_by("sample")

    def publish(self) -> None:
        if len(self.changed) or not self._intact:
            self.snapshot.directory.put_table(_CELLS, self.cells)
            self.snapshot.directory.put_table(_SAMPLES, pa.Table.from_pandas(self.samples, preserve_index=False))
