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

FORMAT = 1
MARKER = "smearflow.json"
EXPORT_MARKER = ".smearflow-export"  # a folder with either holds no input
SECRET = "secret"
_DRAFT = ".draft"
_SECRET_BYTES = 32


@dataclass(frozen=True)
class StoreDirectory:
    location: str

    @property
    def root(self) -> Path | UPath:
        return open_path(self.location)

    @property
    def is_local(self) -> bool:
        return "://" not in self.location

    def url(self, *parts: str) -> str:
        return "/".join((self.location, *parts))

    @contextmanager
    def writing(self) -> Iterator[None]:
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
        path = self.root / name
        with pq.ParquetFile(path if isinstance(path, Path) else pa.BufferReader(path.read_bytes())) as file:
            return file.read(columns, use_threads=False)

    def remove(self, name: str) -> None:
        filesystem, path = fsspec.url_to_fs(self.url(name), use_listings_cache=False)
        with suppress(FileNotFoundError):  # another run was quicker
            filesystem.rm(path, recursive=True)

    def names(self, folder: str) -> list[str]:
        path = self.root / folder
        return (
            sorted(child.name for child in path.iterdir() if not child.name.endswith(_DRAFT)) if path.exists() else []
        )


def _keep_private(path: Path | UPath, mode: int) -> None:
    if isinstance(path, Path):
        with suppress(OSError):  # exFAT and some shares have no permissions, which `status` reports
            path.chmod(mode)


def _create(directory: StoreDirectory) -> None:
    if directory.is_local:
        directory.root.mkdir(parents=True, exist_ok=True)
        _keep_private(directory.root, 0o700)
    directory.put(MARKER, json.dumps({"format": FORMAT}).encode())


def _is_foreign(directory: StoreDirectory) -> bool:
    names = [name for name in directory.names("") if name not in (".DS_Store", "Thumbs.db", "lost+found")]
    return bool(names) and MARKER not in names


def open_directory(location: str | os.PathLike[str], *, create: bool = False) -> StoreDirectory:
    directory = StoreDirectory(locate(location))
    if set(directory.location) & set("[]|"):
        raise StoreError(
            f"A store's path cannot hold [, ] or |, as {directory.location} does: Delta Lake cannot open it."
        )
    try:
        if directory.root.is_file() or (not (directory.root / MARKER).exists() and _is_foreign(directory)):
            raise StoreError(f"{location} is not a smearflow store, and is not an empty folder. Name another.")
        if not (directory.root / MARKER).exists():
            if not create:
                raise StoreError(f"There is no smearflow store at {location}. `smearflow analyze` makes one.")
            _create(directory)
        found = int(json.loads((directory.root / MARKER).read_bytes())["format"])
    except StoreError:
        raise
    except Exception as error:  # S3's errors share no base with the file system's
        raise StoreError(f"Could not open the store {location}: {error}.") from error
    if found > FORMAT:
        raise StoreError(
            f"{location} has store format {found}, and this smearflow reads up to {FORMAT}. Upgrade smearflow."
        )
    return directory
