"""A square of optical density on which one cell is drawn, with the shapes and textures to draw it."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from smearflow.arrays import Array

PX_PER_UM = 10.0


class Patch:
    """A square that reaches `radius_um` from its middle, at PX_PER_UM."""

    def __init__(self, rng: Generator, radius_um: float) -> None:
        self.rng = rng
        half = round(radius_um * PX_PER_UM)
        axis = np.arange(-half, half + 1, dtype=np.float32) / PX_PER_UM
        # In µm, and turned at random, so that shapes can be drawn along the real axis.
        self.points: Array = ((axis + 1j * axis[:, None]) * np.exp(2j * np.pi * rng.random())).astype(np.complex64)
        self.density = np.zeros((*self.points.shape, 3), np.float32)
        self.cell, self.nucleus = np.zeros((2, *self.points.shape), bool)

    def blob(self, radius_um: float, at: complex = 0, stretch: float = 1.0, wobble: float = 0.02) -> Array:
        """The depth in µm inside a wavy ellipse, negative outside."""
        offset: Array = self.points - at
        offset = offset.real / stretch + 1j * offset.imag * stretch
        angle = np.angle(offset)
        waves = sum(
            self.rng.normal(0, wobble * 2 / order) * np.cos(order * angle + self.rng.uniform(0, 7))
            for order in range(2, 6)
        )
        return np.asarray(radius_um * (1 + waves) - np.abs(offset), np.float32)

    def noise(self, size_um: float) -> Array:
        """Of unit spread, with blotches of about that size."""
        smooth = cv2.GaussianBlur(self.rng.standard_normal(self.points.shape, np.float32), (0, 0), size_um * PX_PER_UM)
        return np.asarray(smooth / smooth.std())

    def grains(self, per_um2: float, radius_um: float) -> Array:
        """From 0 to about 1."""
        seeds = (self.rng.random(self.points.shape) < per_um2 / PX_PER_UM**2).astype(np.float32)
        sigma = radius_um * PX_PER_UM
        return np.minimum(cv2.GaussianBlur(seeds, (0, 0), sigma) * 2 * np.pi * sigma**2, 1.2)

    def paint(self, depth_um: Array, colour: ArrayLike, shade: Array | float = 1.0) -> None:
        """Cover what lies inside a shape."""
        cover = np.clip(depth_um / 0.15 + 0.5, 0, 1)[..., None]
        self.density += cover * (
            np.asarray(colour, np.float32) * np.asarray(shade, np.float32)[..., None] - self.density
        )

    def sprinkle(self, depth_um: Array, colour: ArrayLike, grains: Array) -> None:
        """Add granules of a colour inside a shape."""
        self.density += (np.clip(depth_um / 0.2, 0, 1) * grains)[..., None] * np.asarray(colour, np.float32)


def rim(depth_um: Array, width_um: float) -> Array:
    """1 at a shape's edge, fading inwards over `width_um`.

    Parameters
    ----------
    depth_um : float array
        How far inside the shape each point lies, as `Patch.blob` gives it.
    width_um : float
        The depth at which it has fallen to 1/e.

    Returns
    -------
    float array
        From 0 to 1, and 1 outside the shape.

    Examples
    --------
    >>> rim(np.array([0, 0.5]), 0.5).round(3).tolist()
    [1.0, 0.368]
    """
    return np.exp(-np.maximum(depth_um, 0) / width_um)
