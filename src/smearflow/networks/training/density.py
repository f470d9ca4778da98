"""Optical density, in which stains add, and each laboratory's colours in those terms."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from smearflow.arrays import Array, Rgb
from smearflow.images.colour import glass_colour

DARKEST_LEVEL = 4  # of 255; darker pixels are noise
_LEVELS = np.maximum(np.arange(256, dtype=np.float32), DARKEST_LEVEL)


def from_rgb(rgb: Rgb, glass: Array) -> Array:
    """Optical density against the bare glass, (height, width, 3) in float32."""
    return cv2.LUT(rgb, np.log(glass / _LEVELS[:, None]).astype(np.float32)[:, None])


def to_rgb(optical_density: Array, glass: Array) -> Rgb:
    """The picture that a density gives on glass of a colour."""
    return cv2.convertScaleAbs(cv2.transform(cv2.exp(-optical_density), np.diag(glass)))


@dataclass(frozen=True)
class Palette:
    """A laboratory's colours: its glass in RGB, and its red cells, pale chromatin and dark chromatin as densities."""

    glass: Array
    stains: Array

    @classmethod
    def of(cls, crops: Iterable[Rgb]) -> Palette:
        """From square crops of about 24 µm, each centred on a white cell among red ones."""
        glasses, stains = [], []
        for crop in crops:
            glass = glass_colour(crop)
            od, side = from_rgb(crop, glass), len(crop)
            radius = np.hypot(*(np.indices((side, side)) - side / 2)) / side
            inner, outer = od[radius < 0.2], od[(radius > 0.4) & (od[..., 1] > 0.15)]
            inner = inner[np.argsort(inner[:, 1])]
            if len(outer) > side:
                fifth = len(inner) // 5
                parts = outer, inner[fifth : 2 * fifth], inner[-fifth:]
                glasses.append(glass)
                stains.append([np.median(part, axis=0) for part in parts])
        return cls(np.median(glasses, axis=0), np.median(stains, axis=0)) if stains else USUAL_PALETTE


# An analyser's May-Grünwald-Giemsa stain, for pictures that show no white cell among red ones.
USUAL_PALETTE = Palette(
    np.array([250.0, 228.0, 205.0]), np.array([[0.3, 0.46, 0.26], [0.5, 0.77, 0.26], [1.15, 2.1, 0.4]])
)
