"""Add real cells, and things that are no cells, to real pictures, by other means than the training's scenes."""

from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from smearflow.images.colour import glass_colour


@dataclass
class Cell:
    rgb: np.ndarray
    mask: np.ndarray
    px_per_um: float

    @property
    def centre(self):
        return np.array(ndimage.center_of_mass(self.mask))[::-1]

    def moved(self, rng, onto, centre):
        """Its pixels and mask, turned at random, in another picture's frame, scale and light."""
        view = cv2.getRotationMatrix2D(self.centre, rng.uniform(0, 360), onto.px_per_um / self.px_per_um)
        view[:, 2] += centre - self.centre
        rgb = cv2.transform(self.rgb, np.diag(glass_colour(onto.rgb) / glass_colour(self.rgb)))
        rgb, mask = (cv2.warpAffine(layer, view, onto.mask.shape[::-1]) for layer in (rgb, self.mask * np.uint8(255)))
        return rgb, mask > 127


def _laid_over(below, above, mask):
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (0, 0), 0.7)
    return cv2.blendLinear(above, below, alpha, 1 - alpha)


def crowded(rng, cell, neighbours, pressed_um):
    """The picture with other cells slid against its own until they overlap by so much, and each cell's mask."""
    rgb, masks, start = cell.rgb, [cell.mask], rng.uniform(0, 2 * np.pi)
    depth, outside = (ndimage.distance_transform_edt(side) / cell.px_per_um for side in (cell.mask, ~cell.mask))
    for number, other in enumerate(neighbours):
        angle = start + 2 * np.pi * number / len(neighbours)
        pixels, mask = other.moved(rng, cell, cell.centre)
        rows, columns = np.nonzero(mask)
        for distance in range(0, max(mask.shape), 2):
            x, y = round(distance * np.cos(angle)), round(distance * np.sin(angle))
            points = np.clip([rows + y, columns + x], 0, np.array(mask.shape)[:, None] - 1)
            if (depth - outside)[tuple(points)].max() <= pressed_um:
                break
        pixels, mask = ndimage.shift(pixels, (y, x, 0), order=0), ndimage.shift(mask, (y, x), order=0)
        mask &= ndimage.distance_transform_edt(mask) / cell.px_per_um > depth  # both give way
        rgb, masks = _laid_over(rgb, pixels, mask), [*(earlier & ~mask for earlier in masks), mask]
    return rgb, masks


def _from(cell, spot):
    return np.hypot(*(np.indices(cell.mask.shape) - spot[::-1, None, None])) / cell.px_per_um


def with_deposit(rng, cell, spot):
    """Precipitate of the nucleus's colour, 4 to 16 µm across: fractal grains, from loose to caked."""
    grains = sum(
        size * cv2.GaussianBlur(rng.standard_normal(cell.mask.shape), (0, 0), size * cell.px_per_um)
        for size in (0.12, 0.3, 0.8)
    )
    thickness = grains / grains.std() + rng.uniform(0.5, 3) - 3.5 * (_from(cell, spot) / rng.uniform(2, 8)) ** 2
    stain = np.log(glass_colour(cell.rgb) / np.quantile(cell.rgb[cell.mask], 0.15, axis=0).clip(min=5))
    return (cell.rgb * np.exp(-np.clip(thickness, 0, 1.8)[..., None] * stain)).astype(np.uint8)


def with_clump(rng, cell, spot, platelets):
    """From 5 to 40 real platelets, packed in a spiral so that each touches or overlaps the next."""
    rgb, spacing = cell.rgb, rng.uniform(0.9, 1.3) * cell.px_per_um
    for number in range(rng.integers(5, 41)):
        offset = spacing * np.sqrt(number) * np.array([np.cos(2.4 * number), np.sin(2.4 * number)])
        rgb = _laid_over(rgb, *rng.choice(platelets).moved(rng, cell, spot + offset + rng.normal(0, spacing / 3, 2)))
    return rgb


def with_scale_bar(rng, cell, spot):
    picture, (x, y), half = Image.fromarray(cell.rgb), spot, 5 * cell.px_per_um
    pen, ink = ImageDraw.Draw(picture), rng.choice(["black", "white", "yellow", "blue", "red"])
    if rng.random() < 0.5:
        pen.rectangle((x - 1.2 * half, y - 0.9 * half, x + 1.2 * half, y + half / 2), rng.choice(["white", "black"]))
    pen.rectangle((x - half, y, x + half, y + rng.uniform(0.05, 0.3) * half), ink)
    pen.text((x, y - 3), "10 um", ink, ImageFont.load_default(half / 1.7), "mb")
    return np.asarray(picture)
