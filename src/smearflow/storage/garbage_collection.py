"""Clear away the batches that no run and no reader can need any more."""

import time

import pandas as pd

from smearflow.storage import batches, schemas
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import EXAMPLES, IMAGES, Index

GRACE_HOURS = 7 * 24  # longer than any run holds a batch uncommitted, or any reader a snapshot


def _needed(index: Index, since_ns: int) -> pd.DataFrame:
    """The rows in force, and those that were in force at some time since."""
    rows = index.history([*schemas.KEY, "state", "written_ns", *schemas.BATCHES]).sort_values("written_ns")
    replaced_ns = rows.groupby(schemas.KEY).written_ns.shift(-1)
    return rows[(replaced_ns.isna() | (replaced_ns > since_ns)) & (rows.state != schemas.GONE)]


def collect(directory: StoreDirectory, grace_hours: int = GRACE_HOURS) -> None:
    before = time.time() - 3600 * grace_hours
    indexes = [Index(directory, name) for name in (IMAGES, EXAMPLES)]
    for index in indexes:
        index.compact(grace_hours)
    folders = {table: pointer for table, (pointer, _) in schemas.TABLES.items()} | {"masks": "outline_batch"}
    old = {
        folder: [
            name
            for name in directory.names(f"batches/{folder}")
            if name[0].isdigit() and batches.written_at(name) <= before
        ]
        for folder in folders
    }
    if not any(old.values()):
        return
    rows = pd.concat([_needed(index, int(before * 1e9)) for index in indexes])
    for folder, pointer in folders.items():
        needed = set(rows[pointer].dropna().unique())
        for name in old[folder]:
            if name.removesuffix(".parquet") not in needed:
                directory.remove(f"batches/{folder}/{name}")
