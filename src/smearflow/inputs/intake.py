"""From the files that a run has found to their samples, reading only those stored samples that they may concern."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import pandas as pd

from smearflow.errors import InputError
from smearflow.images import files as image_files
from smearflow.inputs import discovery, grouping, identity
from smearflow.inputs.folders import parent
from smearflow.inputs.grouping import Grouping, Rules
from smearflow.inputs.groups import SHEET, Sample
from smearflow.inputs.identity import Assignment
from smearflow.inputs.lineage import MOST_HOLDERS, File, Lineage, Relation, look_at, records
from smearflow.inputs.sheets import Attributes, Sheet
from smearflow.paths import open_path
from smearflow.storage import schemas
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.removed import Removed

MOVES = ["old_sample_id", "old_content_hash", "sample_id", "content_hash"]


@dataclass(frozen=True)
class Intake:
    """What a run's files mean for the index."""

    files: pd.DataFrame  # those that get a row, with `sample_id` and the columns of `schemas.SAMPLE` and `schemas.FILE`
    samples: pd.DataFrame  # by `sample_id`, the columns of `schemas.SAMPLE`
    known: pd.DataFrame  # the index rows of the samples concerned
    gone: pd.DataFrame  # those of `known` that no longer hold
    moves: pd.DataFrame  # MOVES: the pictures whose people's work must follow them
    loose: pd.DataFrame  # `path`, `reason` and `mtime_ns` of all the store's files that have no sample
    left_out: dict[str, str]  # path: why, for those and for files that are out of reach
    remarks: list[str] = field(default_factory=list)
    readmitted: frozenset[str] = frozenset()  # marks of `Removed` that no longer hold


def _stored_samples(samples: pd.DataFrame, known: pd.DataFrame) -> dict[str, Sample]:
    keys = known.dropna(subset="patient_key").groupby("sample_id").patient_key.first().to_dict()
    rows = samples[samples.index.isin(known.sample_id)].reset_index()
    return {
        key: Sample(
            origin,
            name,
            kind,
            json.loads(attributes) if attributes else None,
            frozenset((follows or "").split()),
            tuple((doubts or "").splitlines()),
            keys.get(key, ""),
        )
        for key, origin, name, kind, attributes, follows, doubts in records(rows, ["sample_id", *schemas.SAMPLE])
    }


def _sample_columns(samples: dict[str, Sample]) -> pd.DataFrame:
    rows = [
        (
            sample.origin,
            sample.name,
            sample.grouping,
            None if sample.attributes is None else json.dumps(sample.attributes),
            " ".join(sorted(sample.follows)) or None,
            "\n".join(sample.doubts) or None,
        )
        for sample in samples.values()
    ]
    return pd.DataFrame(rows, list(samples), list(schemas.SAMPLE), dtype="str")


def _with_samples(catalogue: Catalogue, known: pd.DataFrame, sample_ids: Collection[str]) -> pd.DataFrame:
    more = set(sample_ids).intersection(catalogue.samples.index).difference(known.sample_id.unique())
    return pd.concat([known, catalogue.rows(more)], ignore_index=True) if more else known


def _samples_around(catalogue: Catalogue, files: pd.DataFrame) -> set[str]:
    """Those that have a file's path, lie in or beside its folder, or wait for a file to be copied."""
    samples, paths = catalogue.samples, set(files.path.tolist())
    if samples.empty:
        return set()
    folders = {parent(path) for path in paths}
    archives = samples.folder[samples.folder.str.contains(".zip", case=False, regex=False)]
    chosen = samples.folder.isin(folders) | (samples.n_unread > 0)
    chosen |= samples.folder.isin(set(map(parent, folders))) & (samples.grouping != "slide")
    found = {
        *samples.index[chosen],
        *(key for key, folder in archives.items() if image_files.file_of(f"{folder}/x") in paths),
    }
    return found | set(catalogue.reading.ever_held("path", paths).sample_id.unique())


def _samples_with_contents(catalogue: Catalogue, files: pd.DataFrame, known: pd.DataFrame) -> list[str]:
    placed = pd.MultiIndex.from_frame(files[["path", "content_hash"]]).isin(
        pd.MultiIndex.from_frame(known[["path", "content_hash"]])
    )
    held = catalogue.reading.ever_held("content_hash", files.content_hash[~placed].dropna().unique())
    return list(held.groupby("content_hash").head(MOST_HOLDERS + 1).sample_id.unique())


