"""From the segmentation network's maps to numbered objects, at the maps' own resolution."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage
from scipy.special import logit
from skimage.segmentation import watershed

from smearflow.arrays import Array, Box, Labels, Mask
from smearflow.networks import shipped


class SeparationRule(NamedTuple):
    """How one kind of object is told from its neighbours and from specks."""

    core_levels: tuple[float, ...]  # a core map is 0 at an object's edge and 1 at its middle
    least_core_um2: float
    least_area_um2: float


WHITE_CELLS = SeparationRule(core_levels=(0.42, 0.52, 0.62), least_core_um2=3.0, least_area_um2=9.0)
RED_CELLS = SeparationRule(core_levels=(0.6,), least_core_um2=0.5, least_area_um2=4.0)
PLATELET_LEVEL = 0.7  # above 0, since training weighs platelets up


def components(mask: Mask, least_area_px: float) -> Labels:
    """The connected regions of at least a given area, numbered from 1.

    Parameters
    ----------
    mask : (height, width) bool array
        Pixels that touch only at a corner are not connected.
    least_area_px : float

    Returns
    -------
    (height, width) array
        0 is the background.

    Examples
    --------
    >>> components(np.array([[True, False, True, True]]), 2).tolist()
    [[0, 0, 1, 1]]
    """
    count, numbered = cv2.connectedComponents(mask.view(np.uint8), connectivity=4)
    labels = np.asarray(numbered, np.int32)
    kept = np.bincount(labels[mask], minlength=count) >= least_area_px  # quicker than OpenCV's own statistics
    kept[0] = False
    return labels if kept[1:].all() else (np.cumsum(kept, dtype=np.int32) * kept)[labels]


def boxes(labels: Labels) -> dict[int, Box]:
    """Each object's bounding box, as slices of rows and columns, by its number.

    Parameters
    ----------
    labels : (height, width) array
        0 is the background. The numbers may have gaps.

    Returns
    -------
    dict
        In the order of the numbers.

    Examples
    --------
    >>> boxes(np.array([[0, 0, 0], [0, 7, 7]]))
    {7: (slice(1, 2, None), slice(1, 3, None))}
    """
    # White cells are few, so searching each band of occupied rows within its occupied columns skips most pixels.
    occupied = np.zeros(len(labels) + 2, bool)
    occupied[1:-1] = labels.max(axis=1)
    found: dict[int, Box] = {}
    for top, bottom in np.flatnonzero(occupied[1:] != occupied[:-1]).reshape(-1, 2).tolist():
        used = np.flatnonzero(labels[top:bottom].max(axis=0))
        for number, box in enumerate(ndimage.find_objects(labels[top:bottom].take(used, axis=1)), 1):
            if box:
                first, left, right = top + box[0].start, int(used[box[1].start]), int(used[box[1].stop - 1]) + 1
                if number in found:  # in pieces, as a user's mask may have it
                    rows, columns = found[number]
                    first, left, right = rows.start, min(left, columns.start), max(right, columns.stop)
                found[number] = slice(first, top + box[0].stop), slice(left, right)
    return dict(sorted(found.items()))


def most_under(labels: Labels, region: Mask) -> int:
    """The number of the object that covers most of a region, or 0.

    Parameters
    ----------
    labels : (height, width) array
    region : (height, width) bool array

    Returns
    -------
    int

    Examples
    --------
    >>> most_under(np.array([[0, 0, 0, 1, 2, 2]]), np.ones((1, 6), bool))
    2
    """
    overlap = np.bincount(labels[region], minlength=1)
    overlap[0] = 0
    return int(overlap.argmax())


def is_compact(outline: Array) -> bool:
    """A giant platelet fills its convex hull and follows it closely. A clump has bays, or a knobbly edge.

    Parameters
    ----------
    outline : (corners, 1, 2) array
        A contour as OpenCV gives it.

    Returns
    -------
    bool

    Examples
    --------
    >>> is_compact(np.array([[[0, 0]], [[9, 0]], [[9, 9]], [[0, 9]]], np.int32))
    True
    """
    hull = cv2.convexHull(outline)
    fills = cv2.contourArea(outline) > 0.88 * cv2.contourArea(hull)
    return bool(fills and cv2.arcLength(hull, True) > 0.895 * cv2.arcLength(outline, True))


def _holders(outer: Labels, inner: Labels) -> tuple[Array, Array]:
    """The outer region that holds each inner one, and the outer regions that hold several."""
    holder, inside = np.zeros(inner.max() + 1, np.intp), inner > 0
    holder[inner[inside]] = outer[inside]
    return holder, np.flatnonzero(np.bincount(holder[1:]) > 1)


def _seeds(core: Array, within: Mask, rule: SeparationRule, px_per_um: float) -> Labels:
    """The cores at the lowest level, each replaced by its peaks if a higher level parts it."""
    least_px, (lowest, *others) = rule.least_core_um2 * px_per_um**2, logit(rule.core_levels).tolist()
    seeds = components((core > lowest) & within, least_px)
    for level in others:
        peaks = components((core > level) & within, least_px)
        if peaks.max() < 2:
            continue
        if len(parted := _holders(seeds, peaks)[1]):
            seeds = components(np.where(np.isin(seeds, parted), peaks, seeds) > 0, 0)
    return seeds


def separate(body: Array, core: Array, rule: SeparationRule, px_per_um: float) -> Labels:
    """Number the regions where `body` is positive, giving each core its own. Both maps are logits.

    Parameters
    ----------
    body, core : (height, width) array
    rule : SeparationRule
    px_per_um : float
        The maps' scale.

    Returns
    -------
    (height, width) array
        0 is the background.
    """
    labels = components(body > 0, rule.least_area_um2 * px_per_um**2)
    seeds = _seeds(core, labels > 0, rule, px_per_um)
    if seeds.max() < 2:
        return labels
    region_of_seed, shared = _holders(labels, seeds)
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
    """Number the white cells in the logits of all the maps.

    Parameters
    ----------
    maps : (maps, height, width) array
        In the order of `shipped.MAPS`.
    px_per_um : float
        The maps' scale.

    Returns
    -------
    (height, width) array
        0 is the background.
    """
    return separate(maps[shipped.WHITE], maps[shipped.WHITE_CORE], WHITE_CELLS, px_per_um)


def red_cells(maps: Array, px_per_um: float) -> Labels:
    """Number the red cells in the logits of all the maps.

    Parameters
    ----------
    maps : (maps, height, width) array
        In the order of `shipped.MAPS`.
    px_per_um : float
        The maps' scale.

    Returns
    -------
    (height, width) array
        0 is the background.
    """
    return separate(maps[shipped.RED], maps[shipped.RED_CORE], RED_CELLS, px_per_um)
