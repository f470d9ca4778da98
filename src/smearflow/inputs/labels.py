"""Labelled images, from a table, from annotations with boxes, or from one folder per class."""

import os
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd

from smearflow.cell_types import names_a_type, spelling, type_named
from smearflow.errors import InputError
from smearflow.images import files
from smearflow.inputs import boxes, discovery, tables
from smearflow.paths import locate, open_path

TRAIN, TEST = "train", "test"
_SPLITS = {"": "", "train": TRAIN, "training": TRAIN} | dict.fromkeys(
    ("val", "valid", "validation", "test", "testing"), TEST
)
_TEXT_COLUMNS, _PLACE = ["path", "label", "sample", "patient", "split", "mask"], ["x", "y", *boxes.CORNERS]
COLUMNS = [*_TEXT_COLUMNS, *_PLACE]
_RED_CELL = re.compile(r"(rbc|erythrocyte|red(_blood)?(_cell)?)s?")

type Source = str | os.PathLike[str] | pd.DataFrame


def class_name(label: str) -> str:
    """One spelling for "Band Neutrophils" and "band_neutrophil".

    A name of the user's own, such as lymphoblast, stays.

    Parameters
    ----------
    label : str
        As a table or a folder's name has it.

    Returns
    -------
    str
        In lower case, with underscores between the words.

    Examples
    --------
    >>> class_name("Band Neutrophils"), class_name("Hairy cell")
    ('band_neutrophil', 'hairy_cell')
    """
    kind = type_named(label)
    if kind and spelling(label).startswith(kind):
        return kind
    return re.sub(r"\s+|(?<=\w)-(?=\w)", "_", label.strip().casefold())


def _images_in(folder: str) -> list[str]:
    return [address for path in discovery.find([folder]).path for address in files.parts(path)]


def _from_folder(folder: str) -> pd.DataFrame:
    paths = _images_in(folder)
    parts = [path.removeprefix(folder).split("/")[1:-1] for path in paths]
    split = [""] * len(parts)
    if all(below and below[0].casefold() in _SPLITS for below in parts):
        split, parts = [_SPLITS[below[0].casefold()] for below in parts], [below[1:] for below in parts]
    if not all(parts):
        raise InputError(f"{paths[parts.index([])]} lies in no class's folder. Give one folder per class, or a table.")
    if all(len(below) > 1 and names_a_type(below[1]) and not names_a_type(below[0]) for below in parts):
        parts = [below[1::-1] for below in parts]  # an analyser's export: each sample's folder holds the types
    labels, samples = [below[0] for below in parts], ["".join(below[1:2]) for below in parts]
    return pd.DataFrame({"path": paths, "label": labels, "sample": samples, "split": split})


@cache
def _by_folded_name(folder: Path) -> dict[str, Path]:
    return {child.name.casefold(): child for child in folder.iterdir()} if folder.is_dir() else {}


def _existing(base: str, given: str, *, folders: bool = False) -> str | None:
    """A table made on Windows may spell a path in any letter case."""
    path = given if "://" in given else f"{base}/{given}" if "://" in base else os.path.normpath(Path(base, given))
    path = path.replace(os.sep, "/")
    if open_path(files.file_of(path)).is_file() or (folders and open_path(path).is_dir()):
        return path
    found: Path | None = Path(Path(path).anchor)
    for part in Path(path).parts[1:]:
        found = found and _by_folded_name(found).get(part.casefold())
    return found.as_posix() if found and (folders or found.is_file()) else None


def _refuse(location: str, table: pd.DataFrame, wrong: pd.Series, column: str, cause: str) -> None:
    """Name the first wrong row, with its value of `column` in `cause`."""
    if wrong.any():
        line = wrong.idxmax()
        more = f" So do {wrong.sum() - 1} more rows." if wrong.sum() > 1 else ""
        raise InputError(f"{location}, row {line}: {cause.format(table[column][line])}{more}")


