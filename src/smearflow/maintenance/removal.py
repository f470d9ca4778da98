"""Take files, samples or patients out of a store, leaving nothing of theirs in it. Input files are never touched."""

import json
import os
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import pandas as pd

from smearflow.errors import InputError
from smearflow.images import files as image_files
from smearflow.inputs.folders import parent
from smearflow.inputs.lineage import records
from smearflow.maintenance.overview import UNFINISHED_REMOVALS
from smearflow.paths import locate
from smearflow.report import publishing
from smearflow.storage import actions, erasure, loose_files, models, reports, run_history, withdrawal
from smearflow.storage.catalogue import Catalogue
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.storage.index import EXAMPLES, Index
from smearflow.storage.removed import Removed
from smearflow.storage.snapshot import DUPLICATE, Snapshot
from smearflow.storage.store import Store
from smearflow.tracking import forgetting

_VALIDATION_REPORTS = "validation"
_LEAST_UNIQUE_BYTES = 1024  # two patients' broken files can have the same few bytes

type Names = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


@dataclass(frozen=True)
class Removal:
    """What a removal takes out.

    Attributes
    ----------
    samples : dict
        By name, the number of files of each sample that goes whole.
    files : list of str
        The paths of the other files that go.
    n_actions : int
        People's corrections, comments and signatures that go with them.
    models : list of str
        The registered models that learnt from them, such as "ourlab/2". They stay, and hold no picture or name.
    kept_elsewhere : int
        Pictures that another sample also has, and keeps.
    """

    samples: dict[str, int] = field(default_factory=dict)
    files: list[str] = field(default_factory=list)
    n_actions: int = 0
    models: list[str] = field(default_factory=list)
    kept_elsewhere: int = 0


@dataclass(frozen=True)
class _Note:
    """All that is needed to finish a removal, even once the index no longer tells."""

    asked: list[str]
    summary: Removal
    sample_ids: list[str]
    files: list[tuple[str, str]]  # `sample_id` and `path`
    contents: dict[str, list[str]]  # by `sample_id`, of the samples that stay: the contents that leave them
    content_hashes: list[str]  # those that leave the store
    patients: list[str]
    loose: list[str]
    marks: list[str]

    @classmethod
    def read(cls, directory: StoreDirectory, name: str) -> _Note:
        values = json.loads((directory.root / UNFINISHED_REMOVALS / name).read_bytes())
        return cls(**values | {"summary": Removal(**values["summary"]), "files": list(map(tuple, values["files"]))})


def _listed(names: Names) -> list[str]:
    return [os.fspath(names)] if isinstance(names, str | os.PathLike) else [os.fspath(name) for name in names]


def _of_patient(catalogue: Catalogue, patient: str) -> list[str]:
    found = [key for key, said in catalogue.attributes.items() if said.get("patient") == patient]
    if not found:
        raise InputError(f"The store has no patient {patient!r}. Patients come from a sample sheet's column `patient`.")
    return found


def _is_at(paths: pd.Series, given: str) -> pd.Series:
    """Whether each path is the given file, or a part of it, or lies in the given folder."""
    places = {locate(given)} if "://" in given else {locate(given), f"{locate(Path(given).parent)}/{Path(given).name}"}
    return paths.isin(places) | paths.str.startswith(tuple(place + mark for place in places for mark in "/#"))


def _stored_files(directory: StoreDirectory, catalogue: Catalogue, current: pd.DataFrame) -> set[tuple[str, str]]:
    """The chosen rows' files with their copies in the same sample. Of a reused path, the latest patient's is meant."""
    followed = {key for text in catalogue.samples.follows.dropna() for key in text.split()}
    current = current.assign(is_latest=~current.sample_id.isin(followed)).sort_values(["is_latest", "written_ns"])
    chosen = set(records(current.drop_duplicates("path", keep="last"), ["sample_id", "path"]))
    rows = Snapshot.take(directory, catalogue, {key for key, _ in chosen}).rows
    original = rows.reason.str.removeprefix("a copy of ").where(rows.status == DUPLICATE, rows.path)
    picture = rows.sample_id + original
    return set(records(rows[picture.isin(picture[erasure.is_of_files(rows, chosen)])], ["sample_id", "path"]))


