"""Write a store to one ZIP file, also while a run is going on, and bring it back anywhere.

Results are kept too: once a camera has reused its folder, they cannot be computed again.
"""

import json
import os
import sqlite3
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path, PurePosixPath, PureWindowsPath
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from smearflow.errors import InputError, StoreError
from smearflow.report import publishing
from smearflow.storage import reports, run_history, schemas, withdrawal
from smearflow.storage.directory import (
    FORMAT,
    MARKER,
    RESTORING,
    SECRET,
    StoreDirectory,
    check_writable,
    contents,
    directory_at,
    make_private,
    open_directory,
)
from smearflow.storage.garbage_collection import BATCH_COLUMN
from smearflow.storage.index import EXAMPLES, IMAGES, Index, to_table
from smearflow.storage.store import Store

_DESCRIPTION = "smearflow-backup.json"
_MLFLOW = "mlflow.db"
_ROWS = {name: f"index/{name}.parquet" for name in (IMAGES, EXAMPLES)}
_DERIVED = {withdrawal.SAMPLES, withdrawal.CELLS, reports.FOLDER}
_OF_SERVERS = {run_history.FOLDER, "server.json", "serve.lock", "announced.json", "outbox.json"}
_COPIED_WITH_CARE = {"index", "batches", MARKER, _MLFLOW, *(f"{_MLFLOW}-{part}" for part in ("wal", "shm", "journal"))}


def _batch_files(directory: StoreDirectory, rows: pd.DataFrame) -> Iterator[str]:
    """Those that some index rows name. Batches never change, and outlast their rows by a week."""
    for table, column in BATCH_COLUMN.items():
        named = set(rows[column].dropna().unique())
        for name in directory.files(f"batches/{table}"):
            if name.split("/")[2].removesuffix(".parquet") in named:
                yield name


def _add_mlflow(archive: zipfile.ZipFile, directory: StoreDirectory, scratch: Path) -> None:
    if directory.is_local and (directory.root / _MLFLOW).exists():
        copy = scratch / _MLFLOW
        with (
            closing(sqlite3.connect(directory.url(_MLFLOW), timeout=60)) as live,
            closing(sqlite3.connect(copy)) as kept,
        ):
            live.backup(kept)
        archive.write(copy, _MLFLOW)


def _write(archive: zipfile.ZipFile, directory: StoreDirectory, scratch: Path) -> None:
    """The index and MLflow's database come first, so that all which they name is there to be copied afterwards."""
    archive.writestr(_DESCRIPTION, json.dumps({"format": FORMAT, "store": directory.secret("backups")}))
    rows = {IMAGES: Index(directory).current(), EXAMPLES: Index(directory, EXAMPLES).history(schemas.INDEX.names)}
    for name, table in rows.items():
        with archive.open(_ROWS[name], "w", force_zip64=True) as member:
            pq.write_table(to_table(table), member, compression="zstd")
    _add_mlflow(archive, directory, scratch)
    others = sorted(contents(directory) - _DERIVED - _OF_SERVERS - _COPIED_WITH_CARE)
    for name in (file for top in others for file in directory.files(top)):
        with suppress(FileNotFoundError):  # it was removed meanwhile
            archive.writestr(name, (directory.root / name).read_bytes())
    for name in _batch_files(directory, pd.concat([table[list(schemas.BATCHES)] for table in rows.values()])):
        archive.writestr(name, (directory.root / name).read_bytes(), zipfile.ZIP_STORED)


@contextmanager
def _opened(file: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, object]]]:
    try:
        with zipfile.ZipFile(file) as archive:
            if _DESCRIPTION not in archive.namelist():
                raise InputError(f"{file} is not a smearflow backup.")
            yield archive, json.loads(archive.read(_DESCRIPTION))
    except zipfile.BadZipFile as error:
        raise InputError(f"{file} is not a smearflow backup, or is damaged: {error}.") from error
    except OSError as error:
        raise InputError(f"Could not read {file}: {error.strerror or error}.") from error


def _check_target(file: Path, directory: StoreDirectory) -> None:
    if directory.is_local and file.is_relative_to(directory.location):
        raise InputError(f"A backup must lie outside its store, and {file} does not.")
    if file.exists():
        with suppress(InputError), _opened(file) as (_, description):
            if description["store"] == directory.secret("backups"):
                return
        raise InputError(f"{file} exists, and is not an earlier backup of this store. Name another file.")


