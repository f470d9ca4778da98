"""The files that runs have met but could give to no sample."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa

from smearflow.storage import withdrawal
from smearflow.storage.directory import StoreDirectory

_NAME = "index/loose.parquet"
_SCHEMA = pa.schema({"path": pa.large_string(), "reason": pa.large_string(), "mtime_ns": pa.int64()})


def read(directory: StoreDirectory) -> pd.DataFrame:
    """`path`, `reason` and `mtime_ns` of each."""
    table = withdrawal.read(directory, _NAME)
    found: pd.DataFrame = (_SCHEMA.empty_table() if table is None else table).to_pandas(use_threads=False)
    return found


def update(directory: StoreDirectory, found: pd.DataFrame, settled: Collection[str]) -> None:
    """Note a run's loose files.

    Parameters
    ----------
    directory : StoreDirectory
    found : DataFrame
        With the columns of `read`.
    settled : collection of str
        Paths that are loose no more.
    """
    before = read(directory)
    kept = before[~before.path.isin(settled) & ~before.path.isin(found.path)]
    after = pd.concat([kept, found[_SCHEMA.names].astype(before.dtypes)]).sort_values("path", ignore_index=True)
    if not after.equals(before):
        directory.put_table(_NAME, pa.Table.from_pandas(after, _SCHEMA, preserve_index=False))
