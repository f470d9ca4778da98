"""The pictures that a file holds, and the size, time, kind and fingerprints of each."""

import hashlib
import io
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from typing import IO, NamedTuple

from smearflow.errors import ImageError
from smearflow.images import addresses, czi, dicom, faults, formats, plain, scanners, slides, tiff
from smearflow.images.addresses import file_of as file_of
from smearflow.images.addresses import stem as stem
from smearflow.images.addresses import without_scene as without_scene
from smearflow.images.regions import IMAGE, LARGE, SLIDE
from smearflow.paths import open_path

SLIDE_FOLDER = addresses.ZARR
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information")
_WITH_SCENES = (*tiff.SUFFIXES, czi.SUFFIX, ".scn", SLIDE_FOLDER)
_SUFFIXES = (*plain.SUFFIXES, *_WITH_SCENES, *scanners.SUFFIXES, addresses.ZIP, *faults.NOT_READ)
_LARGE_PIXELS = 26_000_000
_LEAST_PYRAMID_SIDE = 1024
_BLOCK_BYTES = 1 << 23


class Stamp(NamedTuple):
    """A file's size in bytes, and the time at which it was last written."""

    size: int
    mtime_ns: int


def is_hidden(name: str) -> bool:
    """Whether a file or folder is one that an operating system keeps for itself.

    Parameters
    ----------
    name : str
        Without its folder.

    Returns
    -------
    bool

    Examples
    --------
    >>> is_hidden(".DS_Store"), is_hidden("p7")
    (True, False)
    """
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def may_hold_images(name: str) -> bool:
    """Whether a file is worth a look, by its name.

    Parameters
    ----------
    name : str
        In any case.

    Returns
    -------
    bool
        Also True for a format that is refused by name, and for what may be DICOM.

    Examples
    --------
    >>> may_hold_images("1.JPG"), may_hold_images("export.zip"), may_hold_images("notes.txt")
    (True, True, False)
    """
    return name.lower().endswith(_SUFFIXES) or dicom.may_be_named(name)


def _dicom_header(address: str) -> dicom.Header | None:
    if not dicom.may_be_named(without_scene(address)):
        return None
    with addresses.open_binary(address) as binary, faults.decoding():
        return dicom.read_header(binary) if dicom.is_dicom(binary.read(formats.SIGNATURE_BYTES)) else None


def _is_picture(address: str) -> bool:
    """Of the files that may be DICOM: a picture, or the one file that stands for a slide."""
    header = _dicom_header(address)
    if header is None:
        return address.lower().endswith(dicom.SUFFIXES)
    if not header.is_slide or not header.is_scan:
        return header.has_picture and header.is_scan
    return file_of(address) != address or dicom.slide_files(address, header)[:1] == [address]


def _scene_count(address: str) -> int:
    if address.lower().endswith((SLIDE_FOLDER, ".scn")):
        return len(slides.scenes_at(address))
    with addresses.open_binary(address) as binary, faults.decoding():
        return len(formats.scenes_in(binary) or [address])


def _zip_parts(path: str) -> Iterable[str]:
    for name in addresses.member_names(path):
        if may_hold_images(name) and not any(map(is_hidden, name.split("/"))):
            yield from [f"{path}/{name}"] if name.lower().endswith(addresses.ZIP) else parts(f"{path}/{name}")


def parts(path: str) -> list[str]:
    """The addresses of the pictures in a file.

    Parameters
    ----------
    path : str
        A file that `may_hold_images`, or an OME-Zarr folder.

    Returns
    -------
    list of str
        Mostly just `path`. A ZIP gives its members, and a file of several scenes `path`, `path#scene-2` and so on.
        A file with no picture of its own gives nothing. A damaged one gives `path`, and is refused when it is read.

    Examples
    --------
    >>> parts("p7/1.jpg")
    ['p7/1.jpg']
    """
    with suppress(ImageError):
        if path.lower().endswith(addresses.ZIP):
            return list(_zip_parts(path))
        if path.lower().endswith(_WITH_SCENES):
            return [addresses.with_scene(path, scene + 1) for scene in range(_scene_count(path))]
        if dicom.may_be_named(path) and not _is_picture(path):
            return []
    return [path]


def _members(path: str) -> list[str]:
    """The files of a file or folder: two slide formats have folders."""
    if path.lower().endswith(SLIDE_FOLDER):
        return _files_in(path)
    return [path, *_files_in(path[: -len(".mrxs")])] if path.lower().endswith(".mrxs") else [path]


def _files_in(folder: str) -> list[str]:
    return sorted(str(member) for member in open_path(folder).rglob("*") if member.is_file())


