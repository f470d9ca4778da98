"""Drawn things that are no cells: dirt, stain deposits, scale bars, an eyepiece's ring, pictures of something else."""

import cv2
import numpy as np
from numpy.random import Generator
from skimage import data

from smearflow.arrays import Array, Mask, Rgb
from smearflow.images.resample import square_around
from smearflow.networks.training.examples import PX_PER_UM


def add_dirt(rng: Generator, od: Array) -> None:
    side = len(od)
    for _ in range(rng.choice([0, 0, 1, 3])):
        layer, centre = np.zeros((side, side), np.float32), rng.uniform(0, side, 2)
        kind = rng.random()
        if kind < 0.5:  # precipitated stain: a cloud of purple grains
            spread, colour = rng.uniform(0.7, 4) * PX_PER_UM, np.array([0.8, 1.2, rng.uniform(0.35, 0.9)])
            for x, y in rng.normal(centre, spread, (rng.integers(10, 150), 2)).astype(int).tolist():
                cv2.circle(layer, (x, y), int(rng.integers(0, 3)), rng.uniform(0.4, 1.6), -1)
        elif kind < 0.8:  # dust
            corners = rng.normal(centre, rng.uniform(0.4, 3) * PX_PER_UM, (7, 2)).astype(np.int32)
            cv2.fillPoly(layer, [corners], rng.uniform(0.4, 2.5))
            colour = rng.normal(1, 0.08, 3)
        else:  # a scratch, a fibre or the edge of a bubble
            radius = int(np.exp(rng.uniform(2, 7)))
            cv2.circle(layer, (int(centre[0]), int(centre[1]) + radius), radius, 1.0, int(rng.integers(1, 8)))
            colour = np.full(3, rng.uniform(0.2, 1.5))
        od += cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.6, 1.6))[..., None] * colour.astype(np.float32)


def add_cake(rng: Generator, od: Array, white: Mask) -> Mask:
    """A heap of precipitate beside the white cells, as large and as dark as a nucleus. Returns what it hides."""
    radius = rng.uniform(1.5, 8) * PX_PER_UM
    heaps = rng.normal(rng.uniform(0, white.shape[::-1]), 0.3 * radius, (rng.integers(1, 5), 2))
    count = int(radius**2 * np.exp(rng.uniform(-1.5, 1.2)))
    layer, coarseness = np.zeros(white.shape, np.float32), rng.integers(2, 5)
    for x, y in rng.normal(rng.choice(heaps, count), 0.4 * radius).astype(int).tolist():
        cv2.circle(layer, (x, y), int(rng.integers(coarseness)), rng.uniform(0.8, 1.2), -1)
    layer = np.asarray(cv2.GaussianBlur(layer, (0, 0), rng.uniform(0.4, 1.2)) * ~white, np.float32)
    colour = np.array([rng.uniform(0.5, 1), 1.2, rng.uniform(0.25, 0.8)]) * np.exp(rng.uniform(-0.3, 1.2))
    od += layer[..., None] * colour.astype(np.float32)
    hidden: Mask = layer > 0.3
    return hidden


def _ink(rng: Generator) -> Array:
    return rng.choice([0, 255], 3) if rng.random() < 0.6 else np.full(3, rng.choice([rng.uniform(0, 30), 255]))


def _paint(rgb: Rgb, layer: Array, colour: Array) -> Mask:
    alpha = layer[..., None] / 255
    rgb[:] = rgb * (1 - alpha) + colour * alpha
    painted: Mask = layer > 200
    return painted


def add_scale_bar(rng: Generator, rgb: Rgb) -> Mask:
    """A bar with its words, often on a plate of another colour. Returns what that hides."""
    plate, writing = np.zeros((2, *rgb.shape[:2]), np.uint8)
    x, y = rng.integers(0, np.array(rgb.shape[1::-1]) - 40).tolist()
    length, thickness, size = int(rng.integers(40, 130)), int(rng.integers(1, 12)), rng.uniform(0.4, 1.1)
    cv2.rectangle(writing, (x, y), (x + length, y + thickness), 255, -1)
    cv2.putText(writing, f"{rng.integers(1, 10) * 10} um", (x, y - 5), 0, size, 255, int(rng.integers(1, 3)))
    if rng.random() < 0.6:
        left, top, width, height = cv2.boundingRect(writing)
        margin = int(rng.integers(2, 14))
        cv2.rectangle(plate, (left - margin, top - margin), (left + width + margin, top + height + margin), 255, -1)
    return _paint(rgb, plate, _ink(rng)) | _paint(rgb, writing, _ink(rng))


def add_eyepiece(rng: Generator, rgb: Rgb) -> Mask:
    """Part of a dark surround. Returns what that hides."""
    layer, radius, angle = np.zeros(rgb.shape[:2], np.uint8), np.exp(rng.uniform(5.3, 8)), rng.uniform(0, 2 * np.pi)
    x, y = len(rgb) / 2 + (radius - rng.uniform(20, 150)) * np.array([np.cos(angle), np.sin(angle)])
    cv2.circle(layer, (int(x), int(y)), int(radius), 255, -1)
    return _paint(rgb, cv2.GaussianBlur(255 - layer, (0, 0), rng.uniform(0.5, 8)), np.full(3, rng.uniform(0, 30)))


def other_picture(rng: Generator, side: int) -> Rgb:
    if rng.random() < 0.6:
        photo = (data.chelsea, data.coffee, data.rocket, data.hubble_deep_field, data.colorwheel)[rng.integers(5)]()
        x, y = rng.uniform(0, photo.shape[1::-1])
        picture = square_around(photo, x, y, rng.uniform(120, 600), side)
        return np.ascontiguousarray(picture[..., rng.permutation(3)])
    picture = np.full((side, side, 3), rng.uniform(0, 255) * rng.uniform(0.8, 1, 3), np.uint8)
    for _ in range(rng.choice([0, 30, 300])):
        corners = rng.normal(rng.uniform(0, side, 2), np.exp(rng.uniform(1, 4.5)), (4, 2)).astype(np.int32)
        cv2.fillPoly(picture, [corners], (rng.uniform(0, 255) * rng.uniform(0.4, 1, 3)).tolist(), cv2.LINE_AA)
    return picture
