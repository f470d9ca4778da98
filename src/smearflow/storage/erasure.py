"""Erase images from the indexes and the batches, leaving no old file that holds them. Every step can be repeated."""

from collections.abc import Collection

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.storage import batches, masks, schemas, sheet_columns
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import EXAMPLES, IMAGES, Index

_HISTORY = [*schemas.KEY, "state", "content_hash", "attributes", "written_ns"]


def history(index: Index) -> pd.DataFrame:
    """What erasing must know of every row that was ever written, with `in_force`."""
    rows = index.history(_HISTORY).sort_values("written_ns", ignore_index=True)
    return rows.assign(in_force=~rows.duplicated(schemas.KEY, keep="last") & (rows.state != schemas.GONE))


def is_of_files(rows: pd.DataFrame, files: Collection[tuple[str, str]]) -> pd.Series:
    """Whether each row has one of some pairs of `sample_id` and `path`."""
    return pd.Series(pd.MultiIndex.from_frame(rows[["sample_id", "path"]]).isin(list(files)), rows.index)


def from_index(
    directory: StoreDirectory,
    sample_ids: Collection[str],
    files: Collection[tuple[str, str]],
    content_hashes: Collection[str],
    patients: Collection[str],
) -> None:
    """Erase the rows of some samples and files, and the superseded rows that have their contents or patients.

    Parameters
    ----------
    directory : StoreDirectory
    sample_ids : collection of str
    files : collection of (sample_id, path)
    content_hashes : collection of str
        They also leave the examples that models were trained and tested on.
    patients : collection of str
    """
    index = Index(directory)
    rows = history(index)
    theirs = [
        text for text in rows.attributes.dropna().unique() if sheet_columns.parse(text).get("patient") in patients
    ]
    stale = ~rows.in_force & (rows.content_hash.isin(content_hashes) | rows.attributes.isin(theirs))
    # All of a file's superseded rows go together, or an older one would come back into force.
    stale = ~rows.in_force & is_of_files(rows, set(zip(rows.sample_id[stale], rows.path[stale], strict=True)))
    index.erase(rows[stale | rows.sample_id.isin(sample_ids) | is_of_files(rows, files)])
    examples = Index(directory, EXAMPLES)
    rows = history(examples)
    examples.erase(rows[rows.path.isin(rows.path[rows.content_hash.isin(content_hashes)])])


def _holding(directory: StoreDirectory, table: str, unwanted: pa.Array) -> list[str]:
    """Every batch is looked at, since a stopped run leaves some that no index names."""
    names = [name.removesuffix(".parquet") for name in directory.names(f"batches/{table}") if name[0].isdigit()]

    def holds(batch: str) -> bool:
        return pc.is_in(batches.read(directory, table, batch, ["content_hash"])[0], unwanted).to_numpy().any()  # type: ignore[no-any-return]

    return list(filter(holds, names))


def from_batches(directory: StoreDirectory, content_hashes: Collection[str]) -> None:
    """Erase the crops, masks and measurements of some contents, which the indexes must no longer name."""
    unwanted = pa.array(list(content_hashes), pa.large_string())
    places = ["outline_batch", "mask_array", "mask_slot"]
    slots = pd.concat([Index(directory, name).history(places) for name in (IMAGES, EXAMPLES)]).dropna()
    for batch in _holding(directory, "outlines", unwanted):  # before the outlines, by which they are found
        masks.keep_only(directory, batch, slots[slots.outline_batch == batch])
    with_outlines = {name.removesuffix(".parquet") for name in directory.names("batches/outlines")}
    for batch in set(directory.names("batches/masks")) - with_outlines:
        if batch[0].isdigit() and batches.is_abandoned(batch):  # whose they are is not known
            directory.remove(f"batches/masks/{batch}")
    for table in schemas.TABLES:
        for batch in _holding(directory, table, unwanted):
            rows = batches.read(directory, table, batch)
            batches.write(directory, table, batch, rows.filter(pc.invert(pc.is_in(rows["content_hash"], unwanted))))