def _checked(source: str | pd.DataFrame, label: str, *, per_sample: bool) -> tuple[pd.DataFrame, str]:
    """A table with whole paths and known splits, and what messages call it."""
    location = source if isinstance(source, str) else tables.DATAFRAME
    base = source.rpartition("/")[0] if isinstance(source, str) else locate(".")
    label = tables.column_name(label)
    table = tables.read_table(source, [label] if per_sample else ["path", label])
    table = table.assign(label=table[label])
    table = table.assign(**{column: "" for column in _TEXT_COLUMNS if column not in table})
    if not per_sample:
        _refuse(location, table, table.label == "", "path", "{} has no label.")
    unknown = ~table.split.str.casefold().isin(_SPLITS)
    _refuse(location, table, unknown, "split", "it has the split {!r}, which is neither train, val nor test.")
    unnamed = (table.path == "") & ((table["sample"] == "") if per_sample else True)
    _refuse(location, table, unnamed, "path", "it names no file and no sample." if per_sample else "it names no file.")
    _by_folded_name.cache_clear()
    for column in ["path"] if per_sample else ["path", "mask"]:
        whole = {given: given and _existing(base, given, folders=per_sample) for given in table[column].unique()}
        found = table[column].map(whole)
        _refuse(location, table, found.isna(), column, "it names the file {!r}, which is missing.")
        table[column] = found
    return table.assign(split=table.split.str.casefold().map(_SPLITS)), location


def _with_boxes(table: pd.DataFrame) -> pd.DataFrame:
    """A box stands for the cell at its centre. Boxes of red cells are left out."""
    table = table.reindex(columns=COLUMNS)
    table = table.assign(
        x=table.x.fillna((table.x0 + table.x1 - 1) / 2), y=table.y.fillna((table.y0 + table.y1 - 1) / 2)
    )
    return table[table.x0.isna() | ~table.label.map(spelling).str.fullmatch(_RED_CELL.pattern)]


def _from_table(source: str | pd.DataFrame, label: str) -> pd.DataFrame:
    table, location = _checked(source, label, per_sample=False)
    corners = boxes.from_columns(table, location)
    is_box = (corners.x1 > corners.x0) & (corners.y1 > corners.y0)
    is_red = table.label.map(spelling).str.fullmatch(_RED_CELL.pattern)
    _refuse(location, table, corners.notna().any(axis=1) & ~is_box & ~is_red, "path", "its box in {} has no area.")
    points = {name: tables.numbers(table, name, location) for name in ("x", "y") if name in table}
    return _with_boxes(table[_TEXT_COLUMNS].assign(**points).join(corners))


def _split_of(path: str) -> str:
    """From the names of a data set's folders, such as `valid` and `train2017`."""
    names = (name.casefold().rstrip("0123456789") for name in path.split("/")[:-1])
    return next((_SPLITS[name] for name in names if _SPLITS.get(name)), "")


def _from_place(given: str | os.PathLike[str], label: str) -> pd.DataFrame:
    location = _table_or_folder(given)
    is_folder = open_path(location).is_dir()
    if not is_folder and not location.lower().endswith(boxes.SUFFIXES):
        return _from_table(location, label)
    if label != "label":
        raise InputError(f"{given} is no table, so it has no column {label}.")
    annotated, root = boxes.from_annotations(location)
    if len(annotated):
        return _with_boxes(annotated.assign(split=annotated.path.str.removeprefix(root).map(_split_of)))
    if not is_folder:
        raise InputError(f"{given} has no boxes in the form of COCO, Pascal VOC or YOLO.")
    return _from_folder(location)


def _table_or_folder(given: str | os.PathLike[str]) -> str:
    location = locate(given)
    if not open_path(location).exists():
        raise InputError(f"There is no table or folder {given}.")
    return f"{location}/labels.csv" if open_path(f"{location}/labels.csv").exists() else location


