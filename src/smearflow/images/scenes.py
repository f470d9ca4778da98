"""What every reader returns: the scenes of a file, as yet undecoded, and which of them were scanned."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from smearflow.arrays import Array
from smearflow.errors import ImageError
from smearflow.images import pixels
from smearflow.images.regions import Window
from smearflow.scale import PIXEL_SIZE_RANGE_UM

UM_PER_UNIT = {"nm": 1e-3, "um": 1.0, "µm": 1.0, "μm": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4, "m": 1e6}
UM_PER_UNIT |= {"nanometer": 1e-3, "micron": 1.0, "microns": 1.0, "micrometer": 1.0, "millimeter": 1e3}
UM_PER_UNIT |= {"centimeter": 1e4, "meter": 1e6, "angstrom": 1e-4, "Å": 1e-4, "inch": 25_400.0}
RGB_ORDER = (0, 1, 2)
_MOST_TILE_PIXELS = 8192**2
_ASSOCIATED = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview|slidepreview)(?![a-z])", re.IGNORECASE)
_FILE_NAME = re.compile(r"^.*\.[a-z]{3,4}\b", re.IGNORECASE)  # with which Bio-Formats starts each series' name
_COARSEST_SCAN_UM = 1 / 3


@dataclass(frozen=True)
class Level:
    """One resolution of a scene. `read` gives a window's (height, width, channels) values as the file has them."""

    width: int
    height: int
    read: Callable[[Window], Array]


@dataclass(frozen=True)
class Scene:
    """One picture of a file, or one scanned area of a slide."""

    levels: Sequence[Level]  # finest first
    spacing_um: pixels.Spacing = None
    profile: bytes | None = None
    name: str = ""  # only to tell a label from a scan: it may name the patient, and is never stored
    tiled: bool = False
    from_scanner: bool = False  # a slide at any size
    orientation: int = 1
    origin: tuple[int, int] = (0, 0)
    read_planes: Callable[[], list[Array]] | None = None  # all of a focus stack, of which `levels` give the middle

    @property
    def width(self) -> int:
        """In pixels of the finest level."""
        return self.levels[0].width

    @property
    def height(self) -> int:
        """In pixels of the finest level."""
        return self.levels[0].height

    def planes(self) -> list[Array]:
        """The whole scene at its finest level, as one array for each focal plane."""
        pixels.check_size(self.width, self.height)
        if self.read_planes:
            return self.read_planes()
        return [self.levels[0].read(Window(0, 0, self.width, self.height))]


def _is_reduced_copy(scene: Scene, largest: Scene) -> bool:
    """Whether a scene of unknown scale is a thumbnail, label or macro image, by its size and shape."""
    if largest.tiled and not scene.tiled:
        return True
    same_shape = abs(scene.width / scene.height * largest.height / largest.width - 1) < 0.03
    return (same_shape and scene.width <= largest.width / 3) or max(scene.width, scene.height) < 100


def scanned(scenes: Sequence[Scene]) -> list[Scene]:
    """The scenes to analyse: all but overviews, labels, macro images and thumbnails. In doubt a scene is kept.

    Parameters
    ----------
    scenes : sequence of Scene
        All that a reader found in one file.

    Returns
    -------
    list of Scene
        At least one, in the same order.

    Examples
    --------
    >>> levels = [Level(4000, 3000, print)]
    >>> [scene.name for scene in scanned([Scene(levels, name="label"), Scene(levels, name="40x")])]
    ['40x']
    """
    kept = [scene for scene in scenes if not _ASSOCIATED.search(_FILE_NAME.sub("", scene.name))] or list(scenes)
    if not kept:
        raise ImageError("it holds no picture. Export it again.")
    sizes_um = [scene.spacing_um[0] if scene.spacing_um else np.nan for scene in kept]
    if any(PIXEL_SIZE_RANGE_UM[0] <= size <= _COARSEST_SCAN_UM for size in sizes_um):
        kept = [scene for scene, size in zip(kept, sizes_um, strict=True) if not size > _COARSEST_SCAN_UM]
    largest = max(kept, key=lambda scene: scene.width * scene.height)
    return [
        scene
        for scene in kept
        if scene is largest or pixels.square_pixels(scene.spacing_um)[0] or not _is_reduced_copy(scene, largest)
    ]


