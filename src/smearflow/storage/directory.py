"""Where a store keeps things, and how a file is put there whole."""

import hmac
import json
import os
import secrets
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
from upath import UPath

from smearflow.errors import StoreError
from smearflow.paths import locate, open_path

FORMAT = 2
MARKER = "smearflow.json"
EXPORT_MARKER = ".smearflow-export"  # a folder with either holds no input
SECRET = "secret"
RESTORING = ".restoring"  # lies in a store until its backup is unpacked whole
_DRAFT = ".draft"
_SYSTEM_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", "lost+found", "System Volume Information"}
_FORMAT_1_BACKUP = {"corrections", "mlflow.db", "mlflow-artifacts"}  # what its manual said to copy
_SECRET_BYTES = 32
_LONGEST_WRITE_S = 10


@dataclass(frozen=True)
class StoreDirectory:
    """A local folder or an s3:// URL. Names count from it, with forward slashes."""

    location: str

    @property
    def root(self) -> Path | UPath:
        """The store as a path."""
        return open_path(self.location)

    @property
    def is_local(self) -> bool:
        """Whether the store is a folder of this machine."""
        return "://" not in self.location

    def url(self, *parts: str) -> str:
        """The whole path or URL of something in the store."""
        return "/".join((self.location, *parts))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Turn any error of the block into a `StoreError`."""
        try:
            yield
        except StoreError:
            raise
        except Exception as error:  # the file system, S3, Delta Lake and Zarr each have errors of their own
            cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
            raise StoreError(
                f"Could not write to the store {self.location}: {cause}. Nothing is half written: "
                "mend that and run again."
            ) from error

    def put(self, name: str, content: bytes | memoryview, *, durable: bool = True) -> None:
        """Readers see the old file or the new one, never a part."""
        with self.writing():
            path = self.root / name
            if not isinstance(path, Path):
                path.write_bytes(bytes(content))
                return
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".{uuid.uuid4().hex}{_DRAFT}")
            try:
                with draft.open("wb") as file:
                    file.write(content)
                    if durable:  # on the disk before the index can name it
                        file.flush()
                        os.fsync(file.fileno())
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)

    def secret(self, purpose: str) -> str:
        """A key that only those who can read the store have. It never changes, and goes into backups.

        Parameters
        ----------
        purpose : str
            Such as "review" or "anonymous". One purpose's key tells nothing of another's.

        Returns
        -------
        str
            64 hexadecimal digits.
        """
        return hmac.new(self._master_secret(), purpose.encode(), "sha256").hexdigest()

    def _master_secret(self) -> bytes:
        path = self.root / SECRET
        with self.writing():
            if not path.exists():
                with suppress(FileExistsError), path.open("xb") as file:  # of two that start at once, one wins
                    _keep_private(path, 0o600)
                    file.write(secrets.token_hex(_SECRET_BYTES).encode())
            for _ in range(50):
                if secret := path.read_bytes():
                    return secret
                time.sleep(0.1)  # the winner has yet to write it
        raise StoreError(f"{path} is empty. Delete it, and smearflow makes a new one.")

    def put_table(self, name: str, table: pa.Table, *, plain: bool = False) -> None:
        """`plain` skips dictionaries and statistics, which cost a table of measurements more than they save."""
        sink = pa.BufferOutputStream()
        pq.write_table(table, sink, compression="zstd", use_dictionary=not plain, write_statistics=not plain)
        self.put(name, memoryview(sink.getvalue()))

    def get_table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        """Some columns of a Parquet file, or all."""
        path = self.root / name
        with pq.ParquetFile(path if isinstance(path, Path) else pa.BufferReader(path.read_bytes())) as file:
            return file.read(columns, use_threads=False)

    def remove(self, name: str) -> None:
        """Delete a file or a folder, if it is there."""
        filesystem, path = fsspec.url_to_fs(self.url(name), use_listings_cache=False)
        with suppress(FileNotFoundError):  # another run was quicker
            filesystem.rm(path, recursive=True)

    def remove_drafts(self) -> None:
        """Delete the half-written files that killed processes have left."""
        for path in Path(self.location).rglob(f"*{_DRAFT}") if self.is_local else ():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > _LONGEST_WRITE_S:
                    path.unlink()

    def files(self, name: str) -> list[str]:
        """The names, from the store's root, of a file or of all that are under a folder."""
        filesystem, root = fsspec.url_to_fs(self.location, use_listings_cache=False)
        found = filesystem.find(f"{root}/{name}".rstrip("/"))
        return sorted(path.removeprefix(f"{root}/") for path in found if not path.endswith((_DRAFT, "/")))

    def names(self, folder: str) -> list[str]:
        """The sorted names of what lies in a folder, which need not exist."""
        path = self.root / folder
        return (
            sorted(child.name for child in path.iterdir() if not child.name.endswith(_DRAFT)) if path.exists() else []
        )


