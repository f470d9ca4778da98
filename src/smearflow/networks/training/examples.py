"""The outlining network's examples: an image with what is known of each map, pixel by pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.images.colour import glass_colour
from smearflow.images.resample import rescale
from smearflow.networks import shipped
from smearflow.networks.training import augmentation
from smearflow.networks.training.sources import ANALYSER_LABS

PX_PER_UM = 6.0  # every example is kept at this scale
VIEW_PX = 128
_MAPS = len(shipped.MAPS)


@dataclass
class InstanceMasks:
    white: Labels
    nucleus: Mask
    red: Labels
    platelet: Labels


@dataclass
class Example:
    lab: str
    rgb: Rgb
    target: Array  # (height, width, maps), 0 to 255
    known: Array  # the same shape: 255 where `target` holds
    label: str = ""  # the central cell's type, where there is one
    true_scale: bool = True
    focus: Mask | None = None  # what views should mostly show, if not the white cells

    @classmethod
    def unlabelled(cls, lab: str, rgb: Rgb, label: str = "") -> Example:
        shape = (*rgb.shape[:2], _MAPS)
        return cls(lab, rgb, np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), label)

    @cached_property
    def glass(self) -> Array:
        return glass_colour(self.rgb)

    def state(self, where: Mask, values: dict[int, Array | float]) -> None:
        """Record the value, from 0 to 1, of some maps in a region."""
        for index, value in values.items():
            np.copyto(self.target[..., index], np.asarray(np.asarray(value) * 255.0, np.uint8), where=where)
            self.known[where, index] = 255


def core(labels: Labels) -> Array:
    """Each object's distance from its own edge, as a share of the greatest."""
    result = np.zeros(labels.shape, np.float32)
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box is not None:
            around = tuple(slice(max(axis.start - 1, 0), axis.stop + 1) for axis in box)
            distance = cv2.distanceTransform((labels[around] == number).view(np.uint8), cv2.DIST_L2, 5)
            cut = any(axis.start == 0 or axis.stop == side for axis, side in zip(box, labels.shape, strict=True))
            result[around] += np.minimum(distance / max(distance.max(), 3 * PX_PER_UM * cut), 1)
    return result


def maps_of(outlines: InstanceMasks) -> dict[int, Array | float]:
    return {
        shipped.WHITE: outlines.white > 0,
        shipped.NUCLEUS: outlines.nucleus,
        shipped.WHITE_CORE: core(outlines.white),
        shipped.RED: outlines.red > 0,
        shipped.RED_CORE: core(outlines.red),
        shipped.PLATELET: outlines.platelet > 0,
    }


def _view(rng: Generator, example: Example, px_per_um: float) -> tuple[Rgb, Array, Array]:
    zoom, layers = px_per_um / PX_PER_UM, [example.rgb, example.target, example.known]
    size = np.array(example.rgb.shape[1::-1])
    centre = size / 2 + rng.uniform(-1, 1, 2) * np.maximum((size - 0.6 * VIEW_PX / zoom) / 2, 4 * PX_PER_UM)
    middles = np.argwhere(
        example.target[::4, ::4, shipped.WHITE_CORE] > 200 if example.focus is None else example.focus[::4, ::4]
    )
    if len(middles) and (example.focus is not None or rng.random() < 0.5):
        centre = 4.0 * rng.choice(middles)[::-1] + rng.normal(0, 4 * PX_PER_UM, 2)
    if zoom < 0.5:  # bilinear sampling alone would alias
        layers[0] = cv2.GaussianBlur(example.rgb, (0, 0), 0.35 / zoom)
    view = augmentation.random_view(rng, centre, zoom, VIEW_PX)
    rgb, target, known = (augmentation.warp(layer, view, VIEW_PX) for layer in layers)
    return rgb, target, known


def batch(
    rng: Generator,
    pools: Sequence[tuple[float, Sequence[Example]]],
    palettes: dict[str, augmentation.Palette],
    size: int,
) -> list[Array]:
    """Images, targets, where those are known, and the log of each image's scale over the working one, or NaN."""
    rows = []
    shares = np.array([share for share, _ in pools])
    for pool in rng.choice(len(pools), size, p=shares / shares.sum()):
        example = pools[pool][1][rng.integers(len(pools[pool][1]))]
        log_scale = rng.uniform(-1.3, 1.0) if rng.random() < 0.25 else rng.normal(0, 0.14)
        px_per_um = shipped.SEGMENTATION_PX_PER_UM * np.exp(log_scale)
        rgb, target, known = _view(rng, example, px_per_um)
        strength = 1.0 if rng.random() < 0.65 else 0.2
        own = next(palettes[lab] for lab in (example.lab, *ANALYSER_LABS, *palettes) if lab in palettes)
        od = augmentation.density(rgb, example.glass)
        rgb = augmentation.restain(rng, od, example.glass, own, list(palettes.values()), strength)
        if rng.random() < 0.1:  # an image that was coarse to begin with
            rgb = cv2.resize(rescale(rgb, rng.uniform(0.5, 0.9)), (VIEW_PX, VIEW_PX))
        rgb = augmentation.rephotograph(rng, rgb, px_per_um, strength)
        if abs(log_scale) > 0.6:  # far from the working scale, only the scale itself is asked for in earnest
            known //= 8
        rows.append((rgb, target, known, np.float32(log_scale if example.true_scale else np.nan)))
    return [np.stack(column) for column in zip(*rows, strict=True)]
