"""Clear away the batches that no run and no reader can need any more."""

import time

import pandas as pd

from smearflow.storage import batches, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import EXAMPLES, IMAGES, Index

GRACE_HOURS = 7 * 24  # longer than any run holds a batch uncommitted, or any reader a snapshot
BATCH_COLUMN = {table: pointer for table, (pointer, _) in schemas.TABLES.items()} | {"masks": "outline_batch"}
_LAST = "index/collected_at"


def _needed(index: Index, since_ns: int) -> pd.DataFrame:
    """The rows in force, and those that were in force at some time since."""
    rows = index.history([*schemas.KEY, "state", "written_ns", *schemas.BATCHES]).sort_values("written_ns")
    replaced_ns = rows.groupby(schemas.KEY).written_ns.shift(-1)
    return rows[(replaced_ns.isna() | (replaced_ns > since_ns)) & (rows.state != schemas.GONE)]


def _is_due(directory: StoreDirectory, grace_hours: int) -> bool:
    """It reads the whole index, so it runs only once in a seventh of the grace time: daily."""
    note = directory.root / _LAST
    if note.exists() and 0 <= time.time() - float(note.read_text()) < 3600 * grace_hours / 7:
        return False
    directory.put(_LAST, str(time.time()).encode())
    return True


def collect(directory: StoreDirectory, grace_hours: int = GRACE_HOURS) -> None:
    """Compact the indexes, and delete the batches that have not been in force for `grace_hours`."""
    before = time.time() - 3600 * grace_hours
    images, examples = Index(directory, IMAGES), Index(directory, EXAMPLES)
    for index in (images, examples):
        index.compact(grace_hours)
    if not _is_due(directory, grace_hours):
        return
    old = {
        folder: [
            name
            for name in directory.names(f"batches/{folder}")
            if name[0].isdigit() and batches.written_at(name) <= before
        ]
        for folder in BATCH_COLUMN
    }
    if not any(old.values()):
        return
    # A model is refitted from the examples as they were when it was trained, so those all stay.
    rows = pd.concat([_needed(images, int(before * 1e9)), examples.history(list(schemas.BATCHES))])
    for folder, column in BATCH_COLUMN.items():
        needed = set(rows[column].dropna().unique())
        for name in old[folder]:
            if name.removesuffix(".parquet") not in needed:
                directory.remove(f"batches/{folder}/{name}")