def _marks(removed: Removed, files: pd.DataFrame) -> list[set[str]]:
    """For each file, those of its marks that say that it was removed."""
    found = []
    for path, size, mtime_ns, content, kind in records(files, ["path", "size", "mtime_ns", "content_hash", "kind"]):
        marks = {removed.mark(content), removed.mark(path, content)}
        if content is None:  # it is being copied, or has only been touched
            marks = {removed.mark(path, size, mtime_ns)}
        elif removed.mark(path) in removed.marks and (look := look_at(File(path, content, kind))):
            marks.add(removed.mark(look.thumbprint))
        if marks & removed.marks:
            marks.add(removed.mark(path, size, mtime_ns))
        found.append(marks & removed.marks)
    return found


def _by_shown_name(sheet: Sheet | None, samples: pd.DataFrame) -> dict[str, Attributes]:
    """By `sample_id`, what a sheet says of samples that share a place, if it tells them apart as `p7` and `p7 (2)`."""
    if sheet is None or sheet.has_paths:
        return {}
    named = samples[samples["sample"].isin(list(sheet.attributes))]
    numbered = named.sample_origin[named["sample"].str.contains(r" \(\d+\)$")]
    shared = samples.sample_origin[samples.sample_origin.duplicated()]
    named = named[named.sample_origin.isin(numbered) & named.sample_origin.isin(shared)]
    return {str(key): sheet.attributes[name] for key, name in named["sample"].items()}


def _check_regrouping(groups: Grouping, stored: dict[str, Sample]) -> None:
    """Without the files before it, a sheet cannot say which of a place's samples it means."""
    for group in groups.groups:
        origins = [stored[key].origin for key in {file.source.sample_id for file in group.files if file.source}]
        if len(set(origins)) < len(origins) and (group.sample.attributes is not None):
            place = max(origins, key=origins.count)
            raise InputError(
                f"{place} has held several samples, and all would become {group.sample.name}. Choose one with --sample."
            )


def _assign(
    catalogue: Catalogue, files: pd.DataFrame, known: pd.DataFrame, rules: Rules, *, stored_only: bool
) -> tuple[Lineage, Grouping, Assignment, pd.DataFrame]:
    samples, by_id = catalogue.samples, _by_shown_name(rules.sheet, catalogue.samples)
    if rules.sheet and by_id:
        rest = {
            name: said
            for name, said in rules.sheet.attributes.items()
            if name not in set(samples["sample"][list(by_id)])
        }
        rules = replace(rules, sheet=replace(rules.sheet, attributes=rest))
    while True:  # twice at most: only the groups tell which other samples have their origins
        lineage, stored = Lineage.of(files, known), _stored_samples(samples, known)
        groups = grouping.group(files, lineage, rules, stored)
        origins = [g.sample.origin for g in groups.groups if not stored_only or g.sample.grouping == SHEET]
        wider = _with_samples(catalogue, known, samples.index[samples.sample_origin.isin(origins)])
        if wider is known:
            break
        known = wider
    described = [
        s for s in (*(g.sample for g in groups.groups), *groups.as_before.values()) if s.attributes is not None
    ]
    if rules.sheet and not (described or by_id or rules.inbox):
        raise InputError(f"No row of {rules.sheet.location} names any of these files, folders or samples.")
    if stored_only:
        _check_regrouping(groups, stored)
    assigned = identity.assign(lineage, groups.groups, groups.as_before, stored, taken=set(samples.index))
    for key in by_id.keys() & stored.keys():
        assigned.samples[key] = assigned.samples.get(key, stored[key]).described(by_id[key])
    return lineage, groups, assigned, known


def _exists(path: str) -> bool:
    try:
        return open_path(image_files.file_of(path)).exists()
    except OSError:
        return True  # out of reach is not gone


