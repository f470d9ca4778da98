"""Read a table as a spreadsheet saves it. Every value stays text, so that a sample named 007 stays 007."""

import csv
import datetime
import io
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any
from zipfile import BadZipFile

import charset_normalizer
import pandas as pd

from smearflow.cell_types import spelling
from smearflow.errors import InputError
from smearflow.paths import open_path

MOST_BYTES = 200_000_000
MOST_ROWS = 1_000_000
DATAFRAME = "The DataFrame"  # what messages call a table that is no file
_HEADER_WITHIN = 20
_DELIMITERS = ",;\t|"
_ALIASES: Mapping[str, tuple[str, ...]] = {
    "path": ("file", "filename", "file_name", "file_path", "filepath", "image", "image_path", "image_name", "folder"),
    "label": ("class", "cell_type", "type", "class_name", "label_name", "category", "kind"),
    "sample": (
        *("sample_id", "sample_name", "sample_no", "sample_number", "specimen", "specimen_id"),
        *("accession", "accession_number", "slide", "slide_id"),
    ),
    "patient": ("patient_id",),
}
_NO_VALUE = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_SPACE_IN_NUMBER = r"(?<=\d)[\s'’](?=\d{3}(?!\d))"
_WITH_POINT = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d*)?|\.\d+)(e[+-]?\d+)?")
_WITH_COMMA = re.compile(r"[+-]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)(e[+-]?\d+)?")

Rows = Iterator[tuple[int, list[str]]]


def column_name(heading: str) -> str:
    """A heading as `read_table` spells it.

    Parameters
    ----------
    heading : str
        As the file has it.

    Returns
    -------
    str
        In lower case, with underscores between the words.

    Examples
    --------
    >>> column_name("Sample ID"), column_name("Blasts (%)")
    ('sample_id', 'blasts_percent')
    """
    if "%" in heading:
        return f"{spelling(heading)}_percent".lstrip("_")
    return spelling(heading)


def _header(cells: Iterable[str], required: Collection[str]) -> list[str]:
    names = [column_name(cell) for cell in cells]
    for name, aliases in _ALIASES.items():
        found = [alias for alias in aliases if alias in names and alias not in required]
        if found and name not in names and (name != "label" or name in required):  # a sheet's "type" is its own
            names[names.index(found[0])] = name
    return names


def _as_text(value: Any, number_format: str = "") -> str:
    """A typed value as a spreadsheet shows it, but with all its digits, and dates as year-month-day."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if "%" in re.sub(r'"[^"]*"|\\.', "", number_format):
        return f"{100 * value:.12g}%"
    if float(value).is_integer():
        return str(int(value)).zfill(len(number_format) if set(number_format) == {"0"} else 0)
    return str(value)


def _sheets(content: bytes) -> Iterator[Iterable[list[str]]]:
    import openpyxl  # type: ignore[import-untyped]  # slow to import

    for sheet in openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
        sheet.reset_dimensions()  # some programs state too few rows
        yield ([_as_text(cell.value, cell.number_format or "") for cell in row] for row in sheet.iter_rows())


def _readings(location: str) -> Iterable[Iterable[list[str]]]:
    """The rows, once for each of a workbook's sheets, or for each way in which text might be split."""
    path = open_path(location)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{location} is over the limit of {MOST_BYTES // 10**6} MB for a table.")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{location} is a kind of spreadsheet that smearflow does not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return _sheets(path.read_bytes())
    text = str(
        charset_normalizer.from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
        or ""
    )
    return (
        csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True, strict=True)
        for mark in _DELIMITERS
    )


def _frame(location: str, heading: list[str], rows: Rows, required: Collection[str]) -> pd.DataFrame:
    names, first = _header(heading, required), spelling(heading[0])
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{location} has two columns named {twice[0]!r}.")
    kept = {}
    for line, cells in rows:
        values = [unicodedata.normalize("NFC", cell.strip(" \t\r\n\0\xa0")) for cell in cells]
        if any(values[len(names) :]):
            raise InputError(
                f"{location}, row {line}: more values than the header has columns. Put quotes round the value."
            )
        if any(values) and (
            spelling(values[0]) != first or _header(values, required) != names
        ):  # a header may come again
            kept[line] = (values + [""] * len(names))[: len(names)]
        if len(kept) > MOST_ROWS:
            raise InputError(f"{location} is over the limit of {MOST_ROWS:,} rows.")
    if not kept:
        raise InputError(f"{location} has a header but no rows.")
    table = pd.DataFrame(list(kept.values()), list(kept), names, dtype="str").drop(columns="", errors="ignore")
    return table.assign(**{name: table[name].str.replace("\\", "/") for name in ("path", "mask") if name in table})


def _find_header(rows: Rows, required: Collection[str]) -> list[str]:
    """The first row that names the required columns, or nothing. Rows above it are titles."""
    try:
        for _, cells in islice(rows, _HEADER_WITHIN):
            if set(required) <= set(_header(cells, required)):
                return cells
    except csv.Error:  # quotes make no sense under the wrong delimiter
        pass
    return []


def _rows_of(table: pd.DataFrame) -> Iterator[list[str]]:
    named_index = all(name is not None and name not in table for name in table.index.names)
    table = table.reset_index() if named_index else table
    yield [str(name) for name in table.columns]
    for row in table.itertuples(index=False):
        yield [_as_text(value) for value in row]


