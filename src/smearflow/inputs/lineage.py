"""Trace each of a run's files to the stored file that it is, was or copies. Content decides; a path is only a hint."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any

import pandas as pd

from smearflow.differential import copies
from smearflow.errors import ImageError
from smearflow.images import files as image_files
from smearflow.images.regions import IMAGE
from smearflow.inputs.folders import parent
from smearflow.segmentation.quality import NO_SMEAR
from smearflow.storage import schemas, sources

MOST_HOLDERS = 8  # a picture that more samples have, such as a calibration slide's, says nothing of whose it is
_STORED = ["sample_id", "path", "size", "mtime_ns", "content_hash", "state", "problem", "thumbprint", "width", "height"]


class Relation(Enum):
    """What a file is to a stored one."""

    IN_PLACE = auto()
    MOVED = auto()
    EDITED = auto()  # the same picture in other bytes, and the stored file is no longer there
    COPIED = auto()
    NEW = auto()


@dataclass(eq=False)
class StoredFile:
    """A file's row in the index. `successor` is what it has become in this run."""

    sample_id: str
    path: str
    size: int
    mtime_ns: int
    content_hash: str | None
    state: str
    problem: str | None
    thumbprint: str | None
    width: int | None
    height: int | None
    successor: File | None = None

    @property
    def is_telling(self) -> bool:
        """A blank or broken file can be the same for two patients, so it says nothing of whose sample this is."""
        return self.content_hash is not None and self.state != schemas.REFUSED and self.problem != NO_SMEAR


@dataclass(eq=False)
class File:
    """A file of this run. `content_hash` is None while it is being copied, or if it cannot be read."""

    path: str
    content_hash: str | None
    kind: str | None = IMAGE
    waiting: bool = False  # it is still being copied
    mtime_ns: int = 0
    relation: Relation = Relation.NEW
    source: StoredFile | None = None
    same_geometry: bool = True  # whether a point in its source is the same point in it

    @property
    def folder(self) -> str:
        """The folder that holds it."""
        return parent(self.path)

    @property
    def continues(self) -> bool:
        """Whether it takes its source's place."""
        return self.relation in (Relation.IN_PLACE, Relation.MOVED, Relation.EDITED)


@dataclass(frozen=True)
class Look:
    """What a picture looks like, and its size in pixels."""

    thumbprint: str
    width: int
    height: int


def look_at(file: File) -> Look | None:
    """Decode a file, or give None if it is no ordinary, whole picture.

    Parameters
    ----------
    file : File
        With its path, kind and content hash.

    Returns
    -------
    Look or None
        Its thumbprint, and its width and height in pixels.
    """
    if file.kind != IMAGE or file.content_hash is None:
        return None
    try:
        rgb = sources.picture_of({"path": file.path, "kind": IMAGE, "content_hash": file.content_hash}).rgb
    except ImageError:
        return None
    return Look(copies.thumbprint(rgb), rgb.shape[1], rgb.shape[0])


def still_holds(stored: StoredFile) -> bool:
    """Whether a stored file is in its place, unchanged.

    Parameters
    ----------
    stored : StoredFile
        Its size and time are compared, not its content.

    Returns
    -------
    bool
        Also True if it cannot be looked at, as when permission is denied.
    """
    try:
        return image_files.stamp(stored.path) == (stored.size, stored.mtime_ns)
    except FileNotFoundError, NotADirectoryError:
        return False
    except OSError:
        return True  # out of reach is not gone


def records(table: pd.DataFrame, columns: list[str]) -> Iterable[tuple[Any, ...]]:
    """A table's rows as tuples, with None for null.

    Parameters
    ----------
    table : DataFrame
    columns : list of str
        Those to take, in the order of the tuples.

    Returns
    -------
    iterable of tuple
        It can be gone through once.

    Examples
    --------
    >>> list(records(pd.DataFrame({"path": ["a", "b"], "kind": ["image", None]}), ["path", "kind"]))
    [('a', 'image'), ('b', None)]
    """
    return zip(*(table[name].to_numpy(object, na_value=None) for name in columns), strict=True)