def _local(file: str | os.PathLike[str]) -> Path:
    if "://" in os.fspath(file):
        raise InputError(f"A backup is a local file, which {file} is not. Copy it to or from there yourself.")
    return Path(file).expanduser().resolve()


def backup(file: str | os.PathLike[str], store: str | os.PathLike[str]) -> Path:
    """Write all of a store that cannot be recomputed to one file, which only this account can read.

    Parameters
    ----------
    file : path
        The ZIP file to write. It appears whole or not at all, and replaces only an earlier backup of the same store.
    store : path
        A folder or an s3:// URL. Runs and reviews may go on meanwhile.

    Returns
    -------
    Path
        The file.

    Examples
    --------
    >>> import smearflow
    >>> smearflow.backup("monday.zip", "results").name
    'monday.zip'
    """
    directory, target = open_directory(store), _local(file)
    _check_target(target, directory)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".smearflow-", dir=target.parent) as scratch:
            draft = Path(scratch, "backup")
            draft.touch(0o600)
            with draft.open("wb") as binary:
                with zipfile.ZipFile(binary, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                    _write(archive, directory, Path(scratch))
                binary.flush()
                os.fsync(binary.fileno())
            draft.replace(target)
    except (OSError, sqlite3.Error) as error:
        raise StoreError(f"Could not write the backup {target}: {error}.") from error
    return target


def _begin_restoring(store: str | os.PathLike[str]) -> StoreDirectory:
    directory = directory_at(store)
    names = {""} if directory.root.is_file() else contents(directory)
    if names and RESTORING not in names:
        raise StoreError(f"{store} is not an empty folder, and restoring overwrites nothing. Name a new one.")
    with directory.writing():
        make_private(directory)
    check_writable(directory)
    directory.put(RESTORING, b"")
    for name in names - {RESTORING}:
        directory.remove(name)
    return directory


def _check(archive: zipfile.ZipFile, description: dict[str, object], file: Path) -> None:
    if int(str(description["format"])) > FORMAT:
        raise StoreError(f"{file} has store format {description['format']}. Upgrade smearflow.")
    for name in archive.namelist():
        if any(path.anchor or ".." in path.parts for path in (PurePosixPath(name), PureWindowsPath(name))):
            raise InputError(f"{file} is not a smearflow backup: it names {name}, which lies outside a store.")
    if damaged := archive.testzip():
        raise InputError(f"{file} is damaged, at {damaged}. Use another copy.")


def _unpack(archive: zipfile.ZipFile, directory: StoreDirectory) -> None:
    for name in set(archive.namelist()) - {_DESCRIPTION, *_ROWS.values()}:
        directory.put(name, archive.read(name))
    if directory.is_local:
        with suppress(OSError):
            Path(directory.location, SECRET).chmod(0o600)
    for index, name in _ROWS.items():
        rows = pq.read_table(pa.BufferReader(archive.read(name)))
        if len(rows):
            Index(directory, index).append_as_they_are(rows)


def restore(file: str | os.PathLike[str], store: str | os.PathLike[str]) -> Store:
    """Make a new store from a backup. If it is stopped, run it again.

    Parameters
    ----------
    file : path
        What `backup` wrote, or a folder with a format 1 store's `corrections` and MLflow files.
    store : path
        A new or empty folder, or an s3:// URL.

    Returns
    -------
    Store
        With its tables and reports made again. It needs the images only to be reprocessed.

    Examples
    --------
    >>> import smearflow
    >>> file = smearflow.backup("monday.zip", "results")
    >>> len(smearflow.restore(file, "restored").cells())
    2
    """
    source, stored_format = _local(file), 1
    if (source / "corrections").is_dir() or (source / _MLFLOW).is_file():
        directory = _begin_restoring(store)
        for name in StoreDirectory(source.as_posix()).files(""):
            if name != MARKER:
                directory.put(name, (source / name).read_bytes())
    else:
        with _opened(source) as (archive, description):
            _check(archive, description, source)
            directory, stored_format = _begin_restoring(store), int(str(description["format"]))
            _unpack(archive, directory)
    directory.put(MARKER, json.dumps({"format": stored_format}).encode())
    directory.remove(RESTORING)
    restored = Store(open_directory(store))
    if directory.is_local and (directory.root / _MLFLOW).exists():
        from smearflow.tracking.runs import Tracker  # MLflow is slow to import

        Tracker(directory.location)  # it mends the artefacts' paths
    publishing.publish(restored)
    return restored