def read_table(source: str | pd.DataFrame, required: Collection[str]) -> pd.DataFrame:
    """Read a table, with any of the usual delimiters and encodings, and past any title rows.

    Parameters
    ----------
    source : str or DataFrame
        The path or URL of a CSV or .xlsx file, or a table itself.
    required : collection of str
        The columns that it must have, spelled as by `column_name`. The first row that has them is the header.

    Returns
    -------
    DataFrame
        Of text, without blank rows, indexed by the row's number in the file, where the first is 1.

    Examples
    --------
    >>> read_table(pd.DataFrame({"Sample ID": [7], "Blasts %": [2.5]}), ["sample"]).to_dict("records")
    [{'sample': '7', 'blasts_percent': '2.5'}]
    """
    location = source if isinstance(source, str) else DATAFRAME
    try:
        readings = _readings(source) if isinstance(source, str) else [_rows_of(source)]
        numbered: list[Rows] = [enumerate(reading, 1) for reading in readings]
        headings = [_find_header(rows, required) for rows in numbered]
        found = [(heading, rows) for heading, rows in zip(headings, numbered, strict=True) if heading]
        if found:
            # "sample;" also names a sample when it is split at commas, so the delimiter is the one that splits most.
            heading, rows = found[0] if len(found[0][0]) > 1 else max(found, key=lambda pair: len(pair[0]))
            table = _frame(location, heading, rows, required)
            table.attrs["typed"] = not isinstance(source, str) or source.lower().endswith((".xlsx", ".xlsm"))
            return table
    except InputError:
        raise
    except csv.Error as error:
        raise InputError(f"{location} has a quotation mark that is not closed, or is out of place: {error}.") from error
    except (OSError, ValueError, KeyError, BadZipFile) as error:
        raise InputError(f"Could not read {location}: {getattr(error, 'strerror', None) or error}.") from error
    columns = "columns" if len(required) > 1 else "column"
    raise InputError(f"{location} has no header row with the {columns} {' and '.join(required)}.")


def is_percent(table: pd.DataFrame, column: str) -> bool:
    """Whether a column of a table from `read_table` has a percent sign in its heading or its values.

    Parameters
    ----------
    table : DataFrame
        Its values are text.
    column : str
        As `column_name` spells it.

    Returns
    -------
    bool

    Examples
    --------
    >>> table = pd.DataFrame({"blasts": ["12%"], "monocytes": ["7"]})
    >>> is_percent(table, "blasts"), is_percent(table, "monocytes")
    (True, False)
    """
    return column.endswith("percent") or bool(table[column].str.contains("%").any())


def _bare(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().replace("%", "").strip()
    return re.sub(_SPACE_IN_NUMBER, "", re.sub("[−–—]", "-", text))


def _meanings(text: str) -> dict[str, float]:
    """What a number means if the decimal mark is a point, and if it is a comma."""
    meanings = {}
    if _WITH_POINT.fullmatch(text):
        meanings["."] = float(text.replace(",", ""))
    if _WITH_COMMA.fullmatch(text):
        meanings[","] = float(text.replace(".", "").replace(",", "."))
    return meanings


def _marks_shown(values: pd.Series) -> set[str]:
    """The decimal marks of the numbers that can be read in only one way."""
    meanings = (_meanings(_bare(text)) for text in values.unique())
    return {mark for own in meanings if len(own) == 1 for mark in own}


def numbers(table: pd.DataFrame, column: str, location: str) -> pd.Series:
    """A column's numbers, with decimal points or commas, groups of thousands and percent signs.

    Parameters
    ----------
    table : DataFrame
        From `read_table`.
    column : str
    location : str
        What messages call the table.

    Returns
    -------
    Series of float
        12.5 for "12,5 %". NaN where the cell is blank or says "n/a".

    Raises
    ------
    InputError
        For a value that is no number, or one such as "1,234" whose meaning no other number of the table settles.

    Examples
    --------
    >>> numbers(pd.DataFrame({"wbc": ["12,5 %", "1 234", "1,234", ""]}), "wbc", "sheet.csv").tolist()
    [12.5, 1234.0, 1.234, nan]
    """
    parsed: dict[str, float] = {}
    marks: set[str] | None = None
    for line, written in table[column].drop_duplicates().items():
        meanings = _meanings(text := _bare(written))
        if not meanings and text not in _NO_VALUE:
            raise InputError(f"{location}, row {line}: it has {written!r} for {column}, which is no number.")
        if len(set(meanings.values())) > 1:
            if marks is None:
                marks = _marks_shown(table[column]) or _marks_shown(table.drop(columns=column).stack())
            if table.attrs.get("typed") and "." in text:
                meanings = {".": meanings["."]}
            elif len(marks) == 1:
                meanings = {mark: meanings[mark] for mark in marks}
            else:
                raise InputError(
                    f"{location}, row {line}: {written!r} for {column} could be {meanings['.']:g} or "
                    f"{meanings[',']:g}. Write it without a mark for thousands, or with more or fewer decimals."
                )
        parsed[written] = next(iter(meanings.values()), float("nan"))
    return table[column].map(parsed).astype(float)
