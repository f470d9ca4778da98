"""People's work as it lies on disk: an immutable file per action, in a folder per sample.

An action has a row for each cell that it touches. A row names the image's content and a point in it, never a cell's
number, so it holds whatever is segmented later. An undo is one more action.
"""

import json
import uuid
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache

import pandas as pd
import pyarrow as pa

from smearflow.storage.directory import StoreDirectory

FOLDER = "work"
NOT_A_CELL = "not_a_cell"
OTHER = "other"  # the label of a white cell whose class is mapped to no built-in type

# The kinds of row. For each cell and kind the newest row wins, and one with no value returns to the model's answer.
LABEL, COUNT, REMARK, ADD = "label", "count", "remark", "add"
RED_CELL, PLATELET = "red_cell", "platelet"
COMMENT, SIGN, UNDO = "comment", "sign", "undo"
COUNTED, DUPLICATE = "counted", "duplicate"  # the values of COUNT

_TEXT = pa.large_string()
SCHEMA = pa.schema(
    dict.fromkeys(("action_id", "kind", "content_hash"), _TEXT)
    | {"x": pa.float64(), "y": pa.float64(), "value": _TEXT, "own_class": _TEXT, "who": _TEXT}
    | {"when": pa.timestamp("us", "UTC"), "crop": pa.binary(), "details": _TEXT}
)
_READ = SCHEMA.append(pa.field("sample_id", _TEXT))
_IDENTITY = ["sample_id", "action_id", "kind", "content_hash", "x", "y"]
_TIME = "%Y%m%dT%H%M%S%f"


def _names(directory: StoreDirectory, sample_id: str) -> list[str]:
    return [name for name in directory.names(f"{FOLDER}/{sample_id}") if name.endswith(".parquet") and name[0] != "."]


def ids(directory: StoreDirectory, sample_id: str) -> list[str]:
    """The ids of a sample's actions, oldest first. No file is read."""
    return [name.partition(".")[0] for name in _names(directory, sample_id)]


@lru_cache(20_000)
def _file(directory: StoreDirectory, sample_id: str, name: str) -> pa.Table:
    table = directory.get_table(f"{FOLDER}/{sample_id}/{name}")
    return table.append_column(_READ.field("sample_id"), pa.array([sample_id] * len(table), _TEXT))


def samples_with_work(directory: StoreDirectory) -> list[str]:
    """The `sample_id` of every sample that a person has worked on, whether or not it still has images."""
    return [name for name in directory.names(FOLDER) if name[0] != "."]


def _worth_listing(directory: StoreDirectory, sample_ids: Iterable[str]) -> list[str]:
    """Of many samples, one listing tells which have work. A few are cheaper to look at one by one."""
    wanted = list(sample_ids)
    if len(wanted) <= 4:
        return wanted
    return sorted(set(wanted).intersection(samples_with_work(directory)))


def stamps(directory: StoreDirectory, sample_ids: Iterable[str]) -> pd.Series:
    """By `sample_id`: a text that changes with every action, and is empty before the first. No file is read."""
    wanted = list(sample_ids)
    listed = {sample_id: _names(directory, sample_id) for sample_id in _worth_listing(directory, wanted)}
    found = {
        sample_id: uuid.uuid5(uuid.NAMESPACE_OID, "".join(names)).hex for sample_id, names in listed.items() if names
    }
    return pd.Series([found.get(sample_id, "") for sample_id in wanted], wanted, dtype="str")


def _undone(rows: pd.DataFrame) -> list[bool]:
    """Newest first, so that an undo which was itself undone has no effect."""
    undone = set()
    undos = rows[rows.kind == UNDO].iloc[::-1]
    for sample_id, action_id, target in zip(undos.sample_id, undos.action_id, undos.value, strict=True):
        if (sample_id, action_id) not in undone:
            undone.add((sample_id, target))
    return [key in undone for key in zip(rows.sample_id.tolist(), rows.action_id.tolist(), strict=True)]


def read(directory: StoreDirectory, sample_ids: Iterable[str]) -> pd.DataFrame:
    """Everything that people did to some samples, oldest first.

    Parameters
    ----------
    directory : StoreDirectory
    sample_ids : iterable of str
        Only these samples' folders are read.

    Returns
    -------
    DataFrame
        The columns of `SCHEMA`, `sample_id` and `undone`.
    """
    tables = [
        _file(directory, sample_id, name)
        for sample_id in _worth_listing(directory, sample_ids)
        for name in _names(directory, sample_id)
    ]
    rows: pd.DataFrame = pa.concat_tables([_READ.empty_table(), *tables]).combine_chunks().to_pandas(use_threads=False)
    if tables:
        rows = rows.drop_duplicates(_IDENTITY).sort_values("action_id", kind="stable", ignore_index=True)
    return rows.assign(undone=pd.array(_undone(rows), bool))


