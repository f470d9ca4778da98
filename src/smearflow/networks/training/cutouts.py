"""Single real cells, cut out as optical densities, from which scenes with exact masks are composed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.morphology import remove_small_holes

from smearflow.arrays import Array, Labels, Mask
from smearflow.networks.shipped import NUCLEUS, RED
from smearflow.networks.training import density
from smearflow.networks.training.datasets import ANALYSER
from smearflow.networks.training.examples import PX_PER_UM, Example, InstanceMasks, maps_of

_MARGIN_PX = 3


@dataclass(frozen=True)
class Cutout:
    """One object, at PX_PER_UM."""

    layers: Array  # (height, width, 5) in float32: three densities, the cell's mask, the nucleus's mask
    radius_px: float


def _solidity(mask: Mask) -> float:
    contours, _ = cv2.findContours(mask.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    outline = max(contours, key=len)
    return cv2.contourArea(outline) / max(cv2.contourArea(cv2.convexHull(outline)), 1)


def _whole_objects(labels: Labels) -> Iterator[tuple[tuple[slice, ...], Mask]]:
    for number, box in enumerate(ndimage.find_objects(labels), 1):
        if box and all(a.start > 0 and a.stop < side for a, side in zip(box, labels.shape, strict=True)):
            around = tuple(slice(max(a.start - _MARGIN_PX, 0), a.stop + _MARGIN_PX) for a in box)
            yield around, labels[around] == number


def _nucleus(od: Array, cell: Mask, label: str) -> Mask:
    """The darker of a cell's two shades. Empty, which stands for unknown, where it does not have two."""
    darkness = cv2.GaussianBlur(np.exp(-od) @ np.array([-0.4, -1, 0.5], np.float32), (0, 0), 1.0)
    inner = ndimage.binary_erosion(cell, iterations=2)
    dark = cell & (darkness > threshold_otsu(darkness[inner]))
    share, gap = dark[inner].mean(), darkness[dark & inner].mean() - darkness[inner & ~dark].mean()
    if share * (1 - share) * gap**2 < 0.77 * darkness[inner].var() or label in ("basophil", "promyelocyte"):
        return np.zeros_like(cell)
    nucleus: Mask = ndimage.binary_opening(remove_small_holes(dark, max_size=40), iterations=2)
    return nucleus


def by_threshold(example: Example) -> InstanceMasks:
    """The objects that lie alone on clean glass, where a threshold outlines them well. The rest is left out."""
    od = density.from_rgb(example.rgb, example.glass)
    stain = cv2.GaussianBlur(np.abs(od).sum(axis=2), (0, 0), 0.6)
    pointed = example.target[..., RED] > 0
    level = 0.75 * threshold_otsu(np.minimum(stain, 2.0)) if pointed.any() else 0.24
    stained = stain > np.maximum(level, 0.38 * np.minimum(cv2.dilate(stain, np.ones((3, 3))), 2.5))
    objects, _ = ndimage.label(ndimage.binary_opening(ndimage.binary_fill_holes(stained)))
    found = InstanceMasks(
        np.zeros_like(objects), np.zeros(objects.shape, bool), np.zeros_like(objects), np.zeros_like(objects)
    )
    central = objects[objects.shape[0] // 2, objects.shape[1] // 2]
    for box, mask in _whole_objects(objects):
        number, area_um2, solidity = objects[box][mask][0], mask.sum() / PX_PER_UM**2, _solidity(mask)
        mean = od[box][mask].mean(axis=0)
        blue_share = mean[2] / max(mean[1], 1e-3)  # haemoglobin absorbs blue; the purple stain hardly does
        if pointed.any():
            if pointed[box][mask].any() and area_um2 < 62 and solidity > 0.85:
                found.red[box][mask] = number
        elif number == central and example.label == "platelet":
            if solidity > 0.88 and blue_share < 0.42:
                found.platelet[box][mask] = number
        elif number == central:
            if solidity > (0.85 if example.label == "smudge" else 0.96) and area_um2 > 25 and blue_share < 0.6:
                found.white[box][mask] = number
                found.nucleus[box] |= _nucleus(od[box], mask, example.label)
        elif 20 < area_um2 < 65 and solidity > 0.93 and blue_share > 0.45:
            found.red[box][mask] = number
        elif 1.5 < area_um2 < 12 and blue_share < 0.35 and mean[1] > 0.3:
            found.platelet[box][mask] = number
    return found


def state_outlines(example: Example, outlines: InstanceMasks) -> None:
    """Record thresholded objects, and the clean glass, as known."""
    stain = np.abs(density.from_rgb(example.rgb, example.glass)).sum(axis=2)
    glass = ~ndimage.binary_dilation(ndimage.binary_fill_holes(ndimage.binary_opening(stain > 0.15)))
    objects = ndimage.binary_dilation((outlines.white + outlines.red + outlines.platelet) > 0)
    example.state(objects | (glass & (example.kind == ANALYSER)), maps_of(outlines))  # other glass is unevenly lit
    if not outlines.nucleus.any():
        example.known[outlines.white > 0, NUCLEUS] = 0


def cut(example: Example, outlines: InstanceMasks) -> list[tuple[str, Cutout]]:
    """An example's cut-outs, each with its kind: `red`, `platelet`, or the type of the central white cell."""
    od, found = density.from_rgb(example.rgb, example.glass), []
    central = outlines.white[od.shape[0] // 2, od.shape[1] // 2] * (example.label != "platelet")
    white = outlines.white * (outlines.white == central)
    for kind, labels in ((example.label, white), ("red", outlines.red), ("platelet", outlines.platelet)):
        for box, mask in _whole_objects(labels):
            layers = np.dstack([od[box], mask, mask & outlines.nucleus[box]]).astype(np.float32)
            found.append((kind, Cutout(layers, float(np.sqrt(mask.sum() / np.pi)))))
    return found


def by_kind(found: Iterable[tuple[str, Cutout]]) -> dict[str, list[Cutout]]:
    """The cut-outs of each kind."""
    grouped = defaultdict(list)
    for kind, cutout in found:
        grouped[kind].append(cutout)
    return dict(grouped)
