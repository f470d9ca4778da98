"""The segmentation network's examples: an image with what is known of each map, pixel by pixel."""

from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np
from numpy.random import Generator
from scipy import ndimage

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.images.colour import glass_colour
from smearflow.networks import shipped
from smearflow.networks.training.cell_crops import BLANK_GLASS
from smearflow.networks.training.datasets import CUT_OUT, FIELD

PX_PER_UM = 6.0  # every example is kept at this scale
_MAPS = len(shipped.MAPS)


@dataclass
class InstanceMasks:
    """Every object of a picture, numbered by kind."""

    white: Labels
    nucleus: Mask
    red: Labels
    platelet: Labels


@dataclass
class Example:
    """A picture at PX_PER_UM. `lab` names the palette that it is stained in."""

    lab: str
    rgb: Rgb
    target: Array  # (height, width, maps), 0 to 255
    known: Array  # the same shape: 255 where `target` holds
    label: str = ""  # the central cell's type, where there is one
    true_scale: bool = True
    kind: str = FIELD  # of picture, as manifests name them
    focus: Mask | None = None  # what views should mostly show, if not the white cells

    @classmethod
    def unlabelled(cls, lab: str, rgb: Rgb, label: str = "", kind: str = FIELD) -> Example:
        """An example of which nothing is known yet."""
        shape = (*rgb.shape[:2], _MAPS)
        return cls(lab, rgb, np.zeros(shape, np.uint8), np.zeros(shape, np.uint8), label, kind=kind)

    @cached_property
    def glass(self) -> Array:
        """The colour of the bare glass."""
        return BLANK_GLASS if self.kind == CUT_OUT else glass_colour(self.rgb)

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
    """What the network should answer for some objects."""
    return {
        shipped.WHITE: outlines.white > 0,
        shipped.NUCLEUS: outlines.nucleus,
        shipped.WHITE_CORE: core(outlines.white),
        shipped.RED: outlines.red > 0,
        shipped.RED_CORE: core(outlines.red),
        shipped.PLATELET: outlines.platelet > 0,
    }


def cropped_to_cell(rng: Generator, example: Example) -> Example | None:
    """The example cut to one white cell's bounding box, as many data sets are, if it has a cell that is outlined."""
    is_cell = (example.target[..., shipped.WHITE] > 127) & (example.known[..., shipped.WHITE] > 127)
    _, _, stats, _ = cv2.connectedComponentsWithStats(is_cell.view(np.uint8))
    if len(stats) < 2 or stats[1:, cv2.CC_STAT_AREA].max() < 25 * PX_PER_UM**2:
        return None
    left, top, width, height, _ = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax()]
    margin = round(rng.choice([0, 0, 0.5, 1.5]) * PX_PER_UM)
    box = np.s_[max(top - margin, 0) : top + height + margin, max(left - margin, 0) : left + width + margin]
    rgb, target, known = (layer[box].copy() for layer in (example.rgb, example.target, example.known))
    cropped = replace(example, rgb=rgb, target=target, known=known)
    cropped.glass = example.glass
    return cropped
