"""One cell's pixels, cut out once and shared by every family."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb

REGIONS = ("nucleus", "cytoplasm", "cell")
OUTSIDE, NUCLEUS, CYTOPLASM, MIXED = range(4)
TEXTURE_PX_PER_UM = 10.0
LEAST_REGION_PX = 9
MARGIN_PX = 4


@dataclass(frozen=True)
class Channel:
    """A colour channel, held in 8 bits: a level stands for `offset + step × level` of `unit`."""

    space: str
    index: int
    title: str
    unit: str = "level"
    step: float = 1.0
    offset: float = 0.0


CHANNELS = {
    "grey": Channel("grey", 0, "0.299 R + 0.587 G + 0.114 B, 0 to 255"),
    "red": Channel("rgb", 0, "R of RGB, 0 to 255"),
    "green": Channel("rgb", 1, "G of RGB, 0 to 255"),
    "blue": Channel("rgb", 2, "B of RGB, 0 to 255"),
    "hue": Channel(
        "hsv", 0, "H of HSV, 120° to 480°: cut at green, which no stain has", "deg", 360 / 256, 85 * 360 / 256
    ),
    "saturation": Channel("hsv", 1, "S of HSV, 0 to 1", "1", 1 / 255),
    "value": Channel("hsv", 2, "V of HSV, 0 to 1", "1", 1 / 255),
    "lab_l": Channel("lab", 0, "L* of CIELAB (D65), 0 to 100", "1", 100 / 255),
    "lab_a": Channel("lab", 1, "a* of CIELAB", "1", 1, -128),
    "lab_b": Channel("lab", 2, "b* of CIELAB", "1", 1, -128),
    "cyan": Channel("cmyk", 0, "1 − R / max(R, G, B)", "1", 1 / 255),
    "magenta": Channel("cmyk", 1, "1 − G / max(R, G, B)", "1", 1 / 255),
    "yellow": Channel("cmyk", 2, "1 − B / max(R, G, B)", "1", 1 / 255),
    "black": Channel("cmyk", 3, "1 − max(R, G, B) / 255", "1", 1 / 255),
}


def _planes(rgb: Rgb, space: str) -> list[Array]:
    if space == "grey":
        return [cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)]
    if space == "lab":
        return list(cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)))
    if space == "hsv":
        hue, saturation, value = cv2.split(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
        return [hue - np.uint8(85), saturation, value]
    planes = list(cv2.split(rgb))
    if space == "rgb":
        return planes
    top = cv2.max(cv2.max(planes[0], planes[1]), planes[2])
    return [*(cv2.divide(top - plane, top, scale=255) for plane in planes), 255 - top]


class Cell:
    """One cell, as every feature family gets it.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    regions : (height, width) uint8 array
        OUTSIDE, NUCLEUS or CYTOPLASM for each pixel, with a rim of OUTSIDE.
    px_per_um : float
    """

    def __init__(self, rgb: Rgb, regions: Array, px_per_um: float) -> None:
        self.rgb, self.regions, self.px_per_um = rgb, regions, px_per_um
        self._spaces: dict[str, list[Array]] = {}

    @classmethod
    def cut(cls, rgb: Rgb, cell: Array, nucleus: Array, px_per_um: float) -> Cell:
        """From the cell's bounding box of the image, and its two boolean masks."""
        regions = cell * np.uint8(CYTOPLASM) - (cell & nucleus)
        margins = (MARGIN_PX,) * 4
        return cls(
            cv2.copyMakeBorder(np.ascontiguousarray(rgb), *margins, cv2.BORDER_REPLICATE),
            cv2.copyMakeBorder(regions, *margins, cv2.BORDER_CONSTANT, value=OUTSIDE),
            px_per_um,
        )

    @cached_property
    def masks(self) -> Array:
        """The masks of the nucleus, the cytoplasm and the whole cell, as (3, height, width) in uint8."""
        return np.stack([self.regions == NUCLEUS, self.regions == CYTOPLASM, self.regions != OUTSIDE]).view(np.uint8)

    @cached_property
    def present(self) -> Array:
        """Which regions have pixels enough to measure."""
        return np.array([cv2.countNonZero(mask) >= LEAST_REGION_PX for mask in self.masks])

    def channel(self, name: str) -> Array:
        """One of CHANNELS, as (height, width) 8-bit levels."""
        channel = CHANNELS[name]
        if channel.space not in self._spaces:
            self._spaces[channel.space] = _planes(self.rgb, channel.space)
        return self._spaces[channel.space][channel.index]

    @cached_property
    def for_texture(self) -> Cell:
        """The cell resampled to 10 px/µm, for texture features."""
        height, width = (max(1, round(side * TEXTURE_PX_PER_UM / self.px_per_um)) for side in self.regions.shape)
        if (height, width) == self.regions.shape:
            return self
        # Each region is resampled apart and divided by its own weight, so that no pixel from outside it bleeds in.
        method = cv2.INTER_AREA if self.px_per_um > 1.6 * TEXTURE_PX_PER_UM else cv2.INTER_CUBIC
        opaque = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2RGBA)
        nucleus, cytoplasm = (
            cv2.resize(cv2.copyTo(opaque, mask).astype(np.float32), (width, height), interpolation=method)
            for mask in self.masks[:2]
        )
        in_cell, in_nucleus = nucleus[..., 3] + cytoplasm[..., 3] > 128, nucleus[..., 3] > cytoplasm[..., 3] + 1
        mixed = cv2.copyTo(nucleus, in_nucleus.view(np.uint8), cytoplasm)
        weight = cv2.merge([np.maximum(mixed[..., 3], 1)] * 4)
        rgb = cv2.cvtColor(cv2.divide(mixed, weight, scale=255, dtype=cv2.CV_8U), cv2.COLOR_RGBA2RGB)
        return Cell.cut(rgb, in_cell, in_nucleus, TEXTURE_PX_PER_UM)

    def per_region(self, values: list[Array]) -> Array:
        """One (regions, statistics) array per channel, as one row in the order of `catalogue.grid`."""
        stacked = np.stack(values, axis=1)
        if not self.present.all():
            stacked[~self.present] = np.nan
        return stacked.ravel()