def _keep_private(path: Path | UPath, mode: int) -> None:
    if isinstance(path, Path):
        with suppress(OSError):  # exFAT and some shares have no permissions, which `status` reports
            path.chmod(mode)


def contents(directory: StoreDirectory) -> set[str]:
    """The names at the top of a folder, less those that an operating system leaves everywhere."""
    return set(directory.names("")) - _SYSTEM_FILES


def make_private(directory: StoreDirectory) -> None:
    """Make a new store's folder, which only this account can enter."""
    if isinstance(directory.root, Path):
        directory.root.mkdir(parents=True, exist_ok=True)
        _keep_private(directory.root, 0o700)


def _check_hard_links(directory: StoreDirectory) -> None:
    """Delta Lake commits by a hard link, which is what lets two runs at once lose nothing."""
    probe = Path(directory.location, f".{uuid.uuid4().hex}{_DRAFT}")
    link = probe.with_name(f".link{probe.name}")
    probe.touch()
    try:
        link.hardlink_to(probe)
    except OSError as error:
        raise StoreError(
            f"{directory.location} cannot hold a store, since its file system has no hard links, as exFAT, FAT and "
            f"some network shares do not ({error.strerror}). The index needs them to commit safely. Put the store on "
            "another disk or on S3. Images and backups can stay on this one."
        ) from error
    finally:
        for path in (probe, link):
            path.unlink(missing_ok=True)


def check_writable(directory: StoreDirectory) -> None:
    """Raise `StoreError`, with the cause, if the index could not be committed where the store lies."""
    if directory.is_local:
        with directory.writing():
            _check_hard_links(directory)


def _mark(directory: StoreDirectory) -> None:
    directory.put(MARKER, json.dumps({"format": FORMAT}).encode())


def _format_of(directory: StoreDirectory, *, create: bool) -> int:
    if (directory.root / MARKER).exists():
        return int(json.loads((directory.root / MARKER).read_bytes())["format"])
    names = {""} if directory.root.is_file() else contents(directory)
    if RESTORING in names:
        raise StoreError(f"The restoring of {directory.location} was stopped. Run `smearflow restore` again.")
    if MARKER in names:  # another run has just made it
        return FORMAT
    if names and names <= _FORMAT_1_BACKUP:
        directory.put(MARKER, json.dumps({"format": 1}).encode())
        return 1
    if names:
        raise StoreError(f"{directory.location} is not a smearflow store, and is not an empty folder. Name another.")
    if not create:
        raise StoreError(f"There is no smearflow store at {directory.location}. `smearflow analyze` makes one.")
    make_private(directory)
    check_writable(directory)
    _mark(directory)
    return FORMAT


def directory_at(location: str | os.PathLike[str]) -> StoreDirectory:
    """The place of a store, which need not exist."""
    directory = StoreDirectory(locate(location))
    if set(directory.location) & set("[]|"):
        raise StoreError(
            f"A store's path cannot hold [, ] or |, as {directory.location} does: Delta Lake cannot open it."
        )
    return directory


def open_directory(location: str | os.PathLike[str], *, create: bool = False) -> StoreDirectory:
    """Check that a place holds a store, and migrate one of an earlier format.

    Parameters
    ----------
    location : str or path
        A local folder or an s3:// URL.
    create : bool
        Make a store there if the place is empty.
    """
    directory = directory_at(location)
    try:
        found = _format_of(directory, create=create)
    except StoreError:
        raise
    except Exception as error:  # S3's errors share no base with the file system's
        raise StoreError(f"Could not open the store {location}: {error}.") from error
    if found > FORMAT:
        raise StoreError(
            f"{location} has store format {found}, and this smearflow reads up to {FORMAT}. Upgrade smearflow."
        )
    if found < FORMAT:
        from smearflow.storage import migration  # it needs the modules that build on this one

        with directory.writing():
            migration.from_format_1(directory)
        _mark(directory)
    return directory
