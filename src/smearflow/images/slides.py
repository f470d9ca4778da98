"""Images too large to hold at once: scanners' formats, pyramidal TIFF and OME-Zarr, read a window at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np
import openslide
import tifffile
import zarr
from PIL import Image

from smearflow.arrays import Rgb
from smearflow.errors import ImageError
from smearflow.images import pixels, read, tiff
from smearflow.images.regions import IMAGE, LARGE, SLIDE, Window
from smearflow.images.resample import resize
from smearflow.paths import open_path

SCANNER_SUFFIXES = (".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu")
_LARGE_PIXELS = 26_000_000
_LEAST_PYRAMID_SIDE = 1024
_MOST_SLIDE_PIXELS = 200 * 10**9
_MOST_TILE_PIXELS = 8192**2


@dataclass(frozen=True)
class Level:
    width: int
    height: int
    read: Callable[[Window], Rgb]


@dataclass(frozen=True)
class Slide:
    levels: Sequence[Level]  # finest first
    pixel_size_um: float | None

    @property
    def width(self) -> int:
        return self.levels[0].width

    @property
    def height(self) -> int:
        return self.levels[0].height

    def level_for(self, step: float) -> Level:
        """The coarsest level that is not much coarser than `step` of the finest one's pixels."""
        return [level for level in self.levels if self.width / level.width <= max(step, 1) * 1.05][-1]

    def read(self, window: Window, step: float = 1) -> Rgb:
        """A window, given in the finest level's pixels, shrunk by `step`."""
        level = self.level_for(step)
        shrink = self.width / level.width
        shrink = round(shrink) if abs(self.width / round(shrink) - level.width) <= 1 else shrink  # sizes are rounded
        left, top = min(int(window.left / shrink), level.width - 1), min(int(window.top / shrink), level.height - 1)
        source = Window(
            left, top, max(left + 1, round(window.right / shrink)), max(top + 1, round(window.bottom / shrink))
        )
        try:
            rgb = level.read(source.clip(level.width, level.height))
        except Exception as error:  # each codec has errors of its own
            raise ImageError(
                f"its pixels at x={window.left}, y={window.top} do not decode ({error}). Copy it again."
            ) from error
        return resize(rgb, max(1, round(window.width / step)), max(1, round(window.height / step)))


def kind_of(path: str, file: IO[bytes]) -> str:
    """IMAGE, SLIDE or LARGE, from the header. A file that does not open is an IMAGE, whose decoding says why."""
    if path.lower().endswith(SCANNER_SUFFIXES):
        return SLIDE
    try:
        if not path.lower().endswith(tiff.SUFFIXES):
            width, height = Image.open(file, formats=read.FORMATS).size
            return LARGE if width * height > _LARGE_PIXELS else IMAGE
        opened = tifffile.TiffFile(file)
        page = opened.pages.first
        large = page.imagewidth * page.imagelength > _LARGE_PIXELS
        pyramid = (
            page.is_tiled
            and max(page.imagewidth, page.imagelength) >= _LEAST_PYRAMID_SIDE
            and opened.series[0].is_pyramidal
        )
        return SLIDE if pyramid or (large and page.is_tiled) else LARGE if large else IMAGE
    except Exception:
        return IMAGE