def _intake(
    catalogue: Catalogue, files: pd.DataFrame, known: pd.DataFrame, rules: Rules, *, stored_only: bool
) -> Intake:
    lineage, groups, assigned, known = _assign(catalogue, files, known, rules, stored_only=stored_only)
    ids = assigned.sample_ids
    files = files.assign(
        sample_id=pd.array([ids.get(file) for file in lineage.files], "str"),
        waiting=[file.waiting for file in lineage.files],
        reason=pd.array([groups.left_out.get(file) for file in lineage.files], "str"),
    )
    files.loc[files.waiting, ["content_hash", "kind", "patient_key"]] = None
    loose = files.loc[files.reason.notna() & ~files.waiting, ["path", "reason", "mtime_ns"]]
    # A file that is being written over, or is out of reach just now, keeps the results that it has.
    with_results = pd.MultiIndex.from_frame(known.loc[known.state == schemas.OK, ["sample_id", "path"]])
    kept = files.content_hash.isna() & pd.MultiIndex.from_frame(files[["sample_id", "path"]]).isin(with_results)
    out_of_reach = files[kept & ~files.waiting]
    left_out = dict(records(loose, ["path", "reason"])) | dict(records(out_of_reach, ["path", "unreadable"]))
    columns = _sample_columns(assigned.samples)
    files = files[files.sample_id.notna() & ~kept].drop(columns="reason").join(columns, on="sample_id")
    gone = pd.MultiIndex.from_frame(known[["sample_id", "path"]]).isin(
        [(row.sample_id, row.path) for row in assigned.gone]
    )
    moves = [
        (file.source.sample_id, file.source.content_hash, key, file.content_hash)
        for file, key in ids.items()
        if file.source and file.continues and file.same_geometry
        if file.source.sample_id != key or file.relation == Relation.EDITED
    ]
    earlier = catalogue.loose[~catalogue.loose.path.isin(lineage.at_path)]
    loose = pd.concat([earlier.loc[[_exists(path) for path in earlier.path]], loose])
    moved = pd.DataFrame(moves, columns=MOVES, dtype="str")
    return Intake(files.reset_index(drop=True), columns, known, known[gone], moved, loose, left_out, groups.remarks)


def of_found(catalogue: Catalogue, removed: Removed, files: pd.DataFrame, rules: Rules, *, readmit: bool) -> Intake:
    """Read and place the files that `discovery.find` gave.

    Parameters
    ----------
    catalogue : Catalogue
    removed : Removed
    files : DataFrame
        Perhaps with the column `waiting`, for those that are still being copied.
    rules : Rules
    readmit : bool
        Whether to take files that were removed from the store.

    Returns
    -------
    Intake
        The rows that the index gains and loses, and the files that were left out.
    """
    known = catalogue.rows(_samples_around(catalogue, files))
    files = files.assign(waiting=files.get("waiting", False))
    files = discovery.fingerprint(discovery.pictures(files, known), known)
    if files.empty and not rules.inbox:
        raise InputError("There is no image among the inputs.")
    marks = _marks(removed, files) if removed.marks else [set[str]()] * len(files)
    # Another sample that has the same picture keeps it.
    held = pd.MultiIndex.from_frame(files[["path", "content_hash"]]).isin(
        pd.MultiIndex.from_frame(known[["path", "content_hash"]])
    )
    was_removed = pd.Series(list(map(bool, marks)), dtype=bool) & ~held
    if not readmit:
        files = files[~was_removed].reset_index(drop=True)
    known = _with_samples(catalogue, known, _samples_with_contents(catalogue, files, known))
    found = _intake(catalogue, files, known, rules, stored_only=False)
    if readmit:
        return replace(found, readmitted=frozenset().union(*marks))
    if was_removed.any():
        count = f"{was_removed.sum()} files that were" if was_removed.sum() > 1 else "1 file that was"
        found.remarks.append(f"Passed over {count} removed from the store. --readmit takes them again.")
    return found


def of_stored(catalogue: Catalogue, known: pd.DataFrame, rules: Rules) -> Intake:
    """Group the files of some stored samples anew, without reading them.

    Parameters
    ----------
    catalogue : Catalogue
        Of the whole store.
    known : DataFrame
        Those samples' rows of the index.
    rules : Rules
        How files form samples. A folder depth is refused, since the input folder is not stored.

    Returns
    -------
    Intake
    """
    if (rules.sample_from or "").isdecimal():
        raise InputError(
            "A folder depth counts from an input folder. Give it to `smearflow analyze`, which redoes nothing."
        )
    files = known.loc[(known.region == 0) & known.content_hash.notna(), ["path", *schemas.FILE, "written_ns"]]
    files = files.sort_values("written_ns").drop_duplicates("path", keep="last").drop(columns="written_ns")
    files = files.sort_values("path", ignore_index=True).assign(root="", unreadable="", waiting=False)
    return _intake(catalogue, files, known, rules, stored_only=True)
