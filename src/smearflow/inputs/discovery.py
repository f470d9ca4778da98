"""Find the image files under the inputs, and fingerprint the new ones."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import fsspec
import pandas as pd

from smearflow.errors import InputError
from smearflow.images import files as image_files
from smearflow.images.files import SLIDE_FOLDER, is_hidden, may_hold_images
from smearflow.images.regions import IMAGE
from smearflow.paths import locate, open_path
from smearflow.storage.directory import EXPORT_MARKER, MARKER

_OURS = (MARKER, EXPORT_MARKER)
_BEING_COPIED = re.compile(
    r"(.+\.\w+)\.(?:part|partial|filepart|crdownload|tmp)|\.([^_].*\.\w+)\.[a-z0-9]{6}"
)  # the second is rsync's
_UNFINISHED = "it is still being copied, or its copy was cut off."
_STAMP = ["path", "size", "mtime_ns", "change_mark"]
_CONTENT = ["content_hash", "kind", "patient_key"]
_FAT_TICK_NS = 10**7
_AT_ONCE = 2000


class File(NamedTuple):
    """A file as a listing shows it."""

    path: str
    root: str  # the input that it was found under
    size: int = -1
    mtime_ns: int = -1
    unreadable: str = ""
    change_mark: str = ""  # differs after any write, even one that leaves the size and the time as they were


def describe(path: str, root: str = "") -> File:
    """Look at one file. Raises OSError if there is none.

    Parameters
    ----------
    path : str
        A picture's address: a local path or a URL.
    root : str, optional
        The input under which it was found.

    Returns
    -------
    File
        With its size in bytes, its time in nanoseconds, and its change mark. Its content is not read.

    Examples
    --------
    >>> describe("smears/p7/0.jpg").size == Path("smears/p7/0.jpg").stat().st_size
    True
    """
    file = image_files.file_of(path)
    if "://" in path:
        filesystem, key = fsspec.url_to_fs(file, use_listings_cache=False)
        mark = str(filesystem.info(key).get("ETag", ""))
    else:
        mark = str(Path(file).stat().st_ctime_ns)
    return File(path, root, *image_files.stamp(path), change_mark=mark)


def _is_unfinished_copy(name: str) -> bool:
    found = _BEING_COPIED.fullmatch(name.lower())
    return found is not None and may_hold_images(found[1] or found[2])


def _listed(entry: os.DirEntry[str], path: str, root: str) -> Iterator[File]:
    unfinished = _is_unfinished_copy(entry.name)
    if unfinished or (may_hold_images(entry.name) and not is_hidden(entry.name)):
        status = entry.stat()
        if stat.S_ISREG(status.st_mode):
            cause = _UNFINISHED if unfinished else ""
            yield File(path, root, status.st_size, status.st_mtime_ns, cause, str(status.st_ctime_ns))


def _walk(root: str) -> Iterator[File]:
    folders, linked, seen = [root], list[str](), set()
    while folders or linked:
        folder = (folders or linked).pop()  # links last, so that a folder is known by its own name if it can be
        real = os.path.realpath(folder)  # not the inode, which exFAT and some shares give to many folders
        try:
            entries = [] if real in seen else list(os.scandir(folder))
        except OSError as error:
            yield File(folder, root, unreadable=f"the folder cannot be read: {error.strerror}.")
            continue
        seen.add(real)
        if any(entry.name in _OURS for entry in entries):
            continue
        for entry in entries:
            path = f"{folder}/{entry.name}"
            try:
                if entry.name.lower().endswith((SLIDE_FOLDER, ".mrxs")) and not is_hidden(entry.name):
                    yield describe(path, root)
                elif not entry.is_dir():
                    yield from _listed(entry, path, root)
                elif is_hidden(entry.name):
                    continue
                elif not entry.is_symlink():
                    folders.append(path)
                elif not Path(root).is_relative_to(Path(path).resolve()):  # a link upwards leads to other patients
                    linked.append(path)
            except OSError as error:
                if "." in entry.name and may_hold_images(entry.name):
                    yield File(path, root, unreadable=f"it cannot be read: {error.strerror}.")


def _list(root: str) -> Iterator[File]:
    filesystem, prefix = fsspec.url_to_fs(root, use_listings_cache=False)
    listing = filesystem.find(prefix, detail=True)
    ours = tuple(name.rpartition("/")[0] + "/" for name in listing if name.rpartition("/")[2] in _OURS)
    folders = set()
    for name, details in listing.items():
        below = name.removeprefix(prefix)
        if name.startswith(ours) or name.endswith("/") or any(map(is_hidden, below.split("/"))):
            continue
        unfinished = _is_unfinished_copy(name.rpartition("/")[2])
        if f"{SLIDE_FOLDER}/" in below:
            folders.add(root + below.partition(f"{SLIDE_FOLDER}/")[0] + SLIDE_FOLDER)
        elif unfinished or may_hold_images(name.rpartition("/")[2]):
            mtime_ns, cause = int(details["LastModified"].timestamp()) * 10**9, _UNFINISHED if unfinished else ""
            yield File(root + below, root, details["size"], mtime_ns, cause, str(details.get("ETag", "")))
    yield from (describe(folder, root) for folder in folders)


def _under(given: str | os.PathLike[str], most: int | None, *, may_be_empty: bool) -> list[File]:
    root = locate(given)
    if not open_path(root).exists():
        raise InputError(f"There is no file or folder {given}.")
    if open_path(root).is_file() or root.lower().endswith(SLIDE_FOLDER):
        # A file that is a link belongs to the folder that holds the link.
        path = root if "://" in root else f"{locate(Path(given).parent)}/{Path(given).name}"
        folder, _, name = path.rpartition("/")
        return [describe(path, folder)] if may_hold_images(name) else []
    files = list(islice(_list(root) if "://" in root else _walk(root), most))
    if not files and not may_be_empty:
        raise InputError(f"There is no image in {given}.")
    return files


def _spellable(file: File) -> File:
    path, root = (text.encode(errors="replace").decode() for text in file[:2])
    if path == file.path:
        return file
    return File(path, root, unreadable="its name is in an old encoding, not UTF-8. Rename it.")


def _files(inputs: Sequence[str | os.PathLike[str]], most: int | None, *, may_be_empty: bool) -> list[File]:
    files: list[File] = []
    for given in inputs:
        try:
            files += _under(given, most, may_be_empty=may_be_empty)
        except InputError:
            raise
        except Exception as error:  # S3's errors share no base with the file system's
            raise InputError(f"Could not list {given}: {error}.") from error
    if not files and not may_be_empty:
        raise InputError(f"There is no image among {', '.join(map(str, inputs)) or 'the inputs'}.")
    return files


def check(inputs: Sequence[str | os.PathLike[str]]) -> None:
    """Raise the errors that `find` would, looking no further than each input's first image.

    Parameters
    ----------
    inputs : sequence of paths
        Files, folders or s3:// URLs.

    Raises
    ------
    InputError
        For example if an input is not there, or holds no image.

    Examples
    --------
    >>> check([])
    Traceback (most recent call last):
    smearflow.errors.InputError: There is no image among the inputs.
    """
    _files(inputs, 1, may_be_empty=False)


def find(inputs: Sequence[str | os.PathLike[str]], *, may_be_empty: bool = False) -> pd.DataFrame:
    """List the files that may hold images. Hidden files and smearflow's own stores and exports are passed over.

    Parameters
    ----------
    inputs : sequence of str or path
        Files, folders and s3:// URLs.
    may_be_empty : bool
        Whether it is no error to find nothing.

    Returns
    -------
    DataFrame
        A row for each `File`, sorted by path.

    Examples
    --------
    >>> [Path(path).name for path in find(["smears"]).path]
    ['0.jpg', '1.jpg']
    """
    files = _files(inputs, None, may_be_empty=may_be_empty)
    rows = [file if file.path.isascii() else _spellable(file) for file in files]
    table = pd.DataFrame(rows, columns=File._fields, dtype=object).astype("str").astype({"size": int, "mtime_ns": int})
    return table.drop_duplicates("path").sort_values("path", ignore_index=True)


def _as_stored(known: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    read = known.loc[known.content_hash.notna() & known.change_mark.notna(), [*_STAMP, *columns]]
    return read.drop_duplicates(_STAMP).astype({"size": int, "mtime_ns": int})


def _parts(path: str) -> list[str]:
    try:
        return image_files.parts(path)
    except OSError:
        return [path]  # fingerprinting will say why


def pictures(files: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """The table of `find` with a row for each picture: each member of a ZIP, and each scene of a file that has several.

    A file that `known`, some rows of the index, has unchanged is not opened, and nor is one that is `waiting`.

    Parameters
    ----------
    files : DataFrame
        From `find`, with the column `waiting`.
    known : DataFrame
        The index's rows of the samples to which these files may belong.

    Returns
    -------
    DataFrame
        Sorted by `path`, which is now each picture's address.
    """
    stored = _as_stored(known, [])
    stored = stored.assign(address=stored.path, path=stored.path.map(image_files.file_of).astype("str"))
    # `remove` may have taken some pictures of a ZIP out of the index, and its directory is quick to read.
    stored = stored[~stored.path.str.lower().str.endswith(".zip")]
    files = files.merge(stored, on=_STAMP, how="left")
    closed = files.waiting | (files.unreadable != "")
    addresses = [
        [address] if isinstance(address, str) else [path] if is_closed else _parts(path)
        for path, address, is_closed in zip(files.path.tolist(), files.address.tolist(), closed.tolist(), strict=True)
    ]
    files = files.drop(columns="address").assign(path=pd.Series(addresses, dtype=object)).explode("path")
    return files.dropna(subset="path").astype({"path": "str"}).sort_values("path", ignore_index=True)


def _fingerprint(path: str) -> tuple[str | None, str | None, str | None, str]:
    try:
        return *image_files.fingerprint(path), image_files.patient_key(path) or None, ""
    except OSError as error:
        return None, None, None, f"it cannot be read: {error.strerror or error}."


def _rewritten(files: pd.DataFrame) -> pd.Series:
    """The files of folders that were written over unnoticed.

    Windows and FAT keep no time of change that a copier cannot set, so there one file of each folder is read again.
    """
    folder = files.path.str.replace(r"/[^/]*$", "", regex=True)
    unsure = (os.name == "nt") | (files.mtime_ns % _FAT_TICK_NS == 0)
    probes = files[unsure & (files.kind == IMAGE) & ~files.path.str.contains("://")].groupby(folder).head(1)
    changed = [_fingerprint(path)[0] != content for path, content in zip(probes.path, probes.content_hash, strict=True)]
    return folder.isin(folder[probes.index[changed]] if changed else [])


def fingerprint(files: pd.DataFrame, known: pd.DataFrame) -> pd.DataFrame:
    """Add `content_hash`, `kind` and `patient_key`.

    Parameters
    ----------
    files : DataFrame
        Rows of `File`. Those that are `waiting`, if there is such a column, are not read.
    known : DataFrame
        Rows of the index. A file that they have unchanged is not read either, and does not wait.

    Returns
    -------
    DataFrame
        `files` with those columns. `unreadable` has the cause where a file could not be read.
    """
    files = files.merge(_as_stored(known, _CONTENT), on=_STAMP, how="left")
    files.loc[_rewritten(files), _CONTENT] = None
    files["waiting"] = files.content_hash.isna() & files.get("waiting", False)
    new = files.index[files.content_hash.isna() & (files.unreadable == "") & ~files.waiting]
    with ThreadPoolExecutor(16) as pool:
        for start in range(0, len(new), _AT_ONCE):
            some = new[start : start + _AT_ONCE]
            paths = files.path[some].tolist()
            found = (pool.map if "://" in paths[0] else map)(_fingerprint, paths)  # threads hide S3's latency
            files.loc[some, [*_CONTENT, "unreadable"]] = list(found)
    return files
