"""Images too large to hold at once: scanners' formats, pyramidal TIFF and OME-Zarr, read a window at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.errors import ImageError
from smearflow.images import addresses, exposure, faults, formats, ngff, pixels, read, scanners, scenes, tiff
from smearflow.images.regions import LARGE, Window
from smearflow.images.resample import resize
from smearflow.images.scenes import Level, Scene

_MOST_SLIDE_PIXELS = 200 * 10**9
_PROBE_PX, _PROBES, _MOST_PROBES = 96, 6, 150
_SPREAD = np.array([0.7548776662, 0.5698402910])  # steps that cover a square evenly, however many are taken


@dataclass(frozen=True)
class Slide:
    """A picture that is read a window at a time, in 8-bit sRGB and with square pixels.

    Attributes
    ----------
    levels : sequence of Level
        Finest first.
    pixel_size_um : float or None
        From the file's metadata.
    finish : callable
        Turns the file's values into sRGB, alike in every window.
    origin : (int, int)
        The corner of the scanned area, to which QuPath crops a slide.
    stretch : (float, float)
        By how much x and y are stretched to make the pixels square.
    """

    levels: Sequence[Level]
    pixel_size_um: float | None
    finish: Callable[[Array], Rgb] = np.ascontiguousarray
    origin: tuple[int, int] = (0, 0)
    stretch: tuple[float, float] = (1.0, 1.0)
    stretch_on_reading: float = 1.0  # of y, where `levels` are not stretched already

    @property
    def width(self) -> int:
        """In pixels of the finest level."""
        return self.levels[0].width

    @property
    def height(self) -> int:
        """In pixels of the finest level, once they are square."""
        return round(self.levels[0].height * self.stretch_on_reading)

    def level_for(self, step: float) -> Level:
        """The coarsest level that is not much coarser than `step` of the finest one's pixels."""
        return [level for level in self.levels if self.width / level.width <= max(step, 1) * 1.05][-1]

    def read(self, window: Window, step: float = 1) -> Rgb:
        """A window, given in the finest level's pixels, shrunk by `step`."""
        level = self.level_for(step)
        across = self.width / level.width
        if abs(self.width / round(across) - level.width) <= 1:  # levels' sizes are rounded
            across = round(across)
        down = across * self.stretch_on_reading
        left, top = min(int(window.left / across), level.width - 1), min(int(window.top / down), level.height - 1)
        right, bottom = max(left + 1, round(window.right / across)), max(top + 1, round(window.bottom / down))
        with faults.decoding():
            values = level.read(Window(left, top, right, bottom).clip(level.width, level.height))
        return resize(self.finish(values), max(1, round(window.width / step)), max(1, round(window.height / step)))


def _probes(scene: Scene) -> list[Array]:
    """Small windows spread over what was scanned, from which to judge the glass."""
    finest, found = scene.levels[0], []
    corner = np.array(scene.origin)
    room = np.maximum(np.array([scene.width, scene.height]) - corner - _PROBE_PX, 0)
    for number in range(_MOST_PROBES):
        left, top = (corner + (0.5 + number * _SPREAD) % 1 * room).astype(int).tolist()
        with faults.decoding():
            values = finest.read(Window(left, top, left + _PROBE_PX, top + _PROBE_PX).clip(scene.width, scene.height))
        if values.ndim < 3 or values.shape[2] not in (3, 4):
            raise pixels.monochrome()
        if values[..., :3].min() < values[..., :3].max():  # what was not scanned is pure black or white
            found.append(values[..., :3])
        if len(found) == _PROBES:
            break
    return found or [values[..., :3]]


def _from_scene(scene: Scene) -> Slide:
    if scene.width * scene.height > _MOST_SLIDE_PIXELS:
        raise ImageError(
            f"it is too large: {scene.width:,} × {scene.height:,} pixels, past the limit of 200 gigapixels."
        )
    probes = _probes(scene)
    correction = exposure.Correction.fit(probes, scene.profile)
    glass = exposure.lit_glass([correction(probe) for probe in probes])
    size_um, stretch = pixels.square_pixels(scene.spacing_um)

    def finish(values: Array) -> Rgb:
        return exposure.glass_in_holes(correction(values), glass)

    return Slide(scene.levels, size_um, finish, scene.origin, (1.0, stretch), stretch)


def _from_picture(picture: read.Picture) -> Slide:
    level = Level(*picture.size, lambda window: picture.rgb[window.slices])
    return Slide([level], picture.pixel_size_um, stretch=picture.stretch)


def scenes_at(address: str) -> list[Scene]:
    """The scanned scenes of a slide's file or folder.

    Parameters
    ----------
    address : str
        Its path or URL. It cannot lie within a ZIP.

    Returns
    -------
    list of Scene
        Without labels, overviews and thumbnails. No pixel is decoded yet.
    """
    path, member = addresses.split(address)
    if member:
        raise ImageError("it is a slide, which is not read from within a ZIP. Unpack it first.")
    with faults.decoding():
        if path.lower().endswith(addresses.ZARR):
            return scenes.scanned(ngff.scenes(path))
        if scanners.opens(path):
            with addresses.open_binary(path) as binary:
                if binary.read(4) in tiff.SIGNATURES:
                    binary.seek(0)
                    tiff.check_complete(binary, path)
            return scanners.scenes(path)
        found = formats.scenes_in(addresses.open_binary(path), path)
    if found is None:
        raise scanners.not_opened(path)
    return found


@lru_cache(1)
def open_slide(address: str, kind: str, content_hash: str = "") -> Slide:
    """Open a slide, or a picture that is read in regions.

    Parameters
    ----------
    address : str
        A path or URL, with the scene unless it is the first.
    kind : {"slide", "large"}
        As `files.fingerprint` gives it.
    content_hash : str
        Keeps a changed file from being served out of the cache.

    Returns
    -------
    Slide

    Examples
    --------
    >>> open_slide("smears/p7/0.jpg", "large").width
    360
    """
    faults.check_name(addresses.without_scene(address))
    scene = addresses.scene_of(address) or 1
    if kind == LARGE:
        return _from_picture(read.decode(addresses.read_bytes(address), scene))
    return _from_scene(scenes.choose(scenes_at(address), scene))
