"""Turned, flipped and zoomed views of an array."""

import cv2
import numpy as np
from numpy.random import Generator

from smearflow.arrays import Array


def random_view(rng: Generator, centre: Array, zoom: float, size: int, stretch: float = 0.05) -> Array:
    """The 2×3 matrix of a turned, flipped and zoomed view of `size` pixels around a point."""
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.7 else rng.integers(4) * np.pi / 2
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    aspect = np.exp(rng.normal(0, stretch))
    linear = np.diag([aspect * rng.choice([-1, 1]), 1 / aspect]) @ turn * zoom
    return np.asarray(np.c_[linear, (size - 1) / 2 - linear @ centre])


def warp(image: Array, view: Array, size: int) -> Array:
    """The `size` × `size` pixels of a view. Past its edge the image is mirrored, as it is in inference."""
    return cv2.warpAffine(image, view, (size, size), borderMode=cv2.BORDER_REFLECT)
