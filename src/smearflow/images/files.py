"""The size, time and content hash of an image's file, or files."""

import hashlib
from typing import NamedTuple

from smearflow.images import slides
from smearflow.images.regions import SLIDE
from smearflow.paths import open_path

SLIDE_FOLDER = ".zarr"


class Stamp(NamedTuple):
    size: int
    mtime_ns: int


def _members(path: str) -> list[str]:
    """Two slide formats are folders."""
    folder = path if path.lower().endswith(SLIDE_FOLDER) else path[:-5] if path.lower().endswith(".mrxs") else None
    if folder is None:
        return [path]
    inner = sorted(str(member) for member in open_path(folder).rglob("*") if member.is_file())
    return inner if folder == path else [path, *inner]


def stamp(path: str) -> Stamp:
    """Raises OSError if there is no such file. S3 keeps times to the second."""
    stats = [open_path(member).stat() for member in _members(path)]
    if not stats:
        raise FileNotFoundError(path)
    return Stamp(
        sum(s.st_size for s in stats), max(getattr(s, "st_mtime_ns", None) or int(s.st_mtime) * 10**9 for s in stats)
    )


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def fingerprint(path: str) -> tuple[str, str]:
    """The content's hash, and the kind of image."""
    digest, kind = hashlib.sha256(), SLIDE
    for member in _members(path):
        with open_path(member).open("rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
            if member == path:
                file.seek(0)
                kind = slides.kind_of(path, file)
    return digest.hexdigest()[:32], kind
