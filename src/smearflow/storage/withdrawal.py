"""Take samples out of every file that shows their results, before a write that may change those.

Whenever a writer is stopped, a file then lacks a verdict sooner than it shows an old one.
"""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from smearflow.storage import reports
from smearflow.storage.directory import StoreDirectory

SAMPLES, CELLS = "samples.parquet", "cells.parquet"


def part_of(sample_id: str) -> str:
    """The one of at most 256 files in which a sample's cells lie.

    Examples
    --------
    >>> part_of("3fa85f645717")
    'cells.parquet/part-3f.parquet'
    """
    return f"{CELLS}/part-{sample_id[:2]}.parquet"


def read(directory: StoreDirectory, name: str, columns: list[str] | None = None) -> pa.Table | None:
    """A derived file, or None if it is missing or damaged."""
    try:
        return directory.get_table(name, columns)
    except FileNotFoundError, NotADirectoryError, pa.ArrowInvalid:
        return None


def without(table: pa.Table, sample_ids: Collection[str]) -> pa.Table:
    """The rows of the other samples."""
    return table.filter(pc.invert(pc.is_in(table["sample_id"].cast(pa.string()), pa.array(sample_ids, pa.string()))))


def withdraw(directory: StoreDirectory, sample_ids: Collection[str]) -> None:
    """Drop some samples' rows from `samples.parquet` and `cells.parquet`, and their verdicts from the reports.

    Parameters
    ----------
    directory : StoreDirectory
    sample_ids : collection of str
    """
    sample_ids = list(sample_ids)
    reports.withdraw(directory, sample_ids)
    for name in (SAMPLES, *sorted(set(map(part_of, sample_ids)))):
        shown = read(directory, name, ["sample_id"])
        if shown is not None and len(without(shown, sample_ids)) < len(shown):
            directory.put_table(name, without(directory.get_table(name), sample_ids), plain=name == SAMPLES)
