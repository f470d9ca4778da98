"""Bring pixel values of any depth, colour profile and exposure to 8-bit sRGB with bright glass."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import cv2
import imagecodecs
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.errors import ImageError

LEAST_GLASS = 12  # of 255; below it an 8-bit picture has too few levels to be worth brightening
_DIM_GLASS, _BRIGHTENED_GLASS = 160, 235  # of 255
_LEAST_DEEP_GLASS = 1 / 512  # of the full range
_MOST_BLACK = 0.6  # the share of black beyond which a picture is a cell cut out, with no glass to judge by
_MOST_BURNT_IN = 0.05  # the share of pure white up to which it is a scale bar or a caption
_SAMPLES_PER_SIDE = 48
_CAMERA_BITS = (8, 10, 12, 14, 16, 17)
_HOLE_PX = 8


def _sample(values: Array) -> Array:
    """(1, pixels, 3), from a grid over the picture."""
    down, across = (max(side // _SAMPLES_PER_SIDE, 1) for side in values.shape[:2])
    return values[::down, ::across, :3].reshape(1, -1, 3)


def _glass_level(sample: Array) -> float:
    """The level of the glass in its brightest channel, which a hot pixel or a burnt-in scale bar does not raise."""
    brightest = np.maximum(np.maximum(sample[0, :, 0], sample[0, :, 1]), sample[0, :, 2])
    if sample.dtype.kind in "ui":
        unsaturated = brightest[brightest < 0.98 * np.iinfo(sample.dtype).max]
        if len(unsaturated) > (1 - _MOST_BURNT_IN) * len(brightest):
            brightest = unsaturated
    rank = int(0.99 * (len(brightest) - 1))
    return float(np.partition(brightest, rank)[rank])


def _is_plainly_bright(values: Array) -> bool:
    """A quick look, which settles it for nearly every 8-bit picture."""
    green = values[:: len(values) // 16 + 1, :: values.shape[1] // 16 + 1, 1]
    return bool(np.count_nonzero(green >= _DIM_GLASS) > 3 * _MOST_BURNT_IN * green.size)


def _full_scale(dtype: np.dtype[np.generic], glass: float) -> float:
    """The value of white: that of the depth which the values fill, since cameras put 10, 12 or 14 bits into 16."""
    if dtype == np.uint8:
        return 255
    if dtype.kind not in "uif" or not np.isfinite(glass) or glass > 2**16:
        raise ImageError(f"its pixel values ({dtype}, up to {glass:g}) are no camera's. Save it in 8 or 16 bits.")
    if dtype.kind == "f" and glass < 1.5:
        return 1.0
    return float(next(2**bits - 1 for bits in _CAMERA_BITS if glass < 2**bits))


def _to_srgb(values: Array, profile: bytes) -> Array:
    srgb = imagecodecs.cms_profile("srgb")
    return imagecodecs.cms_transform(values, profile, srgb, colorspace="rgb", outcolorspace="rgb", planar=False)


@lru_cache(8)
def _changes_colours(profile: bytes) -> bool:
    """A profile is judged by what it does, whatever its name. One that cannot be used changes nothing."""
    colours = np.ascontiguousarray(np.mgrid[30:256:45, 30:256:45, 30:256:45].reshape(3, 1, -1).T, np.uint8)
    try:
        return bool(np.abs(_to_srgb(colours, profile).astype(int) - colours).max() > 2)
    except imagecodecs.CmsError, ValueError:
        return False


@dataclass(frozen=True)
class Correction:
    """How a picture's values, or all of a slide's, become 8-bit sRGB. Call it on (height, width, 3) values."""

    full_scale: float = 255
    profile: bytes | None = None
    gain: float = 1.0

    @classmethod
    def fit(cls, parts: Sequence[Array], profile: bytes | None = None, *, brighten: bool = True) -> Correction:
        """The correction for a picture.

        Parameters
        ----------
        parts : sequence of (height, width, 3) arrays
            The picture, or some parts of it. The brightest shows the glass.
        profile : bytes, optional
            The file's ICC profile.
        brighten : bool
            Whether glass below 160 of 255 is raised to 235.

        Examples
        --------
        >>> dim = np.full((4, 4, 3), 4300, np.uint16)
        >>> int(Correction.fit([dim])(dim).max())
        235
        """
        if not profile and parts[0].dtype == np.uint8 and (not brighten or _is_plainly_bright(parts[0])):
            return cls()
        sample = max(map(_sample, parts), key=_glass_level)
        full_scale = _full_scale(sample.dtype, _glass_level(sample))
        plain = cls(full_scale, profile if profile and _changes_colours(profile) else None)
        srgb, white = plain._in_srgb(sample)
        glass = 255 * _glass_level(srgb) / white
        least = LEAST_GLASS if sample.dtype == np.uint8 else 255 * _LEAST_DEEP_GLASS
        if not brighten or not least <= glass < _DIM_GLASS or (sample.max(axis=2) == 0).mean() > _MOST_BLACK:
            return plain
        return cls(full_scale, plain.profile, _BRIGHTENED_GLASS / glass)

    def _in_srgb(self, values: Array) -> tuple[Array, float]:
        """The values in sRGB, at no less than their own depth, and the value of white."""
        if self.profile is None:
            return values, self.full_scale
        if values.dtype == np.uint8:
            return _to_srgb(np.ascontiguousarray(values), self.profile), 255
        deep = np.clip(values * np.float32(65535 / self.full_scale), 0, 65535).astype(np.uint16, order="C")
        return _to_srgb(deep, self.profile), 65535

    def __call__(self, values: Array) -> Rgb:
        srgb, white = self._in_srgb(values[..., :3])
        if srgb.dtype == np.uint8 and self.gain == 1:
            return np.ascontiguousarray(srgb)
        if srgb.dtype not in (np.uint8, np.uint16):
            srgb = np.nan_to_num(srgb.astype(np.float32)).clip(0)
        return cv2.convertScaleAbs(srgb, alpha=self.gain * 255 / white)


def glass_in_holes(rgb: Rgb, glass: Array | None = None) -> Rgb:
    """Paint glass where nothing was scanned. Readers leave it black, and its edges would pass for nuclei.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    glass : (3,) array, optional
        The colour to paint. By default, that of the glass in `rgb`.

    Returns
    -------
    (height, width, 3) uint8 array
        A copy, or `rgb` itself if it shows no sign of a hole.

    Examples
    --------
    >>> rgb = np.full((100, 100, 3), 220, np.uint8)
    >>> rgb[:, 50:] = 0
    >>> int(glass_in_holes(rgb).min())
    220
    """
    if rgb[::_HOLE_PX, ::_HOLE_PX, 2].all() and rgb[-1, :, 2].all() and rgb[:, -1, 2].all():
        return rgb
    black = cv2.inRange(rgb, (0, 0, 0), (0, 0, 0))
    holes = cv2.morphologyEx(black, cv2.MORPH_OPEN, np.ones((_HOLE_PX + 1,) * 2, np.uint8))
    holes = cv2.dilate(holes, np.ones((3, 3), np.uint8))  # coarse levels blend the edge
    painted = rgb.copy()
    painted[holes > 0] = lit_glass([rgb]) if glass is None else glass
    return painted


def lit_glass(parts: Sequence[Rgb]) -> Array:
    """The colour of the glass in some parts of a picture, leaving out what is black; white if all is.

    Parameters
    ----------
    parts : sequence of (height, width, 3) arrays
        They may differ in size.

    Returns
    -------
    (3,) array
        The median red, green and blue of the brightest 15% of the pixels.

    Examples
    --------
    >>> lit_glass([np.zeros((40, 40, 3), np.uint8), np.full((40, 40, 3), 220, np.uint8)]).tolist()
    [220, 220, 220]
    """
    colours = np.concatenate([_sample(part)[0] for part in parts])
    brightness = colours.sum(axis=1)
    if not brightness.any():
        return np.full(3, 255, np.uint8)
    glass: Array = np.median(colours[brightness >= np.quantile(brightness[brightness > 0], 0.85)], axis=0)
    return glass.astype(colours.dtype)
