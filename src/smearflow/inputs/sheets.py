"""A sample sheet: which files belong to which sample, and what else is known of each sample."""

import json
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from smearflow.errors import InputError
from smearflow.inputs.tables import read_table
from smearflow.paths import locate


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


@dataclass(frozen=True)
class Sheet:
    location: str
    table: pd.DataFrame

    @classmethod
    def read(cls, location: str) -> Sheet:
        table = read_table(location, ["sample"])
        if (blank := table.index[table["sample"] == ""]).size:
            raise InputError(f"{location}, row {blank[0]}: the sample is blank.")
        if "patient" in table:
            patients = table[table.patient != ""].groupby("sample").patient.unique()
            if len(mixed := patients[patients.map(len) > 1]):
                raise InputError(
                    f"{location} gives the sample {mixed.index[0]} to two patients: {' and '.join(mixed.iloc[0][:2])}."
                )
        return cls(locate(location), table)

    @cached_property
    def _by_place(self) -> dict[str, str]:
        folder = self.location.rpartition("/")[0]
        rows = zip(self.table.get("path", []), self.table["sample"], strict=False)
        return {_key(posixpath.join(folder, path)): sample for path, sample in rows if path}

    def sample_at(self, path: str) -> str | None:
        """By the rows that give a whole path, or one from the sheet's own folder."""
        return _nearest(self._by_place, _key(path))

    def attributes(self) -> pd.Series:
        """By sample name, as JSON: the other columns, less those that differ from image to image."""
        others = (
            self.table.drop(columns=["sample", "path"], errors="ignore").replace("", None).groupby(self.table["sample"])
        )
        steady = others.first().loc[:, (others.nunique() <= 1).all()]
        return pd.Series({name: json.dumps(row.dropna().to_dict()) for name, row in steady.iterrows()}, dtype="str")

    def samples_of(self, files: pd.DataFrame) -> tuple[pd.Series, list[int]]:
        """Each file's sample or null, and the sheet's rows that name nothing among the files.

        A row names a file or a folder: from the sheet's own folder, or by an ending that only one place has.
        """
        if "path" not in self.table:
            return pd.Series(None, files.index, "str"), []
        endings = defaultdict(list)
        for place in _with_folders(files.path):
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

        return files.path.map(lambda path: _nearest(named, path)).astype("str"), unused
