"""Read a table as a spreadsheet saves it. Every value stays text, so that a sample named 007 stays 007."""

import csv
import io
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from itertools import islice
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd

from smearflow.cell_types import spelling
from smearflow.errors import InputError
from smearflow.paths import open_path

MOST_BYTES = 200_000_000
MOST_ROWS = 1_000_000
_HEADER_WITHIN = 20
_ALIASES: Mapping[str, tuple[str, ...]] = {
    "path": ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path", "folder"),
    "label": ("class", "cell_type", "type"),
    "sample": ("sample_id", "sample_name"),
    "patient": ("patient_id",),
}


def _header(cells: Iterable[str]) -> list[str]:
    names = [spelling(cell) for cell in cells]
    for name, aliases in _ALIASES.items():
        if name not in names and (alias := next((alias for alias in aliases if alias in names), None)):
            names[names.index(alias)] = name
    return names


def _readings(location: str) -> Iterable[Iterable[list[str]]]:
    """The rows, once for each way in which the file might be split."""
    path = open_path(location)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{location} is over the limit of {MOST_BYTES // 10**6} MB for a table.")
    if path.suffix.lower() == ".xlsx":
        sheet = pd.read_excel(
            io.BytesIO(path.read_bytes()), header=None, dtype=str, na_filter=False, nrows=MOST_ROWS + _HEADER_WITHIN
        )
        return [sheet.to_numpy().tolist()]
    text = str(
        charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        or ""
    )
    return (
        csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True, strict=True)
        for mark in ",;\t|"
    )


def _frame(location: str, first: str, names: list[str], rows: Iterable[tuple[int, list[str]]]) -> pd.DataFrame:
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{location} has two columns named {twice[0]!r}.")
    kept = {}
    for line, cells in rows:
        values = [unicodedata.normalize("NFC", cell.strip(" \t\r\n\0\xa0")) for cell in cells]
        if any(values[len(names) :]):
            raise InputError(
                f"{location}, row {line}: more values than the header has columns. Put quotes round the value."
            )
        if any(values) and (spelling(values[0]) != first or _header(values) != names):  # a header may come again
            kept[line] = (values + [""] * len(names))[: len(names)]
        if len(kept) > MOST_ROWS:
            raise InputError(f"{location} is over the limit of {MOST_ROWS:,} rows.")
    if not kept:
        raise InputError(f"{location} has a header but no rows.")
    table = pd.DataFrame(list(kept.values()), list(kept), names, dtype="str").drop(columns="", errors="ignore")
    return table.assign(**{name: table[name].str.replace("\\", "/") for name in ("path", "mask") if name in table})


def _find_header(rows: Iterable[tuple[int, list[str]]], required: Collection[str]) -> list[str] | None:
    try:
        return next((cells for _, cells in islice(rows, _HEADER_WITHIN) if set(required) <= set(_header(cells))), None)
    except csv.Error:  # quotes make no sense under the wrong delimiter
        return None


def read_table(location: str, required: Collection[str]) -> pd.DataFrame:
    """Columns in lower case, without blank rows, indexed by the row's number in the file."""
    try:
        for reading in _readings(location):
            rows = enumerate(reading, 1)
            if cells := _find_header(rows, required):
                return _frame(location, spelling(cells[0]), _header(cells), rows)
    except InputError:
        raise
    except csv.Error as error:
        raise InputError(f"{location} has a quotation mark that is not closed, or is out of place: {error}.") from error
    except (OSError, ValueError, BadZipFile) as error:
        raise InputError(f"Could not read {location}: {getattr(error, 'strerror', None) or error}.") from error
    raise InputError(
        f"{location} has no header row with the column{'s' * (len(required) > 1)} {' and '.join(required)}."
    )