def tidy(table: pd.DataFrame) -> pd.DataFrame:
    """A label table with all of COLUMNS, one spelling for each class, and each cell once.

    Parameters
    ----------
    table : DataFrame
        With `path` and `label`. Columns that are not among COLUMNS are dropped.

    Returns
    -------
    DataFrame
        A missing text is "", and a missing place is NaN.

    Raises
    ------
    InputError
        If one cell has two labels.

    Examples
    --------
    >>> tidy(pd.DataFrame({"path": "1.jpg", "label": ["Blasts", "blast"]})).label.tolist()
    ['blast']
    """
    table = table.reindex(columns=COLUMNS).astype(dict.fromkeys(_TEXT_COLUMNS, "str") | dict.fromkeys(_PLACE, float))
    table = table.fillna(dict.fromkeys(_TEXT_COLUMNS, ""))
    cell = ["path", *_PLACE, "mask"]
    table = table.assign(label=table.label.map(class_name)).drop_duplicates([*cell, "label"], ignore_index=True)
    if len(twice := table[table.duplicated(cell, keep=False)].sort_values(cell)):
        raise InputError(f"{twice.path.iloc[0]} is labelled both {' and '.join(twice.label.iloc[:2])}.")
    return table


def _as_list(sources: Source | Sequence[Source]) -> list[Source]:
    listed = [sources] if isinstance(sources, str | os.PathLike | pd.DataFrame) else list(sources)
    if not listed:
        raise InputError("Give a table of labels, or a folder with one folder per class.")
    return listed


def read(sources: Source | Sequence[Source], label: str = "label") -> pd.DataFrame:
    """Read the labels of cells.

    Parameters
    ----------
    sources : one or more paths, URLs or DataFrames
        Tables, folders with a folder per class or a labels.csv, and COCO, Pascal VOC or YOLO data sets. A table's
        paths count from its own folder, and a DataFrame's from the working directory.
    label : str
        The tables' column that holds the label.

    Returns
    -------
    DataFrame
        COLUMNS, with a row for each cell. Every file exists. Points and boxes are in pixels of the upright image.

    Examples
    --------
    >>> read("labelled").label.value_counts().to_dict()  # a folder for each class
    {'eosinophil': 2, 'lymphocyte': 2}
    """
    found = [
        _from_table(source, label) if isinstance(source, pd.DataFrame) else _from_place(source, label)
        for source in _as_list(sources)
    ]
    table = tidy(pd.concat(found))
    if not len(table):
        raise InputError("The labels are all of red cells. Give boxes of white cells.")
    return table


def read_samples(sources: Source | Sequence[Source], label: str = "label") -> pd.DataFrame:
    """Read the labels of samples, such as diagnoses.

    Parameters
    ----------
    sources : one or more paths, URLs or DataFrames
        Tables whose rows name a `sample`, or a `path` to an image or a folder of images. Or folders with a folder
        per class, and in those a folder per sample.
    label : str
        The tables' column that holds the label. Rows where it is blank are left out.

    Returns
    -------
    DataFrame
        `path` (an image, or "" where only the sample is named), `label` as it was written, `sample`, `patient` and
        `split`. A folder's images have the folder's path as `sample`, unless the table gives one.
    """
    found = []
    for source in _as_list(sources):
        place = source if isinstance(source, pd.DataFrame) else _table_or_folder(source)
        if isinstance(place, str) and open_path(place).is_dir():
            found.append(_from_folder(place))
            continue
        table, _ = _checked(place, label, per_sample=True)
        folders = {path: _images_in(path) for path in table.path.unique() if path and open_path(path).is_dir()}
        table["sample"] = table["sample"].mask((table["sample"] == "") & table.path.isin(list(folders)), table.path)
        found.append(table.assign(path=[folders.get(path, path) for path in table.path]).explode("path"))
    table = pd.concat(found).reindex(columns=_TEXT_COLUMNS[:5]).fillna("").astype("str")
    return table[table.label != ""].drop_duplicates(ignore_index=True)
