"""From the outlining network's maps to numbered objects, at the maps' own resolution."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import logit
from skimage.segmentation import watershed

from smearflow import networks
from smearflow.arrays import Array, Labels, Mask


class Parting(NamedTuple):
    """How one kind of object is told from its neighbours and from specks."""

    core_level: float  # a core map is 0 at an object's edge and 1 at its middle
    least_core_um2: float
    least_area_um2: float


WHITE_CELLS = Parting(core_level=0.42, least_core_um2=3.0, least_area_um2=9.0)
RED_CELLS = Parting(core_level=0.6, least_core_um2=0.5, least_area_um2=4.0)
PLATELET_LEVEL = 0.7  # above 0, since training weighs platelets up


def components(mask: Mask, least_area_px: float) -> Labels:
    """The connected regions of at least a given area, numbered from 1."""
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=4)
    kept = stats[:, cv2.CC_STAT_AREA] >= least_area_px
    kept[0] = False
    return labels if kept[1:].all() else (np.cumsum(kept, dtype=np.int32) * kept)[np.asarray(labels, np.int32)]


def most_under(labels: Labels, region: Mask) -> int:
    """The number of the object that covers most of a region, or 0."""
    overlap = np.bincount(labels[region], minlength=1)
    overlap[0] = 0
    return int(overlap.argmax())


def is_compact(outline: Array) -> bool:
    """A giant platelet fills its convex hull, and a clump does not."""
    return bool(cv2.contourArea(outline) > 0.88 * cv2.contourArea(cv2.convexHull(outline)))


def part(body: Array, core: Array, rule: Parting, px_per_um: float) -> Labels:
    """Number the regions where `body` is positive, giving each core its own. Both maps are logits."""
    labels = components(body > 0, rule.least_area_um2 * px_per_um**2)
    seeds = components((core > logit(rule.core_level)) & (labels > 0), rule.least_core_um2 * px_per_um**2)
    at_seed = seeds > 0
    region_of_seed = np.zeros(seeds.max() + 1, np.intp)
    region_of_seed[seeds[at_seed]] = labels[at_seed]
    shared = np.flatnonzero(np.bincount(region_of_seed[1:]) > 1)
    boxes = ndimage.find_objects(labels) if len(shared) else []
    count = labels.max()
    for region in shared:
        box = boxes[region - 1]
        inside = labels[box] == region
        basins = watershed(-core[box], seeds[box] * inside, mask=inside)
        for seed in np.flatnonzero(region_of_seed == region)[1:]:
            count += 1
            labels[box][basins == seed] = count
    return labels


def white_cells(maps: Array, px_per_um: float) -> Labels:
    return part(maps[networks.WHITE], maps[networks.WHITE_CORE], WHITE_CELLS, px_per_um)


def red_cells(maps: Array, px_per_um: float) -> Labels:
    return part(maps[networks.RED], maps[networks.RED_CORE], RED_CELLS, px_per_um)
