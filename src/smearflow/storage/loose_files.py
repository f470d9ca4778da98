"""The files that runs have met but could give to no sample."""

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


def write(directory: StoreDirectory, files: pd.DataFrame) -> None:
    """Replace the list with `files`, which has the columns of `read`."""
    table = pa.Table.from_pandas(files.sort_values("path"), _SCHEMA, preserve_index=False).replace_schema_metadata()
    if not table.equals(withdrawal.read(directory, _NAME) or _SCHEMA.empty_table()):
        directory.put_table(_NAME, table)
