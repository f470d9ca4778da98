"""A row for each sample, summed up from the index, so that no reader or run need look at other samples' images.

It is a cache. It notes the index version that it describes, and whoever finds it behind adds the later commits.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.errors import InputError, StoreError
from smearflow.storage import loose_files, sample_warnings, schemas, sheet_columns, withdrawal
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import Index, Reading, newest_per_sample
from smearflow.storage.names import distinct_names

FILE = "index/catalogue.parquet"
_LAYOUT = 2  # raise it when the columns or the warnings change, and the file is made again
_SAMPLES_AT_ONCE = 1000
_REVISED_BY = ["path", "region", "state", "reason", "content_hash", "count", "max_cells", "model", *schemas.BATCHES]


def hashed(table: pd.DataFrame) -> pd.Series:
    """A 64-bit number for each row."""
    numbers = pd.util.hash_pandas_object(table.astype("str"), index=False).to_numpy()
    return pd.Series(numbers.view(np.int64), table.index)


def _summed_up(rows: pd.DataFrame) -> pd.DataFrame:
    """By `sample_id`, what follows from each sample's own rows."""
    newest, by_sample = newest_per_sample(rows).set_index("sample_id").sort_index(), rows.groupby("sample_id")
    described = newest_per_sample(rows[rows.attributes.notna()]).set_index("sample_id")
    files = rows[rows.region == 0]

    def count(chosen: pd.DataFrame) -> pd.Series:
        return chosen.sample_id.value_counts().reindex(newest.index, fill_value=0)

    return newest[list(schemas.SAMPLE)].assign(
        attributes=described.attributes.reindex(newest.index),
        folder=newest.sample_origin.where(
            newest.grouping == "folder", newest.path.str.replace(r"/[^/]*$", "", regex=True)
        ),
        newest_mtime_ns=by_sample.mtime_ns.max().fillna(0).astype(np.int64),
        first_ns=by_sample.written_ns.min().astype(np.int64),
        n_rows=count(rows),
        n_files=count(files),
        n_refused=count(rows[rows.state == schemas.REFUSED].drop_duplicates(["sample_id", "path"])),
        n_unread=count(files[files.content_hash.isna()]),
        rows_digest=hashed(rows[_REVISED_BY]).groupby(rows.sample_id).sum(),
    )


def _analysed_contents(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.loc[(rows.state == schemas.OK) & (rows.region == 0), ["sample_id", "content_hash"]]


def _shared_hashes(pairs: pd.DataFrame, sample_ids: pd.Index) -> pd.Series:
    pairs = pairs[["sample_id", "content_hash"]].drop_duplicates()
    shared = pairs[pairs.content_hash.duplicated(keep=False)].sort_values("content_hash")
    return shared.groupby("sample_id").content_hash.agg(" ".join).astype("str").reindex(sample_ids).fillna("")


def _updated(reading: Reading, before: pd.DataFrame | None, changed: Collection[str] | None) -> pd.DataFrame:
    """The catalogue, from an earlier one and the samples that have changed since, or from the whole index."""
    last_ns = reading.history(["sample_id", "written_ns"], changed).groupby("sample_id").written_ns.max()
    parts, pairs = [], []
    for start in range(0, max(len(last_ns), 1), _SAMPLES_AT_ONCE):
        rows = reading.current(last_ns.index[start : start + _SAMPLES_AT_ONCE])
        parts.append(_summed_up(rows))
        pairs.append(_analysed_contents(rows))
    samples = pd.concat(parts)
    samples["last_ns"] = last_ns.reindex(samples.index).astype(np.int64)
    if before is not None and changed is not None:
        kept = before[~before.index.isin(changed)]
        earlier = kept.shared_hashes[kept.shared_hashes != ""].str.split().explode().astype("str")
        pairs.append(earlier.rename("content_hash").reset_index())
        if len(kept):
            pairs.append(reading.holders(pd.concat(pairs[:-1]).content_hash.unique()))
        samples = pd.concat([kept[samples.columns], samples]).sort_index()
    samples["shared_hashes"] = _shared_hashes(pd.concat(pairs), samples.index)
    samples["sample"] = distinct_names(samples.reset_index()).reindex(samples.index)
    return samples.assign(warnings=sample_warnings.of(samples))


def _brought_up_to_date(directory: StoreDirectory) -> tuple[Reading, pd.DataFrame]:
    stored = withdrawal.read(directory, FILE)  # before the index, so that it cannot be the newer of the two
    reading, before, changed = Index(directory).read(), None, None
    kind = f"{_LAYOUT} {reading.table_id}".encode()
    if stored is not None and stored.schema.metadata.get(b"kind") == kind:
        version = int(stored.schema.metadata[b"version"])
        before = stored.to_pandas(use_threads=False).set_index("sample_id")
        if version == reading.version:
            return reading, before
        changed = reading.changed_since(version)
    samples = _updated(reading, before, changed)
    if reading.table is not None:
        table = pa.Table.from_pandas(samples.reset_index(), preserve_index=False)
        with suppress(StoreError):  # a store that cannot be written can still be read
            directory.put_table(FILE, table.replace_schema_metadata({"kind": kind, "version": str(reading.version)}))
    return reading, samples


@dataclass(frozen=True)
class Catalogue:
    """The samples of one version of the index."""

    reading: Reading
    samples: pd.DataFrame  # by `sample_id`, with `sample`, `warnings` and the columns of `schemas.SAMPLE`
    loose: pd.DataFrame  # as `loose_files.read` gives them

    @classmethod
    def read(cls, directory: StoreDirectory) -> Catalogue:
        """The store's samples as they are now."""
        (reading, samples), loose = _brought_up_to_date(directory), loose_files.read(directory)
        if len(loose):
            samples = samples.assign(warnings=sample_warnings.with_loose_files(samples, loose))
        return cls(reading, samples, loose)

    @cached_property
    def attributes(self) -> dict[str, dict[str, sheet_columns.Value]]:
        """By `sample_id`: what a sample sheet said of it."""
        return {key: sheet_columns.parse(text) for key, text in self.samples.attributes.dropna().to_dict().items()}

    def of(self, sample_ids: Collection[str] | None) -> pd.DataFrame:
        """Some rows of `samples`, or all."""
        return self.samples if sample_ids is None else self.samples[self.samples.index.isin(list(sample_ids))]

    def find(self, sample: str) -> str:
        """The `sample_id` of a sample, from that, its name, or an end of its name that no other has."""
        names = self.samples["sample"]
        if sample in names.index:
            return sample
        found = names[names == sample]
        if found.empty:
            found = names[names.str.endswith(f"/{sample}")]
        if len(found) > 1:
            raise InputError(f"The sample {sample!r} could be {found.iloc[0]} or {found.iloc[1]}. Give its whole name.")
        if found.empty:
            raise InputError(f"The store has no sample {sample!r}.")
        return str(found.index[0])

    def rows(self, sample_ids: Collection[str]) -> pd.DataFrame:
        """The index rows in force of some samples."""
        chosen = self.of(sample_ids)
        if chosen.empty:
            return Reading(None).current()
        return self.reading.current(chosen.index, (int(chosen.first_ns.min()), int(chosen.last_ns.max())))
