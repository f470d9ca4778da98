"""The pictures in a TIFF, with the orientation and pixel size that microscope software records."""

import io
import re
from typing import Any

import numpy as np
import tifffile
from PIL import Image, ImageSequence

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images import pixels

SUFFIXES = (".tif", ".tiff", ".btf", ".tf8", ".qptiff")
UM_PER_UNIT = {"nm": 1e-3, "um": 1.0, "µm": 1.0, "μm": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
UM_PER_UNIT |= {"nanometer": 1e-3, "micron": 1.0, "microns": 1.0, "micrometer": 1.0, "millimeter": 1e3}
_THROUGH_PILLOW = (tifffile.PHOTOMETRIC.PALETTE, tifffile.PHOTOMETRIC.SEPARATED)


def planes(content: bytes) -> tuple[list[Array], int, float | None]:
    """The planes, each (height, width, channels), their orientation, and the pixel size in µm."""
    try:
        file = tifffile.TiffFile(io.BytesIO(content))
    except tifffile.TiffFileError as error:
        raise ImageError(
            f"it is not an image in a known format (it starts with {content[:12]!r}). Export it again."
        ) from error
    with file:
        page = file.pages.first
        pixels.check_size(page.imagewidth, page.imagelength, len(file.pages[: pixels.MOST_PAGES + 1]))
        if page.photometric in _THROUGH_PILLOW:
            frames = ImageSequence.Iterator(Image.open(io.BytesIO(content)))
            same_size = (frame for frame in frames if sorted(frame.size) == sorted((page.imagewidth, page.imagelength)))
            return [np.asarray(frame.convert("RGB")) for frame in same_size], 1, pixel_size_um(file)
        check_colour_space(page)
        area = max(series.sizes["X"] * series.sizes["Y"] for series in file.series)
        # A much smaller series is a thumbnail or a label.
        chosen = [series for series in file.series if series.sizes["X"] * series.sizes["Y"] > area / 3]
        pixels.check_size(area, 1, max(1, sum(series.size for series in chosen) // (4 * area)))
        if len({series.shape for series in chosen}) > 1:
            raise ImageError(f"it holds {len(chosen)} pictures of different sizes. Save one to a file.")
        found = [
            plane for series in chosen for plane in colours_last(series.asarray(), series.axes, colour_order(file))
        ]
        return found, int(page.tags.valueof("Orientation", 1)), pixel_size_um(file)


def check_colour_space(page: tifffile.TiffPage) -> None:
    space = tifffile.PHOTOMETRIC(page.photometric).name
    if space not in ("RGB", "MINISBLACK", "MINISWHITE") and not (
        space == "YCBCR" and "JPEG" in tifffile.COMPRESSION(page.compression).name
    ):
        raise ImageError(
            f"its colours are stored as {space}, which cannot be read in this kind of file. Save it as RGB."
        )


def colours_last(values: Array, axes: str, order: list[int]) -> Array:
    """(planes, height, width, channels), from tifffile's axes."""
    if "S" in axes:
        values = np.moveaxis(values, axes.index("S"), -1)
    elif "C" in axes and values.shape[axes.index("C")] in (3, 4):
        values = np.moveaxis(values, axes.index("C"), -1)[..., order]
    else:
        values = values[..., None]
    return values.reshape(-1, *values.shape[-3:])


def _ome_pixels(file: tifffile.TiffFile) -> dict[str, Any]:
    if not file.ome_metadata:
        return {}
    image = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
    return dict((image[0] if isinstance(image, list) else image)["Pixels"])


def colour_order(file: tifffile.TiffFile) -> list[int]:
    """Where red, green and blue lie among separate channels, by their names or display colours."""
    channels = _ome_pixels(file).get("Channel", [])
    initials = [str(channel.get("Name", "?"))[:1].lower() for channel in channels if isinstance(channel, dict)]
    if initials and not set("rgb") <= set(initials):  # a colour is a signed integer of red, green, blue and alpha
        initials = [
            {0xFF0000: "r", 0xFF00: "g", 0xFF: "b"}.get(int(one.get("Color", -1)) >> 8 & 0xFFFFFF, "?")
            for one in channels
        ]
    initials = initials or ["rgb"[int(lut[:, -1].argmax())] for lut in (file.imagej_metadata or {}).get("LUTs", [])]
    return [initials.index(colour) for colour in "rgb"] if set("rgb") <= set(initials) else [0, 1, 2]


def pixel_size_um(file: tifffile.TiffFile) -> float | None:
    page, ome = file.pages.first, _ome_pixels(file)
    if aperio := re.search(r"\|MPP = ([\d.]+)", page.description):
        return float(aperio[1])
    if "PhysicalSizeX" in ome:
        return float(ome["PhysicalSizeX"]) * UM_PER_UNIT.get(ome.get("PhysicalSizeXUnit", "µm"), 0)
    if page.resolution[0] <= 0:
        return None
    if unit := (file.imagej_metadata or {}).get("unit"):
        return UM_PER_UNIT.get(unit, 0) / page.resolution[0]
    if page.resolutionunit == tifffile.RESUNIT.NONE:
        return None
    return 1 / page.get_resolution(tifffile.RESUNIT.MICROMETER)[0]
