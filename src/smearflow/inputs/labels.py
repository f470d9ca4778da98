"""Labelled images, from a table or from one folder per class."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from smearflow.cell_types import names_a_type, spelling, type_named
from smearflow.errors import InputError
from smearflow.inputs import discovery
from smearflow.inputs.tables import read_table
from smearflow.paths import locate, open_path

TRAIN, TEST = "train", "test"
_SPLITS = {"": "", "train": TRAIN, "training": TRAIN} | dict.fromkeys(
    ("val", "valid", "validation", "test", "testing"), TEST
)
COLUMNS = ["path", "label", "sample", "patient", "split", "mask", "x", "y"]


def class_name(label: str) -> str:
    """One spelling for "Band Neutrophils" and "band_neutrophil".

    A name of the user's own, such as lymphoblast, stays.
    """
    kind = type_named(label)
    return (
        kind
        if kind and spelling(label).startswith(kind)
        else re.sub(r"\s+|(?<=\w)-(?=\w)", "_", label.strip().casefold())
    )


def _from_folder(folder: str) -> pd.DataFrame:
    files = discovery.find([folder])
    parts = [path.removeprefix(folder).split("/")[1:-1] for path in files.path]
    split = [""] * len(parts)
    if all(below and below[0].casefold() in _SPLITS for below in parts):
        split, parts = [_SPLITS[below[0].casefold()] for below in parts], [below[1:] for below in parts]
    if not all(parts):
        raise InputError(
            f"{files.path[parts.index([])]} lies in no class's folder. Give one folder per class, or a table."
        )
    if all(len(below) > 1 and names_a_type(below[1]) and not names_a_type(below[0]) for below in parts):
        parts = [below[1::-1] for below in parts]  # an analyser's export: each sample's folder holds the types
    labels, samples = [below[0] for below in parts], ["".join(below[1:2]) for below in parts]
    return pd.DataFrame({"path": files.path, "label": labels, "sample": samples, "split": split})


@cache
def _by_folded_name(folder: Path) -> dict[str, Path]:
    return {child.name.casefold(): child for child in folder.iterdir()} if folder.is_dir() else {}


def _existing(base: str, given: str) -> str | None:
    """A table made on Windows may spell a path in any letter case."""
    path = given if "://" in given else f"{base}/{given}" if "://" in base else os.path.normpath(Path(base, given))
    if open_path(path).is_file():
        return path
    found: Path | None = Path("/")
    for part in Path(path).parts[1:]:
        found = found and _by_folded_name(found).get(part.casefold())
    return found.as_posix() if found and found.is_file() else None


def _from_table(location: str) -> pd.DataFrame:
    table = read_table(location, ["path", "label"]).reindex(columns=COLUMNS, fill_value="")
    _by_folded_name.cache_clear()

    def refuse(wrong: pd.Series, column: str, cause: str) -> None:
        if wrong.any():
            line, more = wrong.idxmax(), f" So do {wrong.sum() - 1} more rows." * int(wrong.sum() > 1)
            raise InputError(f"{location}, row {line}: {cause.format(table[column][line])}{more}")

    refuse(table.label == "", "path", "{} has no label.")
    refuse(
        ~table.split.str.casefold().isin(_SPLITS),
        "split",
        "it has the split {!r}, which is neither train, val nor test.",
    )
    for column in ("path", "mask"):
        found = table[column].map(lambda given: given and _existing(location.rpartition("/")[0], given))
        refuse(found.isna() | ((found == "") & (column == "path")), column, "it names the file {!r}, which is missing.")
        table[column] = found
    for column in ("x", "y"):
        numbers = pd.to_numeric(table[column].str.replace(",", "."), errors="coerce")
        refuse(numbers.isna() & (table[column] != ""), column, f"it has {{!r}} for {column}, which is no number.")
        table[column] = numbers
    return table.assign(split=table.split.str.casefold().map(_SPLITS))


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """All of COLUMNS, and each cell once."""
    table = (
        table.reindex(columns=COLUMNS)
        .astype(dict.fromkeys(COLUMNS[:6], "str") | {"x": float, "y": float})
        .fillna(dict.fromkeys(COLUMNS[:6], ""))
    )
    table = table.assign(label=table.label.map(class_name)).drop_duplicates(
        ["path", "x", "y", "label"], ignore_index=True
    )
    if len(twice := table[table.duplicated(["path", "x", "y"], keep=False)].sort_values("path")):
        raise InputError(f"{twice.path.iloc[0]} is labelled both {' and '.join(twice.label.iloc[:2])}.")
    return table


def read(locations: Sequence[str | os.PathLike[str]]) -> pd.DataFrame:
    """Every file is known to exist once this returns. A folder that holds a labels.csv stands for that table."""
    tables = []
    for given in locations:
        location = locate(given)
        path = open_path(location)
        if not path.exists():
            raise InputError(f"There is no table or folder {given}.")
        if path.is_dir() and not (path / "labels.csv").exists():
            tables.append(_from_folder(location))
        else:
            tables.append(_from_table(f"{location}/labels.csv" if path.is_dir() else location))
    if not tables:
        raise InputError("Give a table of labels, or a folder with one folder per class.")
    return tidy(pd.concat(tables))
