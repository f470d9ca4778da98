"""Which files a folder, a rule or a sheet puts together. A file that none of them covers is left out, and listed."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pandas as pd

from smearflow.errors import InputError
from smearflow.images import files as image_files
from smearflow.images.regions import SLIDE
from smearflow.inputs import folders
from smearflow.inputs.folders import last_name, parent
from smearflow.inputs.groups import SHEET, Group, Sample
from smearflow.inputs.lineage import File, Lineage, Relation
from smearflow.inputs.sheets import Sheet
from smearflow.storage.names import NAMED

_FOLDER, _DEPTH, _PATTERN = "folder", "depth", "pattern"
_TOLD = (SHEET, _DEPTH, _PATTERN)
_NOT_COVERED = "a sheet or rule groups the other files of its folder, but not this one. Give one that does."
_LOOSE = "it lies loose in the inbox. Put it in a sample's folder, or give a rule or a sheet."


def _pattern(rule: str) -> re.Pattern[str]:
    if "{sample}*" in rule or "*{sample}" in rule:
        raise InputError(
            f"--sample-from {rule!r} does not say where the sample's name ends. Put something between it and *."
        )
    if "{sample}" in rule:
        wildcards = re.escape(rule).replace(r"\{sample\}", "(.+?)").replace(r"\*", ".*").replace(r"\?", ".")
        rule = rf"^{wildcards}(\.\w+)?$"
    try:
        pattern = re.compile(rule)
    except re.error as error:
        raise InputError(f"--sample-from {rule!r} is neither a folder depth nor a pattern: {error}.") from error
    if not pattern.groups:
        raise InputError(f"--sample-from {rule!r} must mark the sample's name, with {{sample}} or with round brackets.")
    return pattern


@dataclass(frozen=True)
class Rules:
    """What a run was told about which files make a sample."""

    sample_from: str | None = None
    sheet: Sheet | None = None
    inbox: bool = False  # the input's own folder is no sample

    @classmethod
    def parse(cls, sample_from: str | int | None, sheet: str | Path | None, *, inbox: bool = False) -> Rules:
        """Check a folder depth or a pattern, and read a sheet."""
        rule = None if sample_from is None else str(sample_from)
        if rule is not None and not rule.isdecimal() and rule != _FOLDER:
            if re.fullmatch(r"-?[\d.]*", rule):
                raise InputError(f"--sample-from {rule!r} is neither a folder depth, from 0 up, nor a pattern.")
            _pattern(rule)
        return cls(rule, Sheet.read(str(sheet)) if sheet else None, inbox)


@dataclass
class Grouping:
    """Each of a run's files is in a group, or stays as it was grouped before, or is left out."""

    groups: list[Group] = field(default_factory=list)
    as_before: dict[File, Sample] = field(default_factory=dict)
    left_out: dict[File, str] = field(default_factory=dict)  # with the reason
    remarks: list[str] = field(default_factory=list)


def _by_rule(rule: str, file: File, root: str, sample_folder: str) -> Sample | None:
    if rule.isdecimal():
        below = file.path.removeprefix(root).split("/")[1:-1]
        origin = "/".join([root, *below[: int(rule)]])
        return Sample(origin, folders.sample_name(origin, root), _DEPTH) if len(below) >= int(rule) else None
    pattern = _pattern(rule)
    found = pattern.search(last_name(image_files.without_scene(file.path)))
    name = found and found["sample" if "sample" in pattern.groupindex else 1]
    # A number that restarts each day means another patient in each folder.
    return Sample(f"{NAMED}{sample_folder}/{name}", name, _PATTERN) if name else None


def _of_slide(file: File, root: str) -> Sample:
    path = image_files.without_scene(file.path)
    stem = re.sub(r"(?i)(\.ome)?\.\w+$", "", last_name(path))
    name = stem if parent(path) == root else folders.sample_name(f"{parent(path)}/{stem}", root)
    return Sample(path, name, SLIDE)


def _as_before(lineage: Lineage, stored: Mapping[str, Sample]) -> dict[File, Sample]:
    """What a rule or a sheet once said of a file holds until another is given, even if its folder has moved."""
    settled_in = defaultdict(set)
    for file in lineage.files:
        if file.source and file.relation == Relation.IN_PLACE:
            settled_in[file.folder].add(stored[file.source.sample_id].grouping)
    found = {}
    for file in lineage.files:
        if not file.source or not file.continues or (sample := stored[file.source.sample_id]).grouping not in _TOLD:
            continue
        if file.source.path != file.path and _FOLDER in settled_in[file.folder]:
            continue  # it was put into another sample's folder
        if sample.grouping == _DEPTH and not file.path.startswith(f"{sample.origin}/"):
            origin = file.path.rsplit("/", file.source.path.removeprefix(sample.origin).count("/"))[0]
            name = "/".join(origin.split("/")[-len(sample.name.split("/")) :])
            sample = replace(sample, origin=origin, name=name)
        found[file] = sample
    # Blank and broken files are not traced, and go with the folder that they were moved in.
    names = {(last_name(row.path), row.content_hash): row for row in lineage.stored if not row.is_telling}
    came_with = {(file.folder, file.source.sample_id): sample for file, sample in found.items() if file.source}
    for file in lineage.files:
        row = None if file.source else names.get((last_name(file.path), file.content_hash))
        if row and (file.folder, row.sample_id) in came_with and not lineage.is_in_place(row):
            lineage.relate(file, Relation.MOVED, row)
            found[file] = came_with[file.folder, row.sample_id]
    # A sample that was moved only in part is where most of it is.
    places = Counter((file.source.sample_id, sample.origin) for file, sample in found.items() if file.source)
    home = {key: origin for (key, origin), _ in reversed(places.most_common())}
    return {
        file: sample for file, sample in found.items() if file.source and home[file.source.sample_id] == sample.origin
    }