@dataclass
class Lineage:
    """A run's files beside the stored ones that they may have to do with. `trace` relates them."""

    files: list[File]
    stored: list[StoredFile]  # oldest first
    look_at: Callable[[File], Look | None] = look_at
    still_holds: Callable[[StoredFile], bool] = still_holds
    _on_disk: dict[StoredFile, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, files: pd.DataFrame, known: pd.DataFrame) -> Lineage:
        """From fingerprinted files and index rows. `files` of the result is in the order of the table."""
        known = known[known.region == 0].sort_values("written_ns")
        lineage = cls(
            [File(*values) for values in records(files, ["path", "content_hash", "kind", "waiting", "mtime_ns"])],
            [StoredFile(*values) for values in records(known, _STORED)],
        )
        lineage.trace()
        return lineage

    @cached_property
    def at_path(self) -> dict[str, File]:
        """The run's files by their paths."""
        return {file.path: file for file in self.files}

    @cached_property
    def of_sample(self) -> dict[str, list[StoredFile]]:
        """The stored files by `sample_id`."""
        found = defaultdict(list)
        for stored in self.stored:
            found[stored.sample_id].append(stored)
        return found

    def is_in_place(self, stored: StoredFile) -> bool:
        """Whether a stored file is where it was. One over which something is being written still counts as there."""
        if file := self.at_path.get(stored.path):
            return file.content_hash in (None, stored.content_hash)
        if stored not in self._on_disk:
            self._on_disk[stored] = self.still_holds(stored)
        return self._on_disk[stored]

    def relate(self, file: File, relation: Relation, stored: StoredFile) -> None:
        """Note what a file is to a stored one."""
        file.relation, file.source = relation, stored
        if file.continues:
            stored.successor = file

    def forget(self, file: File) -> None:
        """Treat a file as not yet read."""
        if file.source and file.continues:
            file.source.successor = None
        file.content_hash, file.relation, file.source, file.waiting = None, Relation.NEW, None, True

    def _is_free(self, stored: StoredFile) -> bool:
        return stored.successor is None and not self.is_in_place(stored)

    def _trace_contents(self, files: list[File], holders: dict[str | None, list[StoredFile]]) -> None:
        """For one folder. Of several stored files with a content, the one in the folder most like it is taken."""
        in_common = Counter(
            folder for file in files for folder in {parent(row.path) for row in holders[file.content_hash]}
        )
        for file in files:
            candidates = holders[file.content_hash]
            if file.source or not 0 < len({row.sample_id for row in candidates}) <= MOST_HOLDERS:
                continue
            most = max(in_common[parent(row.path)] for row in candidates)
            likeliest = [row for row in candidates if in_common[parent(row.path)] == most]
            likeliest.sort(key=lambda row: (parent(row.path) != file.folder, parent(row.path)))
            left = next(filter(self._is_free, likeliest), None)
            self.relate(file, Relation.MOVED if left else Relation.COPIED, left or likeliest[0])

    def _trace_edits(self, files: list[File], sample_ids: set[str]) -> None:
        """For one folder: the pictures that have gone from some samples may be there in other bytes."""
        new = [file for file in files if file.relation == Relation.NEW and file.content_hash]
        rows = [row for key in sorted(sample_ids) for row in self.of_sample[key]] if new else []
        gone = [row for row in rows if row.thumbprint and row.is_telling and self._is_free(row)]
        thumbprints = [str(row.thumbprint) for row in gone]
        for file in new if gone else []:
            if (look := self.look_at(file)) is None:
                continue
            upright, any_way = (copies.likeness(look.thumbprint, thumbprints, turned=turn) for turn in (False, True))
            matches = [at for at in any_way.nonzero()[0] if gone[at].successor is None]
            if matches:
                at = max(matches, key=lambda at: gone[at].path == file.path)
                self.relate(file, Relation.EDITED, gone[at])
                file.same_geometry = upright[at] and (look.width, look.height) == (gone[at].width, gone[at].height)

    def trace(self) -> None:
        """Give each file its `relation` and `source`."""
        placed = {(stored.path, stored.content_hash): stored for stored in self.stored if stored.content_hash}
        holders: dict[str | None, list[StoredFile]] = defaultdict(list)
        samples_in, files_in = defaultdict(set), defaultdict(list)
        for stored in reversed(self.stored):
            samples_in[parent(stored.path)].add(stored.sample_id)
            if stored.is_telling:
                holders[stored.content_hash].append(stored)
        for file in self.files:
            files_in[file.folder].append(file)
            if row := placed.get((file.path, file.content_hash or "")):
                self.relate(file, Relation.IN_PLACE, row)
        unsettled = {folder: files for folder, files in files_in.items() if any(not file.source for file in files)}
        for files in unsettled.values():
            self._trace_contents(files, holders)
        for folder, files in unsettled.items():
            moved = {file.source.sample_id for file in files if file.source and file.relation == Relation.MOVED}
            self._trace_edits(files, samples_in[folder] | moved)