def _array_window(array: Any, axes: str, order: list[int], top: float | None, window: Window) -> Rgb:
    """Of a focus stack or a time series, the middle plane."""
    spans = {
        "Y": slice(window.top, window.bottom),
        "X": slice(window.left, window.right),
        "S": slice(None),
        "C": slice(None),
    }
    values = np.asarray(array[tuple(spans.get(axis, size // 2) for axis, size in zip(axes, array.shape, strict=True))])
    values = tiff.colours_last(values, "".join(axis for axis in axes if axis in spans), order)[0]
    return np.ascontiguousarray(values[..., :3] if top is None else pixels.eight_bit(values[..., :3], top))


def _from_arrays(arrays: Sequence[Any], axes: str, order: list[int], pixel_size_um: float | None) -> Slide:
    sizes = [dict(zip(axes, array.shape, strict=True)) for array in arrays]
    if max(sizes[0].get("S", 1), sizes[0].get("C", 1)) not in (3, 4):
        raise ImageError("it is monochrome or fluorescent, and cell types are told by the stain's colours.")
    if np.prod(arrays[0].chunks) > 4 * _MOST_TILE_PIXELS:
        raise ImageError("its tiles are too large: over 8192 × 8192 pixels. Save it with smaller ones.")
    x, y = sizes[-1]["X"] // 2, sizes[-1]["Y"] // 2
    middle = Window(x, y, x, y).grown(1024).clip(sizes[-1]["X"], sizes[-1]["Y"])
    top = pixels.brightest(_array_window(arrays[-1], axes, order, None, middle))
    levels = [
        Level(size["X"], size["Y"], partial(_array_window, array, axes, order, top))
        for array, size in zip(arrays, sizes, strict=True)
    ]
    return Slide(levels, pixel_size_um)


def _from_tiff(path: str) -> Slide:
    file = tifffile.TiffFile(open_path(path).open("rb") if "://" in path else path)
    series = max(file.series, key=lambda series: series.size)
    tiff.check_colour_space(series.keyframe)
    arrays = [zarr.open_array(series.aszarr(level=level), mode="r") for level in range(len(series.levels))]
    return _from_arrays(arrays, series.axes, tiff.colour_order(file), tiff.pixel_size_um(file))


def _from_ome_zarr(path: str) -> Slide:
    group: Any = zarr.open_group(path, mode="r")
    if "multiscales" not in group.attrs.get("ome", group.attrs):
        group = group["0"]  # bioformats2raw keeps the image one level down
    metadata = group.attrs.get("ome", group.attrs)
    pyramid = metadata["multiscales"][0]
    axes = "".join("C" if axis.get("type") == "channel" else axis["name"][0].upper() for axis in pyramid["axes"])
    steps = pyramid["datasets"][0].get("coordinateTransformations", []) + pyramid.get("coordinateTransformations", [])
    scale = np.prod([step["scale"][axes.index("X")] for step in steps if step["type"] == "scale"])
    colours = [channel.get("color", "").upper() for channel in metadata.get("omero", {}).get("channels", [])]
    primaries = ("FF0000", "00FF00", "0000FF")
    order = [colours.index(colour) for colour in primaries] if set(primaries) <= set(colours) else [0, 1, 2]
    size_um = float(scale) * tiff.UM_PER_UNIT.get(pyramid["axes"][axes.index("X")].get("unit"), 0)
    return _from_arrays([group[level["path"]] for level in pyramid["datasets"]], axes, order, size_um)


def _from_openslide(path: str) -> Slide:
    slide = openslide.OpenSlide(path)

    def window_of(level: int, window: Window) -> Rgb:
        corner = (
            round(window.left * slide.level_downsamples[level]),
            round(window.top * slide.level_downsamples[level]),
        )
        scanned = slide.read_region(corner, level, (window.width, window.height))
        glass = Image.new("RGB", scanned.size, "white")  # what was not scanned is transparent
        glass.paste(scanned, mask=scanned)
        return np.asarray(glass)

    levels = [Level(*size, partial(window_of, level)) for level, size in enumerate(slide.level_dimensions)]
    return Slide(levels, float(slide.properties.get(openslide.PROPERTY_NAME_MPP_X, 0)))


def _open(path: str, kind: str) -> Slide:
    if kind == LARGE:
        picture = read.decode(open_path(path).read_bytes())
        height, width = picture.rgb.shape[:2]
        return Slide(
            [Level(width, height, partial(_array_window, picture.rgb, "YXS", [], None))], picture.pixel_size_um
        )
    if path.lower().endswith(".zarr"):
        return _from_ome_zarr(path)
    if "://" not in path and openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff"):
        return _from_openslide(path)
    return _from_tiff(path)


@lru_cache(1)
def open_slide(path: str, kind: str, content_hash: str = "") -> Slide:
    """`content_hash` keeps a changed file from being served out of the cache."""
    try:
        slide = _open(path, kind)
    except ImageError, FileNotFoundError, PermissionError:
        raise
    except Exception as error:  # each reader has errors of its own
        raise ImageError(
            f"it does not open as a slide ({error}). Copy it again, with any folder that belongs to it."
        ) from error
    if slide.width * slide.height > _MOST_SLIDE_PIXELS:
        raise ImageError(
            f"it is too large: {slide.width:,} × {slide.height:,} pixels, past the limit of 200 gigapixels."
        )
    return Slide(slide.levels, pixels.microscopic(slide.pixel_size_um))
