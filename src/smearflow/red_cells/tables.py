"""An image's red cells and platelets, as tables."""

import numpy as np

from smearflow.arrays import Array, Columns
from smearflow.red_cells import SHAPES, descriptors, rays, shapes
from smearflow.red_cells.platelets import find as find_platelets
from smearflow.segmentation.maps import Maps

_NAMES = np.array(SHAPES)
_SURE_OF_SHAPE = 0.8


def _in_image(points: Array, maps: Maps) -> Columns:
    x, y = (((axis + 0.5) / maps.zoom - 0.5).astype(np.float32) for axis in (points.real, points.imag))
    return {"x": x, "y": y}


def red_cells(maps: Maps) -> Columns:
    """Each red cell's place in the image's pixels, its size, shape and outline.

    `label` is the likeliest shape. `counted_as` is `normal` unless another is sure even at its rate in ordinary blood.
    """
    outlines = rays.outline(maps)
    measures, label, sure, confidence = np.empty((3, 0), np.float32), *np.empty((2, 0), int), np.empty(0, np.float32)
    if len(outlines.centres):
        measured = descriptors.measure(maps, outlines)
        measures = np.stack([measured.diameter_um, measured.elongation, measured.central_pallor])
        probabilities = shapes.probabilities(measured.descriptors)
        in_blood = probabilities * shapes.to_blood()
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


def platelets(maps: Maps) -> Columns:
    """Each platelet's `x` and `y` in the image's pixels, its `diameter_um`, and whether it is `in_clump`."""
    points, diameter_um, in_clump = find_platelets(maps)
    return _in_image(points, maps) | {"diameter_um": diameter_um.astype(np.float32), "in_clump": in_clump}
