"""DICOM: single pictures through pydicom, and whole slides, which are a file for each level, through wsidicom."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any, BinaryIO, cast

import imagecodecs
from upath import UPath

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images import addresses, faults, pixels
from smearflow.images.regions import Window
from smearflow.images.scenes import Level, Scene
from smearflow.paths import open_path

SUFFIXES = (".dcm", ".dicom")
_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_IMAGECODECS_SYNTAXES: dict[str, Any] = {  # which pydicom decodes only with further packages
    "1.2.840.10008.1.2.4.57": imagecodecs.jpeg_decode,
    "1.2.840.10008.1.2.4.70": imagecodecs.jpeg_decode,
    "1.2.840.10008.1.2.4.80": imagecodecs.jpegls_decode,
    "1.2.840.10008.1.2.4.81": imagecodecs.jpegls_decode,
}


def may_be_named(name: str) -> bool:
    """Whether a file's name could be a DICOM file's. Archives often give them no ending.

    Parameters
    ----------
    name : str
        With or without its folder.

    Returns
    -------
    bool

    Examples
    --------
    >>> [may_be_named(name) for name in ("a.dcm", "IM0001", "1.2.840.17", "notes.txt")]
    [True, True, True, False]
    """
    return name.lower().endswith(SUFFIXES) or bool(re.fullmatch(r"[^.]+|.*\.\d+", name.rpartition("/")[2]))


def is_dicom(start: bytes) -> bool:
    """Whether a file's first 132 bytes are DICOM's.

    Parameters
    ----------
    start : bytes
        At least those 132.

    Returns
    -------
    bool

    Examples
    --------
    >>> is_dicom(bytes(128) + b"DICM"), is_dicom(b"GIF89a")
    (True, False)
    """
    return start[128:132] == b"DICM"


@dataclass(frozen=True)
class Header:
    """What a DICOM file is, with nothing that names the patient."""

    has_picture: bool
    is_slide: bool
    is_scan: bool  # not a slide's label, overview or thumbnail
    pyramid: str  # the same for the files of one scanned area
    rank: tuple[float, ...]  # least for the file that stands for them all: the first of the finest level
    patient_key: str


def read_header(binary: IO[bytes]) -> Header:
    """The header of an open DICOM file.

    Parameters
    ----------
    binary : binary file
        It is read from its start, as far as its pixels.

    Returns
    -------
    Header
        What kind of picture it holds, and its place in a slide's pyramid. The patient is only a short hash.
    """
    import pydicom  # only these files need it

    binary.seek(0)
    header = pydicom.dcmread(binary, stop_before_pixels=True)
    is_slide = header.get("SOPClassUID") == _SLIDE_CLASS
    patient = f"{header.get('PatientID') or ''}\0{header.get('PatientName') or ''}"
    corner = (header.get("TotalPixelMatrixOriginSequence") or [{}])[0]
    place = [round(float(corner.get(f"{axis}OffsetInSlideCoordinateSystem") or 0), 1) for axis in "XY"]
    return Header(
        has_picture="Rows" in header or ("SOPClassUID" not in header and "DirectoryRecordSequence" not in header),
        is_slide=is_slide,
        is_scan=not {"LABEL", "OVERVIEW", "THUMBNAIL"} & set(header.get("ImageType") or ()),
        pyramid=f"{header.get('SeriesInstanceUID')} {header.get('PyramidUID') or place}",
        rank=(-(header.get("TotalPixelMatrixColumns") or 0), header.get("InConcatenationNumber") or 0),
        # So short that many patients share each key, and it cannot be turned back into one.
        patient_key=hashlib.sha256(patient.encode()).hexdigest()[:5] if patient != "\0" else "",
    )


@lru_cache(4096)
def _header_at(path: str, _version: object) -> Header | None:
    with suppress(ImageError), addresses.open_binary(path) as binary, faults.decoding():
        if is_dicom(binary.read(132)):
            return read_header(binary)
    return None


def slide_files(path: str, header: Header) -> list[str]:
    """The files of the levels of the slide to which a file belongs, finest first. They lie in one folder.

    Parameters
    ----------
    path : str
        The path or URL of one of the files.
    header : Header
        That file's, from `read_header`.

    Returns
    -------
    list of str
        Without labels, overviews and thumbnails.
    """
    folder = path.rpartition("/")[0]
    names = [file.name for file in open_path(folder).iterdir() if may_be_named(file.name) and file.is_file()]
    levels = []
    for other in {path, *(f"{folder}/{name}" for name in names)}:
        with suppress(OSError):
            own = _header_at(other, addresses.version(other))
            if own and own.is_slide and own.is_scan and own.pyramid == header.pyramid:
                levels.append((own.rank, other))
    return [other for _, other in sorted(levels)]


def _profile(dataset: Any) -> bytes | None:
    profile: bytes | None = (dataset.get("OpticalPathSequence") or [dataset])[0].get("ICCProfile")
    return profile or dataset.get("ICCProfile")


def _frames(dataset: Any) -> list[Array]:
    from pydicom import encaps
    from pydicom.pixels.decoders.base import get_decoder
    from pydicom.pixels.processing import apply_color_lut, convert_color_space
    from pydicom.pixels.utils import iter_pixels

    count = int(dataset.get("NumberOfFrames") or 1)
    pixels.check_size(dataset.Columns, dataset.Rows, count)
    syntax, colours = dataset.file_meta.get("TransferSyntaxUID"), dataset.get("PhotometricInterpretation", "")
    if colours.startswith("MONOCHROME"):
        raise pixels.monochrome()
    if syntax and syntax.is_transfer_syntax and syntax.is_encapsulated:
        encoded = list(encaps.generate_frames(dataset.PixelData, number_of_frames=count))
        if syntax in _IMAGECODECS_SYNTAXES:
            frames = [_IMAGECODECS_SYNTAXES[syntax](frame) for frame in encoded]
            return [convert_color_space(frame, colours, "RGB") for frame in frames]
        if not get_decoder(syntax).is_available:
            raise NotImplementedError(syntax.name)
    frames = list(iter_pixels(dataset))
    return [apply_color_lut(frame, dataset) for frame in frames] if "PALETTE" in colours else frames


def _picture(binary: IO[bytes]) -> Scene:
    import pydicom

    binary.seek(0)
    dataset = pydicom.dcmread(binary)
    if "Rows" not in dataset or "Columns" not in dataset:
        raise ImageError("it is a DICOM file with no picture in it, or is cut short.")
    if "PixelData" not in dataset:
        raise faults.damaged("its pixels are missing")
    spacing_mm = dataset.get("PixelSpacing")  # between rows, then between columns
    frames = partial(_frames, dataset)
    return Scene(
        [Level(dataset.Columns, dataset.Rows, lambda window: frames()[0][window.slices])],
        (1000 * float(spacing_mm[-1]), 1000 * float(spacing_mm[0])) if isinstance(spacing_mm, Sequence) else None,
        _profile(dataset),
        read_planes=frames,
    )


def _whole_header(binary: IO[bytes]) -> Any:
    """The header of a slide's file, unless the file ends before its last tile does."""
    import pydicom

    size = binary.seek(0, 2)
    binary.seek(0)
    header = pydicom.dcmread(binary, stop_before_pixels=True)
    start = binary.tell()
    if header.file_meta.TransferSyntaxUID.is_encapsulated:
        binary.seek(max(size - 4096, start))
        whole = b"\xfe\xff\xdd\xe0\0\0\0\0" in binary.read()  # the mark that ends the tiles
    else:
        length = binary.read(8 if header.file_meta.TransferSyntaxUID.is_implicit_VR else 12)[-4:]
        whole = size > start and binary.tell() + int.from_bytes(length, "little") <= size
    if not whole:
        raise faults.damaged(f"one of the slide's files ends after {size:,} bytes, before its last tile")
    binary.seek(0)
    return header


