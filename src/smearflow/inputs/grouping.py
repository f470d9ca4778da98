"""Which files make one sample. Where that is in doubt the file is left out, since two patients must never be merged."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from smearflow.cell_types import ANALYSER_CODES, names_a_type
from smearflow.errors import InputError
from smearflow.images.regions import SLIDE
from smearflow.inputs.identity import still_holds
from smearflow.inputs.sheets import Sheet

COLUMNS = ["sample_origin", "sample_name", "grouping"]
_BY_FOLDER = "folder"
_LEAST_CODES = 4


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _name(path: str) -> str:
    return path.rpartition("/")[2]


def _sample_folders(folders: pd.Series, known: pd.DataFrame) -> pd.Series:
    """A folder named for a cell type, as analysers export them, belongs to its parent."""
    distinct, stored = folders.unique(), known[known.grouping == _BY_FOLDER]
    stored_in = stored.path.str.replace(r"/[^/]*$", "", regex=True)
    joined_before = set(stored_in[stored_in.str.replace(r"/[^/]*$", "", regex=True) == stored.sample_origin].unique())
    codes = Counter(_parent(folder) for folder in distinct if _name(folder).casefold() in ANALYSER_CODES)
    others = {_parent(f) for f in distinct if _name(f).casefold() not in ANALYSER_CODES and not names_a_type(_name(f))}

    def is_type(folder: str) -> bool:
        coded = _name(folder).casefold() in ANALYSER_CODES and codes[_parent(folder)] >= _LEAST_CODES
        return folder in joined_before or names_a_type(_name(folder)) or (coded and _parent(folder) not in others)

    return folders.map({folder: _parent(folder) if is_type(folder) else folder for folder in distinct}).astype("str")


def _pattern(rule: str) -> re.Pattern[str]:
    if "{sample}*" in rule or "*{sample}" in rule:
        raise InputError(
            f"--sample-from {rule!r} does not say where the sample's name ends. Put something between it and *."
        )
    if "{sample}" in rule:
        rule = (
            "^"
            + re.escape(rule).replace(r"\{sample\}", "(.+?)").replace(r"\*", ".*").replace(r"\?", ".")
            + r"(\.\w+)?$"
        )
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise InputError(f"--sample-from {rule!r} is neither a folder depth nor a pattern: {error}.") from error
    if not pattern.groups:
        raise InputError(f"--sample-from {rule!r} must mark the sample's name, with {{sample}} or with round brackets.")
    return pattern


@dataclass(frozen=True)
class Rules:
    sample_from: str | None = None
    sheet: Sheet | None = None
    inbox: bool = False  # the input's own folder is no sample

    @classmethod
    def parse(cls, sample_from: str | int | None, sheet: str | Path | None, *, inbox: bool = False) -> Rules:
        rule = None if sample_from is None else str(sample_from)
        if rule is not None and not rule.isdecimal() and rule != _BY_FOLDER:
            if re.fullmatch(r"-?[\d.]*", rule):
                raise InputError(f"--sample-from {rule!r} is neither a folder depth, from 0 up, nor a pattern.")
            _pattern(rule)
        return cls(rule, Sheet.read(str(sheet)) if sheet else None, inbox)


def _by_rule(files: pd.DataFrame, rule: str) -> pd.DataFrame:
    if rule.isdecimal():
        parts = [path.removeprefix(root).split("/")[1:-1] for path, root in zip(files.path, files.root, strict=True)]
        origins = [
            "/".join([root, *below[: int(rule)]]) if len(below) >= int(rule) else None
            for root, below in zip(files.root, parts, strict=True)
        ]
        origin = pd.Series(origins, files.index, "str")
        return pd.DataFrame(
            {"sample_origin": origin, "sample_name": origin.map(_name, na_action="ignore"), "grouping": "depth"}
        )
    pattern = _pattern(rule)
    group = "sample" if "sample" in pattern.groupindex else 1
    name = pd.Series(
        [(found := pattern.search(_name(path))) and (found[group] or None) for path in files.path], files.index, "str"
    )
    return pd.DataFrame({"sample_origin": "named:" + name, "sample_name": name, "grouping": "pattern"})


def _as_before(files: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """What a rule or a sheet once said of a file holds until another is given, even if the file has moved."""
    told = known.loc[known.grouping.isin(["sheet", "pattern", "depth"]) & known.content_hash.notna()]
    same_path = files[["path"]].reset_index().merge(told[["path", "content_hash", *COLUMNS]]).set_index("index")
    unchanged = same_path[same_path.content_hash == files.content_hash[same_path.index]]
    named = told[["path", "size", "mtime_ns", "content_hash", *COLUMNS]]
    elsewhere = (
        files.loc[~files.index.isin(unchanged.index), ["content_hash"]].reset_index().merge(named).set_index("index")
    )
    moved = elsewhere.loc[[not still_holds(row) for row in elsewhere.to_dict("records")]]
    deep = moved[moved.grouping == "depth"]  # its sample's folder is as far above it as it was
    above = zip(files.path[deep.index], deep.path, deep.sample_origin, strict=True)
    origin = pd.Series(
        [now.rsplit("/", old.removeprefix(top).count("/"))[0] for now, old, top in above], deep.index, "str"
    )
    deep = deep.assign(sample_origin=origin.array, sample_name=origin.map(_name).array)
    found = pd.concat([unchanged[COLUMNS], moved.loc[moved.grouping != "depth", COLUMNS], deep[COLUMNS]])
    return found[~found.index.duplicated()]


def group(files: pd.DataFrame, rules: Rules, known: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """Add COLUMNS, `attributes`, and `unassigned`, the reason why a file has no sample. Also returns remarks."""
    folder, slide = files.path.map(_parent).astype("str"), files.kind == SLIDE
    origin = _sample_folders(folder, known).mask(slide, files.path)
    name = origin.map(_name).astype("str")
    name = name.mask(slide, name.str.replace(r"(?i)(\.ome)?\.\w+$", "", regex=True))
    files = files.assign(sample_origin=origin, sample_name=name, grouping=_BY_FOLDER, unassigned="")
    files = files.assign(attributes=pd.Series(None, files.index, "str"))
    files.loc[slide, "grouping"] = SLIDE
    remarks = []

    def leave_out(chosen: pd.Series, reason: str) -> None:
        files.loc[chosen & (files.grouping == _BY_FOLDER) & (files.unassigned == ""), "unassigned"] = reason

    def overrule(told: pd.DataFrame) -> None:
        told = told.dropna(subset="sample_name").astype("str")
        files.loc[told.index, COLUMNS] = told[COLUMNS]

    if rules.sample_from is None:
        overrule(_as_before(files, known))
    elif rules.sample_from != _BY_FOLDER:
        overrule(_by_rule(files[~slide], rules.sample_from))
    if rules.sheet:
        names, unused = rules.sheet.samples_of(files)
        overrule(pd.DataFrame({"sample_origin": "named:" + names, "sample_name": names, "grouping": "sheet"}))
        files["attributes"] = _attributes(files, rules.sheet)
        if files.attributes.isna().all() and not rules.inbox:
            raise InputError(f"No row of {rules.sheet.location} names any of these files, folders or samples.")
        if unused:
            remarks.append(
                f"{len(unused)} rows of the sample sheet name no file among the inputs, first row {unused[0]}."
            )
    if rules.sample_from not in (None, _BY_FOLDER):
        leave_out(~slide, f"--sample-from {rules.sample_from} gives it no sample.")
    if rules.sample_from != _BY_FOLDER:
        shared = known.path[known.grouping.isin(["sheet", "pattern", "depth"])].map(_parent).tolist()
        shared += folder[~files.grouping.isin([_BY_FOLDER, SLIDE])].tolist()
        leave_out(
            folder.isin(set(shared)),
            "a sheet or rule groups the other files of its folder, but not this one. Give one that does.",
        )
    if rules.inbox:
        leave_out(
            origin == files.root, "it lies loose in the inbox. Put it in a sample's folder, or give a rule or a sheet."
        )
    return files, remarks


def _attributes(files: pd.DataFrame, sheet: Sheet) -> pd.Series:
    attributes = files.sample_name.map(sheet.attributes()).astype("str")
    if "path" in sheet.table:
        return attributes.where(files.grouping == "sheet")
    places = files[attributes.notna()].groupby("sample_name").sample_origin.unique()
    if len(twice := places[places.map(len) > 1]):
        raise InputError(
            f"The sheet's sample {twice.index[0]} could be {' or '.join(twice.iloc[0][:2])}. "
            "Give the sheet a path column."
        )
    return attributes
