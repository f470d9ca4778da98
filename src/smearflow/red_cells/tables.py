"""An image's red cells and platelets, as tables."""

import cv2
import numpy as np

from smearflow.arrays import Array, Columns
from smearflow.networks import PLATELET, RED, WHITE
from smearflow.red_cells import SHAPES, descriptors, rays, shapes
from smearflow.segmentation.instances import LEAST_PLATELET_UM2, PLATELET_LEVEL, components
from smearflow.segmentation.maps import Maps

_NAMES = np.array(SHAPES)
_SURE_OF_SHAPE = 0.8
_PLATELET_UM2 = 5.0
_OFF_RED = -1.4  # specks on red cells are more often artefacts than platelets
_CLUMP_UM2, _CLUMP_FILL = 25.0, 0.88


def _in_image(points: Array, maps: Maps) -> Columns:
    x, y = (((axis + 0.5) / maps.zoom - 0.5).astype(np.float32) for axis in (points.real, points.imag))
    return {"x": x, "y": y}


def red_cells(maps: Maps) -> Columns:
    """`label` is the likeliest shape.

    `counted_as` is `normal` unless another is sure even at its rate in ordinary blood.
    """
    outlines = rays.outline(maps)
    measures, label, sure, confidence = np.empty((3, 0), np.float32), *np.empty((2, 0), int), np.empty(0, np.float32)
    if len(outlines.centres):
        measured, classifier = descriptors.measure(maps, outlines), shapes.load()
        measures = np.stack([measured.diameter_um, measured.elongation, measured.central_pallor])
        probabilities = classifier.probabilities(measured.descriptors)
        in_blood = probabilities * classifier.to_blood
        label, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        sure = in_blood.argmax(axis=1) * (in_blood.max(axis=1) > _SURE_OF_SHAPE * in_blood.sum(axis=1))
    return _in_image(outlines.centres, maps) | {
        "label": _NAMES[label],
        "diameter": measures[0] * np.float32(maps.image_px_per_um),
        "diameter_um": measures[0],
        "elongation": measures[1],
        "central_pallor": measures[2],
        "confidence": confidence,
        "free": outlines.free,
        "counted_as": _NAMES[sure],
        "radii_um": outlines.radii_um.astype(np.float16),
    }


def _parts_of(mask: Array, px_per_um: float) -> list[complex]:
    """The middles of the platelets in a clump: the deepest points that lie a platelet's width apart."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 5)[1:-1, 1:-1].copy()
    radius, middles = np.sqrt(_PLATELET_UM2 / np.pi) * px_per_um, []
    while depth.max() > 0.5 * radius:
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        middles.append(complex(x, y))
        cv2.circle(depth, (int(x), int(y)), round(1.8 * radius), 0, -1)
    return middles


def platelets(maps: Maps) -> Columns:
    found = (maps.logits[PLATELET] > PLATELET_LEVEL) & (maps.logits[WHITE] <= 0) & (maps.logits[RED] <= _OFF_RED)
    kept = components(found, LEAST_PLATELET_UM2 * maps.px_per_um**2) > 0
    _, labels, stats, middles = cv2.connectedComponentsWithStats(kept.view(np.uint8), connectivity=4)
    rows: list[tuple[complex, float, bool]] = []
    for number, (left, top, width, height, area) in enumerate(stats[1:].tolist(), 1):
        area_um2, parts = area / maps.px_per_um**2, [complex(*middles[number])]
        if area_um2 > _CLUMP_UM2 / 2:
            mask = labels[top : top + height, left : left + width] == number
            outline = max(cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
            if cv2.contourArea(outline) < _CLUMP_FILL * cv2.contourArea(cv2.convexHull(outline)):
                parts = [part + complex(left, top) for part in _parts_of(mask, maps.px_per_um)] or parts
        clump = area_um2 > _CLUMP_UM2 and len(parts) > 3
        rows += [(part, 2 * np.sqrt(area_um2 / len(parts) / np.pi), clump) for part in parts]
    table = np.array(rows, complex).reshape(-1, 3)
    return _in_image(table[:, 0], maps) | {
        "diameter_um": table[:, 1].real.astype(np.float32),
        "in_clump": table[:, 2] != 0,
    }