def _slide(binaries: Sequence[IO[bytes]]) -> Scene:
    from wsidicom import WsiDicom  # type: ignore[import-untyped]  # only these files need it
    from wsidicom.file import WsiDicomFileSource  # type: ignore[import-untyped]
    from wsidicom.file.io import WsiDicomReadIO  # type: ignore[import-untyped]

    headers = [_whole_header(binary) for binary in binaries]
    streams = [WsiDicomReadIO(cast("BinaryIO", binary), UPath("slide.dcm")) for binary in binaries]
    slide: Any = WsiDicom(WsiDicomFileSource(streams), source_owned=True)

    def read(level: Any, window: Window) -> Array:
        depth = sorted(level.focal_planes)[len(level.focal_planes) // 2]
        values: Array = slide.read_region(
            window[:2], level.level, (window.width, window.height), z=depth, as_array=True
        )
        return values

    levels = [Level(level.size.width, level.size.height, partial(read, level)) for level in slide.pyramid.levels]
    return Scene(levels, (slide.mpp.width, slide.mpp.height), _profile(headers[0]), tiled=True, from_scanner=True)


def scenes(binary: IO[bytes], path: str = "") -> list[Scene]:
    """The picture in an open DICOM file, or the slide of which it is a level.

    Parameters
    ----------
    binary : file
    path : str, optional
        Where the file lies, so that a slide's other levels are found.

    Returns
    -------
    list of Scene
        Just one.
    """
    header = read_header(binary)
    if not header.is_slide:
        return [_picture(binary)]
    if not header.is_scan:
        raise ImageError("it is a DICOM slide's label or overview. Give the folder that holds the scan.")
    others = [addresses.open_binary(other) for other in slide_files(path, header) if other != path] if path else []
    return [_slide([binary, *others])]