def _marks(removed: Removed, rows: pd.DataFrame, content_hashes: set[str], loose: list[str]) -> set[str]:
    """A content that the store keeps for another sample is barred only at its path."""
    marks = {
        removed.mark(content)
        for content in content_hashes.difference(rows.content_hash[rows["size"] < _LEAST_UNIQUE_BYTES])
    }
    for path, size, mtime_ns, content, thumbprint in records(
        rows, ["path", "size", "mtime_ns", "content_hash", "thumbprint"]
    ):
        marks |= {removed.mark(path, content), removed.mark(path, size, mtime_ns)}
        if thumbprint and content in content_hashes:
            marks |= {removed.mark(path), removed.mark(thumbprint)}
    for path in loose:
        with suppress(OSError):
            marks |= {
                removed.mark(path, image_files.fingerprint(path)[0]),
                removed.mark(path, *image_files.stamp(path)),
            }
    return marks


def _plan(directory: StoreDirectory, samples: list[str], patients: list[str], paths: list[str]) -> _Note:
    catalogue = Catalogue.read(directory)
    history, examples = erasure.history(Index(directory)), erasure.history(Index(directory, EXAMPLES))
    current = history[history.in_force]
    sample_ids = {*map(catalogue.find, samples), *(key for name in patients for key in _of_patient(catalogue, name))}
    files, hashes, loose, others = set[tuple[str, str]](), set[str](), list[str](), set[str]()
    for path in paths:
        stored, trained_on = current[_is_at(current.path, path)], examples[_is_at(examples.path, path)]
        unplaced = catalogue.loose.path[_is_at(catalogue.loose.path, path)].tolist()
        if stored.empty and trained_on.empty and not unplaced:
            raise InputError(f"The store has no file {path}. `images()` lists the paths under which it knows them.")
        files |= _stored_files(directory, catalogue, stored)
        hashes |= set(trained_on.content_hash.dropna())
        others |= {*trained_on.path, *unplaced}
        loose += unplaced
    staying = current[~current.sample_id.isin(sample_ids) & ~erasure.is_of_files(current, files)]
    sample_ids |= {key for key, _ in files}.difference(staying.sample_id.unique())
    whole = catalogue.of(sample_ids)
    own_folders = set(whole.folder).difference(catalogue.samples.folder.drop(whole.index))
    loose += [path for path in catalogue.loose.path if parent(path) in own_folders]

    going = history[history.sample_id.isin(sample_ids) | erasure.is_of_files(history, files)].dropna(
        subset="content_hash"
    )
    work = actions.read(directory, going.sample_id.unique().tolist() + list(sample_ids))
    hashes = {*hashes, *going.content_hash}.difference(
        staying.content_hash[staying.content_hash.isin([*hashes, *going.content_hash])]
    )
    partly = going[~going.sample_id.isin(sample_ids)]
    rows = catalogue.rows(sample_ids | {key for key, _ in files})
    rows = rows[(rows.region == 0) & (rows.sample_id.isin(sample_ids) | erasure.is_of_files(rows, files))]
    summary = Removal(
        samples=dict(sorted(zip(whole["sample"], whole.n_files.tolist(), strict=True))),
        files=sorted({*rows.path[~rows.sample_id.isin(sample_ids)], *others.difference(rows.path)}),
        n_actions=work.action_id[
            work.sample_id.isin(sample_ids) | work.content_hash.isin(partly.content_hash)
        ].nunique(),
        models=forgetting.models_that_learnt_from(directory, {*hashes, *going.content_hash}),
        kept_elsewhere=len(set(rows.content_hash.dropna()) - hashes),
    )
    theirs = {str(catalogue.attributes[key].get("patient", "")) for key in sample_ids & catalogue.attributes.keys()}
    return _Note(
        asked=[*samples, *patients, *paths],
        summary=summary,
        sample_ids=sorted(sample_ids),
        files=sorted(files),
        contents={str(key): sorted(set(own)) for key, own in partly.groupby("sample_id").content_hash},
        content_hashes=sorted(hashes),
        patients=sorted(theirs - {""}),
        loose=loose,
        marks=sorted(_marks(Removed.read(directory, to_add=True), rows, hashes, loose)),
    )


