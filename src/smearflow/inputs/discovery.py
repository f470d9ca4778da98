"""Find the image files under the inputs, and fingerprint the new ones."""

import os
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import fsspec
import pandas as pd

from smearflow.errors import InputError
from smearflow.images import slides, tiff
from smearflow.images.files import SLIDE_FOLDER, stamp
from smearflow.images.files import fingerprint as fingerprint_of
from smearflow.paths import locate, open_path
from smearflow.storage.directory import EXPORT_MARKER, MARKER

_PLAIN = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".gif", ".heic", ".heif", ".avif", ".jp2")
# Listed, so that they are refused by name and not passed over in silence.
_UNREADABLE = (
    ".czi",
    ".nd2",
    ".lif",
    ".vsi",
    ".dcm",
    ".isyntax",
    ".dng",
    ".cr2",
    ".cr3",
    ".nef",
    ".arw",
    ".jxl",
    ".ppm",
)
SUFFIXES = (*_PLAIN, *tiff.SUFFIXES, *slides.SCANNER_SUFFIXES, *_UNREADABLE)
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")


class File(NamedTuple):
    path: str
    root: str  # the input that it was found under
    size: int = -1
    mtime_ns: int = -1
    unreadable: str = ""


def _hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def describe(path: str, root: str = "") -> File:
    return File(path, root, *stamp(path))


def _walk(root: str) -> Iterator[File]:
    folders, linked, seen = [root], list[str](), set()
    while folders or linked:
        folder = (folders or linked).pop()  # links last, so that a folder is known by its own name if it can be
        try:
            status = os.stat(folder)  # noqa: PTH116
            entries = [] if (status.st_dev, status.st_ino) in seen else list(os.scandir(folder))
        except OSError as error:
            yield File(folder, root, unreadable=f"the folder cannot be read: {error.strerror}.")
            continue
        seen.add((status.st_dev, status.st_ino))
        if any(entry.name in (MARKER, EXPORT_MARKER) for entry in entries):
            continue
        for entry in entries:
            path, name = f"{folder}/{entry.name}", entry.name.lower()
            try:
                if _hidden(entry.name):
                    continue
                if name.endswith((SLIDE_FOLDER, ".mrxs")):
                    yield describe(path, root)
                elif entry.is_dir():
                    if not entry.is_symlink():
                        folders.append(path)
                    elif not Path(root).is_relative_to(Path(path).resolve()):  # a link upwards leads to other patients
                        linked.append(path)
                elif name.endswith(SUFFIXES) and stat.S_ISREG((found := entry.stat()).st_mode):
                    yield File(path, root, found.st_size, found.st_mtime_ns)
            except OSError as error:
                if name.endswith(SUFFIXES):
                    yield File(path, root, unreadable=f"it cannot be read: {error.strerror}.")


def _list(root: str) -> Iterator[File]:
    filesystem, prefix = fsspec.url_to_fs(root, use_listings_cache=False)
    listing = filesystem.find(prefix, detail=True)
    stores = tuple(name.removesuffix(MARKER) for name in listing if name.endswith(f"/{MARKER}"))
    folders = set()
    for name, details in listing.items():
        below = name.removeprefix(prefix)
        if not name.startswith(stores) and not any(map(_hidden, below.split("/"))):
            if f"{SLIDE_FOLDER}/" in below:
                folders.add(root + below.partition(f"{SLIDE_FOLDER}/")[0] + SLIDE_FOLDER)
            elif name.lower().endswith(SUFFIXES):
                yield File(root + below, root, details["size"], int(details["LastModified"].timestamp()) * 10**9)
    yield from (describe(folder, root) for folder in folders)


def find(inputs: Sequence[str | os.PathLike[str]], *, may_be_empty: bool = False) -> pd.DataFrame:
    """A row for each `File`, sorted by path.

    Hidden files, other kinds of file and smearflow's stores are passed over.
    """
    files: list[File] = []
    for given in inputs:
        root, before = locate(given), len(files)
        try:
            if not open_path(root).exists():
                raise InputError(f"There is no file or folder {given}.")
            if open_path(root).is_file() or root.lower().endswith(SLIDE_FOLDER):
                # A file that is a link belongs to the folder that holds the link.
                path = root if "://" in root else f"{locate(Path(given).parent)}/{Path(given).name}"
                if path.lower().endswith((*SUFFIXES, SLIDE_FOLDER)):
                    files.append(describe(path, path.rpartition("/")[0]))
                continue
            files += _list(root) if "://" in root else _walk(root)
        except InputError:
            raise
        except Exception as error:  # S3's errors share no base with the file system's
            raise InputError(f"Could not list {given}: {error}.") from error
        if len(files) == before and not may_be_empty:
            raise InputError(f"There is no image in {given}.")
    if not files and not may_be_empty:
        raise InputError(f"There is no image among {', '.join(map(str, inputs)) or 'the inputs'}.")
    rows = [file if file.path.isascii() else _spellable(file) for file in files]
    table = pd.DataFrame(rows, columns=File._fields).astype(
        {"path": "str", "root": "str", "size": int, "mtime_ns": int, "unreadable": "str"}
    )
    return table.drop_duplicates("path").sort_values("path", ignore_index=True)


def _spellable(file: File) -> File:
    path, root = (text.encode(errors="replace").decode() for text in file[:2])
    return (
        file
        if path == file.path
        else File(path, root, unreadable="its name is in an old encoding, not UTF-8. Rename it.")
    )


def _fingerprint(path: str) -> tuple[str | None, str | None, str]:
    try:
        return *fingerprint_of(path), ""
    except OSError as error:
        return None, None, f"it cannot be read: {error.strerror or error}."


def fingerprint(files: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Add `content_hash` and `kind`. A file of known size and time is not read."""
    same = ["path", "size", "mtime_ns"]
    seen = known.loc[known.content_hash.notna(), [*same, "content_hash", "kind"]].drop_duplicates(same)
    files = files.merge(seen.astype({"size": int, "mtime_ns": int}), on=same, how="left")
    new = files.index[files.content_hash.isna() & (files.unreadable == "")]
    with ThreadPoolExecutor(16) as pool:
        for start in range(0, len(new), 2000):
            some = new[start : start + 2000]
            paths = files.path[some].tolist()
            found = (pool.map if "://" in paths[0] else map)(_fingerprint, paths)  # threads hide S3's latency
            files.loc[some, ["content_hash", "kind", "unreadable"]] = list(found)
    return files