def choose(scenes: Sequence[Scene], number: int | None) -> Scene:
    """The scene of a number, from 1. Without a number, the file must have only one.

    Parameters
    ----------
    scenes : sequence of Scene
        From `scanned`.
    number : int or None
        The N of an address's `#scene-N`.

    Returns
    -------
    Scene

    Examples
    --------
    >>> choose([Scene([], name="feathered edge"), Scene([], name="monolayer")], 2).name
    'monolayer'
    """
    if number is None and len(scenes) > 1:
        raise ImageError(
            f"it holds {len(scenes)} scenes. Add #scene-1 to #scene-{len(scenes)} to its name to choose one, "
            "or use `analyze`, which reads them all."
        )
    if (number or 1) > len(scenes):
        raise ImageError(f"it has no scene {number}, only {len(scenes)}.")
    return scenes[(number or 1) - 1]


def colour_order(names: Sequence[object] = (), colours: Sequence[int] = ()) -> Sequence[int] | None:
    """Where red, green and blue lie among separate channels, by their names or else their display colours.

    Parameters
    ----------
    names : sequence
        Each channel's name, such as "Red" or "R".
    colours : sequence of int
        Each channel's display colour, as 0xRRGGBB.

    Returns
    -------
    sequence of int or None
        The positions of red, green and blue, or None if neither tells.

    Examples
    --------
    >>> colour_order(["Blue", "Green", "Red"]), colour_order(colours=[0xFF00, 0xFF0000, 0xFF])
    ([2, 1, 0], [1, 0, 2])
    """
    words = [set(re.findall(r"[a-z]+", str(name).lower())) for name in names]
    named = [
        [index for index, own in enumerate(words) if own & {colour, colour[0]}] for colour in ("red", "green", "blue")
    ]
    if all(len(found) == 1 for found in named):
        return [found[0] for found in named]
    primaries = (0xFF0000, 0x00FF00, 0x0000FF)
    return [list(colours).index(colour) for colour in primaries] if set(primaries) <= set(colours) else None


def colours_last(values: Array, axes: str, order: Sequence[int]) -> Array:
    """Move the colours to the last axis, and join the leading axes into one of planes.

    Parameters
    ----------
    values : array
    axes : str
        A letter for each axis, as tifffile names them. S or else C holds the colours, and Y and X end the rest.
    order : sequence of int
        From `colour_order`. It applies to C, not to S.

    Returns
    -------
    (planes, height, width, channels) array
        With one channel if no axis holds colours.

    Examples
    --------
    >>> colours_last(np.zeros((3, 20, 30)), "CYX", RGB_ORDER).shape
    (1, 20, 30, 3)
    """
    if "S" in axes:
        values = np.moveaxis(values, axes.index("S"), -1)
    elif "C" in axes and values.shape[axes.index("C")] in (3, 4):
        values = np.moveaxis(values, axes.index("C"), -1)[..., list(order)]
    else:
        values = values[..., None]
    return values.reshape(-1, *values.shape[-3:])


def array_window(array: Any, axes: str, order: Sequence[int], window: Window) -> Array:
    """A window of a Zarr array, as (height, width, channels). Of a focus stack or a time series, the middle plane.

    Parameters
    ----------
    array : zarr.Array
        One level of a scene.
    axes : str
        A letter for each of its axes, as for `colours_last`.
    order : sequence of int
        From `colour_order`. It applies to C, not to S.
    window : Window
        In pixels of that level.

    Returns
    -------
    (height, width, channels) array
        Of the array's own depth.
    """
    if np.prod(array.chunks, dtype=float) > 4 * _MOST_TILE_PIXELS:
        raise ImageError("its tiles are too large: over 8192 × 8192 pixels. Save it with smaller ones.")
    spans = {"Y": slice(window.top, window.bottom), "X": slice(window.left, window.right)}
    spans |= {"S": slice(None), "C": slice(None)}
    values = np.asarray(array[tuple(spans.get(axis, size // 2) for axis, size in zip(axes, array.shape, strict=True))])
    plane: Array = colours_last(values, "".join(axis for axis in axes if axis in spans), order)[0]
    return plane
