"""The scenes of a TIFF, with the scale, colours and orientation that microscope software records."""

import re
from collections.abc import Sequence
from functools import cache, partial
from typing import IO, Any
from xml.etree import ElementTree

import cv2
import numpy as np
from imagecodecs import jpeg2k_info
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffPage, TiffPageSeries

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images import exposure, pixels, plain, tiff_checks
from smearflow.images.regions import Window
from smearflow.images.scenes import RGB_ORDER, UM_PER_UNIT, Level, Scene, array_window, colour_order, colours_last

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".qptiff")
SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ONE_SCAN_KINDS = ("svs", "ndpi", "bif", "qpi", "philips")  # their other series are labels and macro images
_MOST_DIRECTORIES = 20_000


def _ome_images(file: TiffFile) -> list[ElementTree.Element]:
    """The OME descriptions of the pictures in this file. A set of files shares one text, which describes them all."""
    try:
        root = ElementTree.fromstring(file.ome_metadata or "<none/>")
    except ElementTree.ParseError:  # broken metadata does not harm the pixels
        return []
    own = root.get("UUID")
    return [
        described
        for described in root.findall("{*}Image/{*}Pixels")
        if any(not own or data.findtext("{*}UUID", own) == own for data in described.findall("{*}TiffData"))
    ]


def _spacing_um(file: TiffFile, page: TiffPage, ome: ElementTree.Element | None) -> pixels.Spacing:
    if aperio := re.search(r"\|\s*MPP = (\d+(\.\d+)?)", page.description):
        return float(aperio[1]), float(aperio[1])
    if ome is not None and "PhysicalSizeX" in ome.attrib:
        width, height = (
            float(ome.get(f"PhysicalSize{axis}", 0)) * UM_PER_UNIT.get(ome.get(f"PhysicalSize{axis}Unit", "µm"), 0)
            for axis in "XY"
        )
        return width, height
    across, down = page.resolution
    if min(across, down) <= 0:
        return None
    imagej = file.imagej_metadata or {}
    if unit := imagej.get("unit"):
        return UM_PER_UNIT.get(unit, 0) / across, UM_PER_UNIT.get(imagej.get("yunit", unit), 0) / down
    if page.resolutionunit not in (RESUNIT.INCH, RESUNIT.CENTIMETER, RESUNIT.MILLIMETER, RESUNIT.MICROMETER):
        return None
    across, down = page.get_resolution(RESUNIT.MICROMETER)
    return (1 / across, 1 / down) if 1 / across < 20 else None  # beyond that it is a screen's or a printer's dpi


def _colour_axes(file: TiffFile, series: TiffPageSeries, ome: ElementTree.Element | None) -> tuple[str, Sequence[int]]:
    """The axes, with C for separate colours even where the file calls them slices, and the order of the colours."""
    if ome is not None:
        channels = ome.findall("{*}Channel")
        # A colour is a signed integer of red, green, blue and alpha.
        colours = [int(channel.get("Color", -1)) >> 8 & 0xFFFFFF for channel in channels]
        return series.axes, colour_order([channel.get("Name") for channel in channels], colours) or RGB_ORDER
    imagej = file.imagej_metadata or {}
    colours = [int.from_bytes(bytes(table[:, -1])) for table in imagej.get("LUTs", [])]
    order = colour_order(imagej.get("Labels", [])[:4], colours)
    if order and series.ndim == 3 and series.shape[0] in (3, 4) and "S" not in series.axes:
        return "CYX", order
    return series.axes, order or RGB_ORDER


def _left_as_ycbcr(page: TiffPage) -> bool:
    """Aperio's JPEG 2000 holds YCbCr without saying so. The codec guesses it only where the colours are subsampled."""
    if page.compression != COMPRESSION.APERIO_JP2000_YCBC:
        return False
    offset, count = next(tile for tile in zip(page.dataoffsets, page.databytecounts, strict=True) if all(tile))
    page.parent.filehandle.seek(offset)
    details = jpeg2k_info(page.parent.filehandle.read(count))
    return "YCC" not in str(details["colorspace"]).upper() and set(np.ravel(details["subsampling"] or 1)) == {1}


