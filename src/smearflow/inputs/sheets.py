"""A sample sheet: which files belong to which sample, and what else is known of each sample."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from smearflow.differential.sheet_values import READERS
from smearflow.errors import InputError
from smearflow.images import files as image_files
from smearflow.inputs.dates import dates
from smearflow.inputs.tables import numbers, read_table
from smearflow.paths import locate
from smearflow.storage.names import NAMED
from smearflow.storage.sheet_columns import is_identifier

type Attributes = dict[str, Any]  # as JSON holds them; None where the sheet is blank
_NO_VALUE = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "unknown")
_EXPONENT = r"\d(\.\d+)?[Ee][+-]?\d+"
_OTHER_HEADINGS = {
    "wbc": r"wbc(_count)?(_(x_?)?10_?(e?9|⁹)_l|_g_l)?",
    "age": r"age_(in_)?(years?|yrs?|y)",
    "date": r"(sample|sampling|collection|collected|draw)_date|date_(of_)?(collection|collected|sampling|sampled)",
}


def _key(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.normpath(path)).casefold()


def _nearest(samples: dict[str, str], path: str) -> str | None:
    while path and path not in samples:
        path = path.rpartition("/")[0]
    return samples.get(path)


def _with_folders(paths: Iterable[str]) -> set[str]:
    places = set()
    for path in paths:
        while path and path not in places:
            places.add(path)
            path = path.rpartition("/")[0]
    return places


def _with_usual_headings(table: pd.DataFrame) -> pd.DataFrame:
    for name, pattern in _OTHER_HEADINGS.items():
        others = [column for column in table.columns if re.fullmatch(pattern, column)]
        if name not in table and len(others) == 1:
            table = table.rename(columns={others[0]: name})
    return table


def _meanings(table: pd.DataFrame, column: str, location: str) -> dict[str, Any]:
    """What each text of a column stands for: a number, a date as year-month-day, or None. Text stands for itself."""
    blank = table[column].str.casefold().isin(_NO_VALUE)
    values, found = table[column][~blank].drop_duplicates(), dict[str, Any].fromkeys(table[column][blank].unique())
    if column in READERS:
        for line, text in values.items():
            try:
                found[text] = READERS[column](float(text) if re.fullmatch(_EXPONENT, text) else text)
            except InputError as error:
                raise InputError(f"{location}, row {line}, {column}: {error}") from None
        return found
    if "date" in column.split("_") and (column == "date" or values.str.contains(r"\d[-/. ]\w+[-/. ,]+\d").all()):
        return found | {text: day.isoformat() for text, day in dates(values, location).items()}
    if column == "patient":  # two unknown patients are not one, but Na and Nan are names
        return {text: None for text in found if text.casefold() not in ("na", "nan")}
    if not is_identifier(column) and not values.str.fullmatch(r"0\d+|\d{10,}").any():
        with suppress(InputError):
            parsed = numbers(table, column, location).reindex(values.index)
            return found | {
                text: int(n) if n.is_integer() else n for text, n in zip(values, parsed, strict=True) if n == n
            }
        with suppress(InputError):
            return found | {text: day.isoformat() for text, day in dates(values, location).items()}
    return {"": None}


def _attributes(table: pd.DataFrame, location: str) -> dict[str, Attributes]:
    """By sample: the other columns. One that differs from image to image of a sample is left out."""
    said: dict[str, Attributes] = {name: {} for name in table["sample"].unique()}
    for column in table.columns.drop(["sample", "path"], errors="ignore"):
        meanings, values = _meanings(table, column, location), defaultdict[str, set[Any]](set)
        for name, text in set(zip(table["sample"].tolist(), table[column].tolist(), strict=True)):
            values[name] |= {meanings.get(text, text)} - {None}
        mixed = sorted(name for name, own in values.items() if len(own) > 1)
        if mixed and column in ("patient", "date", *READERS):
            first, second, *_ = sorted(map(str, values[mixed[0]]))
            what = "patients" if column == "patient" else f"values of {column}"
            raise InputError(f"{location} gives the sample {mixed[0]} two {what}: {first} and {second}.")
        if not mixed:
            for name, own in values.items():
                said[name][column] = next(iter(own), None)
    return said


@dataclass(frozen=True)
class Sheet:
    """A table with the column `sample`, and perhaps `path`."""

    location: str
    table: pd.DataFrame
    attributes: dict[str, Attributes]  # by sample

    @classmethod
    def read(cls, location: str) -> Sheet:
        """Read and check a CSV or Excel file."""
        table = _with_usual_headings(read_table(location, ["sample"]))
        if (blank := table.index[table["sample"] == ""]).size:
            raise InputError(f"{location}, row {blank[0]}: the sample is blank.")
        return cls(locate(location), table, _attributes(table, location))

    @property
    def has_paths(self) -> bool:
        """Without them a sheet only describes samples, by their names."""
        return "path" in self.table

    @cached_property
    def _by_place(self) -> dict[str, str]:
        folder = self.location.rpartition("/")[0]
        rows = zip(self.table.get("path", []), self.table["sample"], strict=False)
        return {_key(posixpath.join(folder, path)): sample for path, sample in rows if path}

    def gives(self, path: str, sample: str) -> bool:
        """Whether a row with a whole path, or one from the sheet's own folder, gives a file to a sample."""
        return _nearest(self._by_place, _key(path)) == sample

    def describe(self, samples: Collection[tuple[str, str]]) -> dict[str, Attributes]:
        """By origin, what the sheet says of some samples, each given as its origin and its name.

        A row names a sample by its name, or by an end of its path that no other has.
        """
        by_name, by_ending = defaultdict(set), defaultdict(set)
        for origin, name in samples:
            by_name[unicodedata.normalize("NFC", name)].add(origin)
            for text in () if self.has_paths else (origin, name):
                parts = unicodedata.normalize("NFC", text).split("/")
                for start in range(len(parts)):
                    by_ending["/".join(parts[start:])].add(origin)
        found: dict[str, Attributes] = {}
        for name, said in self.attributes.items():
            origins = sorted(by_name[name] | by_ending[name])
            if len(origins) > 1:
                first, second = (origin.removeprefix(NAMED) for origin in origins[:2])
                raise InputError(
                    f"The sheet's sample {name} could be {first} or {second}. Give the sheet a path column."
                )
            found |= dict.fromkeys(origins, said)
        return found

    def samples_of(self, files: pd.DataFrame) -> tuple[list[str | None], list[int]]:
        """Each file's sample or None, and the sheet's rows that name nothing among the files.

        A row names a file or a folder: from the sheet's own folder, or by an ending that only one place has.
        """
        if not self.has_paths:
            return [None] * len(files), []
        paths = [image_files.without_scene(path) for path in files.path.tolist()]
        endings = defaultdict(list)
        for place in _with_folders(paths):
            parts = _key(place).split("/")
            for start in range(len(parts)):
                endings["/".join(parts[start:])].append(place)
        named: dict[str, str] = {}
        unused = []
        bases = [self.location.rpartition("/")[0], *files.root.unique()[:50]]
        for line, path, sample in zip(self.table.index, self.table.path, self.table["sample"], strict=True):
            beside, *under = (endings.get(_key(f"{base}/{path}"), []) for base in bases)
            places = (
                (beside or sorted({p for found in under for p in found}) or endings.get(_key(path), [])) if path else []
            )
            places = [place for place in places if place.endswith(path)] or places  # letter case decides only a tie
            if len(places) > 1:
                raise InputError(
                    f"{self.location}, row {line}: {path} could be {places[0]} or {places[1]}. Give more of its path."
                )
            if not places:
                unused.append(line)
            elif named.setdefault(places[0], sample) != sample:
                raise InputError(
                    f"{self.location}, row {line}: {path} is given to both {named[places[0]]} and {sample}."
                )
        return [_nearest(named, path) for path in paths], unused
