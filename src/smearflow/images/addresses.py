"""Where a picture lies: in a file, in a ZIP's member (`export.zip/p7/1.jpg`) or in a scene (`scan.czi#scene-2`)."""

import errno
import io
import re
import zipfile
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, cast

from smearflow.errors import ImageError
from smearflow.images.faults import decoding
from smearflow.paths import open_path

ZIP, ZARR = ".zip", ".zarr"
MOST_MEMBER_BYTES = 1_000_000_000
_SCENE = re.compile(r"#scene-([1-9]\d*)$")
_READ_AHEAD_BYTES = 4096  # s3fs would fetch 50 MB after each tile
_ENCRYPTED = 1


def without_scene(address: str) -> str:
    """The address of the file or ZIP member that holds a scene.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    str

    Examples
    --------
    >>> without_scene("scan.czi#scene-2")
    'scan.czi'
    """
    return _SCENE.sub("", address)


def scene_of(address: str) -> int | None:
    """The number of the scene that an address names, from 1, if it names one.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    int or None

    Examples
    --------
    >>> scene_of("scan.czi#scene-2"), scene_of("scan.czi")
    (2, None)
    """
    found = _SCENE.search(address)
    return int(found[1]) if found else None


def with_scene(address: str, scene: int) -> str:
    """The address of a file's scene. The first scene goes by the file's own.

    Parameters
    ----------
    address : str
        Of a file or ZIP member, without a scene.
    scene : int
        From 1.

    Returns
    -------
    str

    Examples
    --------
    >>> with_scene("scan.czi", 1), with_scene("scan.czi", 2)
    ('scan.czi', 'scan.czi#scene-2')
    """
    return address if scene == 1 else f"{address}#scene-{scene}"


def stem(address: str) -> str:
    """A name for what is made from a picture.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    str
        The file's name without its folder and its ending, and with any scene.

    Examples
    --------
    >>> stem("day1/scan.czi#scene-2")
    'scan-scene-2'
    """
    name, scene = PurePosixPath(without_scene(address)).stem, scene_of(address)
    return f"{name}-scene-{scene}" if scene else name


def split(address: str) -> tuple[str, str]:
    """The real file or folder of an address, and the member's name within it if that is a ZIP, or else "".

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    path, member : str
        Neither has the scene. A folder whose name ends in `.zip` is no ZIP.

    Examples
    --------
    >>> zipfile.ZipFile("export.zip", "w").close()
    >>> split("export.zip/p7/1.jpg"), split("scan.czi#scene-2")
    (('export.zip', 'p7/1.jpg'), ('scan.czi', ''))
    """
    path = without_scene(address)
    for found in re.finditer(r"\.zip(?=/)", path, re.IGNORECASE):
        if open_path(path[: found.end()]).is_file():
            return path[: found.end()], path[found.end() + 1 :]
    return path, ""


def file_of(address: str) -> str:
    """The real file or folder that holds a picture.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    str
        For a ZIP's member, the ZIP.

    Examples
    --------
    >>> file_of("scan.czi#scene-2")
    'scan.czi'
    """
    return split(address)[0]


def version(path: str) -> tuple[object, ...]:
    """What changes whenever a file does, as the key of a cache.

    Parameters
    ----------
    path : str
        A real file's path or URL.

    Returns
    -------
    tuple
        Its size in bytes, and then its times, or on S3 its ETag and time.

    Examples
    --------
    >>> _ = Path("note.txt").write_bytes(b"blast")
    >>> version("note.txt")[0]
    5
    """
    place = open_path(path)
    if "://" in path:
        details = place.fs.info(place.path)  # type: ignore[union-attr]
        return details["size"], details.get("ETag"), details.get("LastModified")
    status = Path(path).stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _open_file(path: str) -> IO[bytes]:
    if "://" not in path:
        return Path(path).open("rb")
    remote = open_path(path)
    file = remote.fs.open(remote.path, "rb", block_size=_READ_AHEAD_BYTES, cache_type="readahead")  # type: ignore[union-attr]
    return cast("IO[bytes]", file)


def _member_name(member: zipfile.ZipInfo) -> str:
    """With the slashes of any system, and never leading out of the archive."""
    return "/".join(part for part in re.split(r"[\\/]", member.filename) if part not in ("", ".", ".."))


@lru_cache(2)
def _members(path: str, _version: object) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Kept, since a ZIP's table of contents takes longer to read than one of its pictures."""
    with decoding():
        archive = zipfile.ZipFile(_open_file(path) if "://" in path else path)
    by_name: dict[str, zipfile.ZipInfo] = {}
    for member in archive.infolist():
        name = _member_name(member)
        if member.is_dir():
            continue
        if name in by_name:
            raise ImageError("it is a ZIP with two files of one name. Unpack it, and keep both.")
        by_name[name] = member
    return archive, by_name


def member_names(path: str) -> list[str]:
    """The names of the files in a ZIP.

    Parameters
    ----------
    path : str
        The ZIP's path or URL.

    Returns
    -------
    list of str
        Sorted, with forward slashes, and without any `..`.

    Examples
    --------
    >>> with zipfile.ZipFile("day1.zip", "w") as archive:
    ...     archive.writestr("../p7/1.jpg", b"")
    >>> member_names("day1.zip")
    ['p7/1.jpg']
    """
    return sorted(_members(path, version(path))[1])


def _unpacked(path: str, name: str) -> bytes:
    archive, members = _members(path, version(path))
    if name not in members:
        raise FileNotFoundError(errno.ENOENT, "No such file in the ZIP", f"{path}/{name}")
    if members[name].flag_bits & _ENCRYPTED:
        raise ImageError("its ZIP has a password. Unpack it first.")
    if members[name].file_size > MOST_MEMBER_BYTES:
        raise ImageError("it is too large to be read from a ZIP: over 1 GB. Unpack it first.")
    with decoding():
        return archive.read(members[name])


def open_binary(address: str) -> IO[bytes]:
    """The file or ZIP member of an address, open for reading. Of a remote file only what is read is fetched.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    binary file
        The caller closes it. A ZIP's member is unpacked into memory.

    Examples
    --------
    >>> with open_binary("smears/p7/0.jpg") as binary:
    ...     binary.read(2).hex()  # how every JPEG starts
    'ffd8'
    """
    path, member = split(address)
    return io.BytesIO(_unpacked(path, member)) if member else _open_file(path)


def read_bytes(address: str) -> bytes:
    """The whole content of the file or ZIP member of an address.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    bytes

    Examples
    --------
    >>> read_bytes("smears/p7/0.jpg")[-2:].hex()  # how a JPEG ends
    'ffd9'
    """
    path, member = split(address)
    return _unpacked(path, member) if member else open_path(path).read_bytes()
