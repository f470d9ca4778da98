"""The immutable Parquet files that workers write, one per batch and table."""

import time
import uuid
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.errors import StoreError
from smearflow.storage import schemas
from smearflow.storage.directory import StoreDirectory

_LONGEST_BATCH_S = 3600


def new_name() -> str:
    """A new batch's name. It starts with the time, from which garbage collection knows its age."""
    return f"{int(time.time())}-{uuid.uuid4().hex[:12]}"


def written_at(name: str) -> int:
    """When a batch was begun, in seconds since 1970.

    Examples
    --------
    >>> written_at("1767225600-3fa85f645717")
    1767225600
    """
    return int(name.partition("-")[0])


def is_abandoned(name: str) -> bool:
    """Whether a batch is so old that no worker can still be writing it."""
    return time.time() - written_at(name) > _LONGEST_BATCH_S


def write(directory: StoreDirectory, table: str, batch: str, rows: pa.Table) -> None:
    """Write one of a batch's `schemas.TABLES`."""
    directory.put_table(f"batches/{table}/{batch}.parquet", rows, plain=table in ("features", "embeddings"))


def read(directory: StoreDirectory, table: str, batch: str, columns: list[str] | None = None) -> pa.Table:
    """Some columns of one of a batch's tables, or all."""
    try:
        return directory.get_table(f"batches/{table}/{batch}.parquet", columns)
    except (OSError, pa.ArrowInvalid) as error:
        raise StoreError(
            f"Could not read the batch {table}/{batch} of the store {directory.location}: {error}"
        ) from error


def chunks(
    directory: StoreDirectory, table: str, rows: pd.DataFrame, columns: list[str] | None = None
) -> Iterator[pa.Table]:
    """Batch by batch, what `table` holds for some index rows. The column `row` is each one's position in `rows`."""
    pointer = schemas.TABLES[table][0]
    hashes, regions = rows.content_hash.to_numpy(object), rows.region.to_numpy(int)
    for batch, positions in rows.reset_index(drop=True).groupby(pointer).indices.items():
        stored = read(directory, table, str(batch), None if columns is None else [*schemas.SOURCE, *columns])
        # A source's rows lie together.
        coded, region = stored["content_hash"].combine_chunks().dictionary_encode(), stored["region"].to_numpy()
        code, names = coded.indices.to_numpy(), coded.dictionary.to_pylist()
        edges = np.flatnonzero(np.diff(code, prepend=-1, append=-1) | np.diff(region, prepend=-1, append=-1)).tolist()
        spans = {(names[code[a]], int(region[a])): np.arange(a, b) for a, b in pairwise(edges)}
        found = [spans.get((hashes[at], int(regions[at])), np.arange(0)) for at in positions]
        chosen = stored.drop_columns(list(schemas.SOURCE)).take(np.concatenate(found))
        yield chosen.append_column("row", pa.array(np.repeat(positions, [len(span) for span in found])))


def gather(directory: StoreDirectory, table: str, rows: pd.DataFrame, columns: list[str] | None = None) -> pa.Table:
    """All of `chunks`, in the order of `rows`. Columns that only some batches have are null in the others."""
    fields = [field for field in schemas.TABLES[table][1] if field.name not in schemas.SOURCE]
    empty = pa.schema([*(f for f in fields if columns is None or f.name in columns), ("row", pa.int64())]).empty_table()
    return pa.concat_tables(
        list(chunks(directory, table, rows, columns)) or [empty], promote_options="default"
    ).sort_by("row")