def _forget_work(directory: StoreDirectory, note: _Note) -> None:
    """Work that followed an image to its sample is also still in the folder of the sample that it came from."""
    for sample_id in note.sample_ids:
        actions.forget(directory, sample_id)
    work = actions.read(directory, actions.samples_with_work(directory))
    holding = {
        *work.sample_id[work.content_hash.isin(note.content_hashes) | (work.kind == actions.SIGN)],
        *note.contents,
    }
    for sample_id in sorted(holding):
        actions.forget(directory, sample_id, {*note.content_hashes, *note.contents.get(sample_id, [])})


def _carry_out(directory: StoreDirectory, name: str, note: _Note) -> None:
    Removed.read(directory, to_add=True).add(name.removesuffix(".json"), note.marks)
    withdrawal.withdraw(directory, [*note.sample_ids, *note.contents, *(key for key, _ in note.files)])
    reports.forget(directory, note.sample_ids)
    directory.remove(_VALIDATION_REPORTS)
    erasure.from_index(directory, note.sample_ids, note.files, note.content_hashes, note.patients)
    loose = loose_files.read(directory)
    loose_files.write(directory, loose[~loose.path.isin(note.loose)])
    _forget_work(directory, note)
    erasure.from_batches(directory, note.content_hashes)
    models.forget_vectors(directory, note.content_hashes)
    forgetting.forget(directory, note.content_hashes, [*note.summary.samples, *note.patients])
    run_history.erase(directory)
    directory.remove_drafts()
    publishing.publish(Store(directory))
    directory.remove(f"{UNFINISHED_REMOVALS}/{name}")


def _total(removals: list[Removal]) -> Removal:
    return Removal(
        {name: count for removal in removals for name, count in removal.samples.items()},
        [path for removal in removals for path in removal.files],
        sum(removal.n_actions for removal in removals),
        sorted({name for removal in removals for name in removal.models}),
        sum(removal.kept_elsewhere for removal in removals),
    )


def remove(
    store: str | os.PathLike[str],
    *,
    samples: Names = (),
    patients: Names = (),
    files: Names = (),
    confirm: Callable[[Removal], bool] = lambda _: True,
) -> Removal | None:
    """Take samples, patients or files out of a store for good. A removal that was stopped is finished too.

    Their results, crops, masks, names, corrections and training examples go. No later run analyses them again without
    `readmit`. The input files, and earlier backups and exports, stay as they are.

    Parameters
    ----------
    store : path
        A folder or an s3:// URL.
    samples : str or list of str
        Names.
    patients : str or list of str
        Values of a sample sheet's column `patient`.
    files : path or list of paths
        Files or folders, as the store knows them. They need no longer exist.
    confirm : callable, optional
        It is shown what will go, before anything does, and may say no.

    Returns
    -------
    Removal or None
        What went, or None if `confirm` said no.

    Examples
    --------
    >>> import smearflow
    >>> smearflow.remove("results", samples="p7").samples
    {'p7': 2}
    """
    directory = open_directory(store)
    notes = {name: _Note.read(directory, name) for name in directory.names(UNFINISHED_REMOVALS) if name[0] != "."}
    begun = {text for note in notes.values() for text in note.asked}
    asked = [[text for text in _listed(names) if text not in begun] for names in (samples, patients, files)]
    if not notes and not any(asked):
        raise InputError("Name what to remove, with --sample, --patient or --file.")
    if any(asked):
        notes[f"{uuid.uuid4().hex}.json"] = _plan(directory, *asked)
    total = _total([note.summary for note in notes.values()])
    if not confirm(total):
        return None
    for name, note in notes.items():
        directory.put(f"{UNFINISHED_REMOVALS}/{name}", json.dumps(asdict(note)).encode())
    for name, note in notes.items():
        _carry_out(directory, name, note)
    return total