def _as_rgb(values: Array, page: TiffPage) -> Array:
    """One plane's values as RGB, from the colour space that the page has them in."""
    if _left_as_ycbcr(page):
        rgb = cv2.cvtColor(np.ascontiguousarray(values[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        rgb[~values.any(axis=2)] = 0  # tiles that were left out
        return rgb
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        palette = page.colormap.T
        return (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)[values[..., 0]]
    if page.photometric == PHOTOMETRIC.SEPARATED and values.shape[2] >= 4:
        inks = values[..., :4] if values.dtype == np.uint8 else (values[..., :4] >> 8).astype(np.uint8)
        return plain.cmyk_to_rgb(Image.frombytes("CMYK", inks.shape[1::-1], inks.tobytes()), page.iccprofile)
    return values


def _check(series: TiffPageSeries) -> None:
    page = series.keyframe
    space = getattr(page.photometric, "name", page.photometric)
    converted = space == "YCBCR" and re.search("JPEG|JP2", getattr(page.compression, "name", ""))
    if space not in ("RGB", "MINISBLACK", "MINISWHITE", "PALETTE", "SEPARATED") and not converted:
        raise ImageError(f"its colours are stored as {space}, which smearflow does not read in TIFF. Save it as RGB.")
    tiff_checks.check_series(series)


def _planes(group: Sequence[TiffPageSeries], axes: str, order: Sequence[int]) -> list[Array]:
    page = group[0].keyframe
    values_per_page = page.imagewidth * page.imagelength * page.samplesperpixel
    pages = sum(series.size for series in group) // values_per_page
    pixels.check_size(page.imagewidth, page.imagelength, -(-pages // 3) if "C" in axes else pages)
    planes = []
    for series in group:
        with tiff_checks.strictly():
            _check(series)
            stack = colours_last(series.asarray(maxworkers=1), axes, order)
        planes += [_as_rgb(plane, series.keyframe) for plane in stack]
    if page.is_tiled and planes[0].shape[2] >= 3:
        return [exposure.glass_in_holes(plane[..., :3]) for plane in planes]
    return planes


def _levels(series: TiffPageSeries, axes: str, order: Sequence[int]) -> list[Level]:
    @cache
    def arrays() -> list[Any]:
        import zarr  # slow to import, and only slides need it

        _check(series)
        return [zarr.open_array(series.aszarr(level=level), mode="r") for level in range(len(series.levels))]

    def read(level: int, window: Window) -> Array:
        with tiff_checks.strictly():
            return _as_rgb(array_window(arrays()[level], axes, order, window), series.levels[level].keyframe)

    return [
        Level(level.keyframe.imagewidth, level.keyframe.imagelength, partial(read, number))
        for number, level in enumerate(series.levels)
    ]


def _stacks(file: TiffFile) -> list[list[TiffPageSeries]]:
    """The series, with those that may be one picture's focal planes together: plain pages of one size."""
    groups: dict[object, list[TiffPageSeries]] = {}
    for index, series in enumerate(file.series):
        alone = series.kind == "ome" or series.keyframe.is_tiled
        groups.setdefault(index if alone else (series.shape, series.dtype), []).append(series)
    return list(groups.values())


def _open(binary: IO[bytes], path: str) -> TiffFile:
    """tifffile knows a large NDPI by its ending. It must not read other files, which are listed by themselves."""
    return TiffFile(binary, name="slide.ndpi" if path.lower().endswith(".ndpi") else "image.tif", _multifile=False)


def scenes(binary: IO[bytes], path: str = "") -> list[Scene]:
    """The scenes of an open TIFF file, which must stay open while they are read.

    Parameters
    ----------
    binary : binary file
        It must allow seeking.
    path : str, optional
        Where the file lies.

    Returns
    -------
    list of Scene
        No pixel is decoded yet.

    Examples
    --------
    >>> import io, numpy as np, tifffile
    >>> tifffile.imwrite(binary := io.BytesIO(), np.zeros((20, 30, 3), np.uint8))
    >>> [(scene.width, scene.height) for scene in scenes(io.BytesIO(binary.getvalue()))]
    [(30, 20)]
    """
    with tiff_checks.strictly():
        file = _open(binary, path)
        if len(file.pages[: _MOST_DIRECTORIES + 1]) > _MOST_DIRECTORIES:
            pixels.check_size(1, 1, _MOST_DIRECTORIES)
        tiff_checks.check_directories(file)
        groups = _stacks(file)
    images = _ome_images(file)
    found = []
    for index, group in enumerate(groups):
        series, page = group[0], group[0].keyframe
        if (page.is_reduced or page.is_mask) and any(not other[0].keyframe.is_reduced for other in groups):
            continue
        ome = images[index] if len(images) == len(groups) else None
        axes, order = _colour_axes(file, series, ome)
        scene = Scene(
            _levels(series, axes, order),
            _spacing_um(file, page, ome),
            page.iccprofile,
            name=series.name or "",
            tiled=page.is_tiled or series.kind == "ndpi",
            from_scanner=series.kind in _ONE_SCAN_KINDS,
            orientation=page.tags.valueof("Orientation", 1),
            read_planes=partial(_planes, group, axes, order),
        )
        found.append(scene)
    if found and found[0].from_scanner:
        return [max(found, key=lambda scene: scene.width * scene.height)]
    return found


def check_complete(binary: IO[bytes], path: str) -> None:
    """Refuse a TIFF whose data is not all there, before another library reads it.

    Parameters
    ----------
    binary : binary file
        At its start.
    path : str
        Where the file lies.

    Raises
    ------
    ImageError
        If a page, strip or tile is missing.
    """
    with tiff_checks.strictly():
        file = _open(binary, path)
        tiff_checks.check_directories(file)
        for series in file.series:
            tiff_checks.check_series(series)