def append(
    directory: StoreDirectory, rows: Mapping[str, Sequence[Mapping[str, object]]], who: str, tag: str | None = None
) -> str:
    """Store one action.

    Parameters
    ----------
    directory : StoreDirectory
    rows : mapping
        By `sample_id`, rows of `SCHEMA` without `action_id`, `who` and `when`.
    who : str
        The person's name.
    tag : str, optional
        Letters and digits that end the id, by which a sender knows its own actions. Default: random.

    Returns
    -------
    str
        The action's id. It sorts after those of the samples' earlier actions, even if the clock was put back.
    """
    now = datetime.now(UTC)
    earlier = [name.partition("-")[0] for sample_id in rows for name in _names(directory, sample_id)[-1:]]
    after = [datetime.strptime(text, _TIME).replace(tzinfo=UTC) + timedelta(microseconds=1) for text in earlier]
    action_id = f"{max([now, *after]):{_TIME}}-{tag or uuid.uuid4().hex[:8]}"
    for sample_id, own in rows.items():
        stamped = [{**row, "action_id": action_id, "who": who, "when": now} for row in own]
        directory.put_table(f"{FOLDER}/{sample_id}/{action_id}.parquet", pa.Table.from_pylist(stamped, SCHEMA))
    return action_id


def put_copies(directory: StoreDirectory, sample_id: str, rows: pd.DataFrame) -> None:
    """Write rows of existing actions into a sample's folder. Writing the same rows again changes nothing."""
    for action_id, own in rows.groupby("action_id"):
        digest = uuid.uuid5(uuid.NAMESPACE_OID, own[[*_IDENTITY[2:], "details"]].to_csv(index=False)).hex[:12]
        table = pa.Table.from_pandas(own[SCHEMA.names], SCHEMA, preserve_index=False).replace_schema_metadata()
        directory.put_table(f"{FOLDER}/{sample_id}/{action_id}.{digest}.parquet", table)


def with_undos(chosen: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """`chosen`, then the undos among `rows` that concern it, and the undos of those."""
    undos = rows[(rows.kind == UNDO) & rows.value.isin(chosen.action_id)]
    return pd.concat([chosen, with_undos(undos, rows)]) if len(undos) else chosen


def carry(directory: StoreDirectory, moves: pd.DataFrame) -> None:
    """Let the work on some images follow them to another sample, or to another hash of the same picture.

    Parameters
    ----------
    directory : StoreDirectory
    moves : DataFrame
        `old_sample_id`, `old_content_hash`, `sample_id` and `content_hash` of each image.
    """
    moves = moves[(moves.old_sample_id != moves.sample_id) | (moves.old_content_hash != moves.content_hash)]
    work = read(directory, moves.old_sample_id.unique())
    for (old, new), moved in moves[moves.old_sample_id.isin(work.sample_id)].groupby(["old_sample_id", "sample_id"]):
        own, new_hash = work[work.sample_id == old], dict(zip(moved.old_content_hash, moved.content_hash, strict=True))
        chosen = own[own.content_hash.isin(new_hash)]
        put_copies(directory, str(new), with_undos(chosen.assign(content_hash=chosen.content_hash.map(new_hash)), own))


def _without_cells(details: str, content_hashes: Collection[str]) -> str:
    result = json.loads(details)
    return json.dumps(result | {"cells": [c for c in result["cells"] if c["content_hash"] not in content_hashes]})


def forget(directory: StoreDirectory, sample_id: str, content_hashes: Collection[str] | None = None) -> None:
    """Delete a sample's work, or what concerns some of its images. A stop in the middle is finished by a second call.

    Parameters
    ----------
    directory : StoreDirectory
    sample_id : str
    content_hashes : collection of str, optional
        The images. Their cells also leave the signed results, whose totals stay. Default: everything of the sample.
    """
    if content_hashes is None:
        directory.remove(f"{FOLDER}/{sample_id}")
    else:
        hashes = set(content_hashes)
        for name in _names(directory, sample_id):
            rows = _file(directory, sample_id, name).to_pandas()
            kept = rows[~rows.content_hash.isin(hashes)].copy()
            for at in kept.index[kept.kind == SIGN]:
                kept.loc[at, "details"] = _without_cells(kept.details[at], hashes)
            if not kept.equals(rows):
                put_copies(directory, sample_id, kept)
                directory.remove(f"{FOLDER}/{sample_id}/{name}")
    _file.cache_clear()