def stamp(address: str) -> Stamp:
    """The size and time of the file that holds a picture. S3 keeps times to the second.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    Stamp
        In bytes and nanoseconds. For a slide of several files, their sum and their latest.

    Raises
    ------
    OSError
        If there is no such file.

    Examples
    --------
    >>> stamp("smears/p7/0.jpg").size == len(addresses.read_bytes("smears/p7/0.jpg"))
    True
    """
    stats = [open_path(member).stat() for member in _members(file_of(address))]
    if not stats:
        raise FileNotFoundError(address)
    times = [getattr(status, "st_mtime_ns", None) or int(status.st_mtime) * 10**9 for status in stats]
    return Stamp(sum(status.st_size for status in stats), max(times))


def _of_scene(file_hash: str, address: str) -> str:
    scene = addresses.scene_of(address) or 1
    return file_hash if scene == 1 else content_hash(f"{file_hash}#{scene}".encode())


def content_hash(content: bytes, address: str = "") -> str:
    """The fingerprint of a file's bytes, or of the scene of them that `address` names.

    Parameters
    ----------
    content : bytes
        The whole file.
    address : str, optional
        Only its `#scene-N` matters.

    Returns
    -------
    str
        For a whole file, the first 32 hexadecimal digits of its SHA-256.

    Examples
    --------
    >>> content_hash(b"abc")
    'ba7816bf8f01cfea414140de5dae2223'
    """
    return _of_scene(hashlib.sha256(content).hexdigest()[:32], address)


def _kind_of(binary: IO[bytes]) -> str:
    """From the header. The scenes of one file are of one kind, so that they stay in one sample."""
    if dicom.is_dicom(binary.read(formats.SIGNATURE_BYTES)):
        return SLIDE if dicom.read_header(binary).is_slide else IMAGE
    found = formats.scenes_in(binary)
    if found is None:
        width, height = plain.open_image(binary).size
        return LARGE if width * height > _LARGE_PIXELS else IMAGE
    large = [scene for scene in found if scene.width * scene.height > _LARGE_PIXELS]
    pyramids = [
        scene for scene in found if len(scene.levels) > 1 and max(scene.width, scene.height) >= _LEAST_PYRAMID_SIDE
    ]
    if any(scene.tiled for scene in (*large, *pyramids)):
        return SLIDE
    return LARGE if large else IMAGE


def _fingerprint(path: str) -> tuple[str, str]:
    digest, kind = hashlib.sha256(), SLIDE
    is_slide = path.lower().endswith((SLIDE_FOLDER, *scanners.SUFFIXES))
    for member in _members(path):
        with addresses.open_binary(member) as binary:
            block = first = binary.read(_BLOCK_BYTES)
            while block:
                digest.update(block)
                block = binary.read(_BLOCK_BYTES)
            if not is_slide:
                binary.seek(0)
                kind = IMAGE  # a file that does not open is an image, whose decoding says why
                with suppress(ImageError), faults.decoding():
                    kind = _kind_of(io.BytesIO(first) if len(first) < _BLOCK_BYTES else binary)
    return digest.hexdigest()[:32], kind


@lru_cache(16)
def _fingerprint_for_scenes(path: str, _version: object) -> tuple[str, str]:
    return _fingerprint(path)


def fingerprint(address: str) -> tuple[str, str]:
    """A picture's content hash, and its kind: "image", "large" or "slide".

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    content_hash, kind : str
        The last two kinds are analysed in regions.

    Raises
    ------
    OSError
        If the file cannot be read.

    Examples
    --------
    >>> fingerprint("smears/p7/0.jpg")[1]
    'image'
    """
    path = without_scene(address)
    try:
        if path == address:
            return _fingerprint(path)
        file_hash, kind = _fingerprint_for_scenes(path, (stamp(path), addresses.version(file_of(path))))
    except ImageError as error:  # a ZIP's member that does not unpack
        raise OSError(str(error).rstrip(".")) from error
    return _of_scene(file_hash, address), kind


def patient_key(address: str) -> str:
    """A short code that differs between the patients of DICOM files and names none of them, or "" for other files.

    Parameters
    ----------
    address : str
        A path or URL, which may go on into a ZIP and may end in `#scene-N`.

    Returns
    -------
    str
        Five hexadecimal digits, or "" also for a DICOM file that has no patient.

    Examples
    --------
    >>> patient_key("smears/p7/0.jpg")
    ''
    """
    with suppress(ImageError):
        if header := _dicom_header(address):
            return header.patient_key
    return ""