def _joined_before(lineage: Lineage, stored: Mapping[str, Sample]) -> set[str]:
    pairs = {(row.sample_id, parent(row.path)) for row in lineage.stored}
    return {folder for key, folder in pairs if stored[key].grouping == _FOLDER and parent(folder) == stored[key].origin}


def _told(
    table: pd.DataFrame, lineage: Lineage, rules: Rules, places: Mapping[str, str]
) -> tuple[dict[File, Sample], list[int]]:
    """What this run's rule and sheet say, and the sheet's rows that name no file."""
    told, unused = {}, list[int]()
    if rules.sample_from not in (None, _FOLDER):
        for file, root in zip(lineage.files, table.root.tolist(), strict=True):
            if file.kind != SLIDE and (sample := _by_rule(str(rules.sample_from), file, root, places[file.folder])):
                told[file] = sample
    if rules.sheet:
        names, unused = rules.sheet.samples_of(table)
        for file, name in zip(lineage.files, names, strict=True):
            if name is not None:
                told[file] = Sample(f"{NAMED}{name}", name, SHEET)
    return told, unused


def _describe(grouping: Grouping, sheet: Sheet) -> None:
    """Give the samples the sheet's other columns."""
    samples = [group.sample for group in grouping.groups]
    if not sheet.has_paths:
        samples += grouping.as_before.values()
    said = sheet.describe({(s.origin, s.name) for s in samples if s.grouping == SHEET or not sheet.has_paths})
    for group in grouping.groups:
        group.sample = replace(group.sample, attributes=said.get(group.sample.origin))
        group.covers = partial(sheet.gives, sample=group.sample.name)
    if not sheet.has_paths:
        grouping.as_before = {file: s.described(said.get(s.origin)) for file, s in grouping.as_before.items()}


def group(table: pd.DataFrame, lineage: Lineage, rules: Rules, stored: Mapping[str, Sample]) -> Grouping:
    """Put a run's files into groups.

    Parameters
    ----------
    table : DataFrame
        The fingerprinted files, with `path`, `root` and `patient_key`.
    lineage : Lineage
        The same files, traced to stored ones.
    rules : Rules
    stored : mapping
        The lineage's samples, by `sample_id`.

    Returns
    -------
    Grouping
        The groups, the files that stay in their samples, and those left out, each with its reason.
    """
    places = folders.sample_folders((file.folder for file in lineage.files), _joined_before(lineage, stored))
    told, unused = _told(table, lineage, rules, places)
    before = {} if rules.sample_from else {f: s for f, s in _as_before(lineage, stored).items() if f not in told}
    result, groups = Grouping(as_before=before), dict[tuple[str, str], Group]()
    # A folder that a rule or a sheet has split may hold several patients.
    split = {file.folder for file in (*told, *before)}
    split |= {parent(row.path) for row in lineage.stored if stored[row.sample_id].grouping in _TOLD}
    for file, root, key in zip(lineage.files, table.root.tolist(), table.patient_key.fillna("").tolist(), strict=True):
        if file in before:
            continue
        sample, place = told.get(file), places[file.folder]
        if sample is None and (file.kind == SLIDE or (file.kind is None and _is_named_as_slide(file.path))):
            sample = _of_slide(file, root)
        if sample is None and rules.sample_from not in (None, _FOLDER):
            result.left_out[file] = f"--sample-from {rules.sample_from} gives it no sample."
        elif sample is None and rules.sample_from is None and file.folder in split and not _stays(file, stored):
            result.left_out[file] = _NOT_COVERED
        elif sample is None and rules.inbox and place == root:
            result.left_out[file] = _LOOSE
        else:
            origin = sample.origin if sample else place
            if (origin, key) not in groups:
                sample = sample or Sample(place, folders.sample_name(place, root), _FOLDER)
                groups[origin, key] = Group(
                    replace(sample, patient_key=key), is_told=file in told or bool(rules.sample_from)
                )
            groups[origin, key].files.append(file)
    result.groups = [groups[key] for key in sorted(groups)]
    if rules.sheet:
        _describe(result, rules.sheet)
    if unused:
        result.remarks.append(
            f"{len(unused)} rows of the sample sheet name no file among the inputs, first row {unused[0]}."
        )
    return result


def _is_named_as_slide(path: str) -> bool:
    """For a file that has not been read yet."""
    return path.lower().endswith((".svs", ".ndpi", ".mrxs", ".scn", image_files.SLIDE_FOLDER))


def _stays(file: File, stored: Mapping[str, Sample]) -> bool:
    """Whether a file is where it was, in a sample that is its folder."""
    return bool(
        file.source and file.relation == Relation.IN_PLACE and stored[file.source.sample_id].grouping == _FOLDER
    )
