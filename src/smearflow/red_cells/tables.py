"""An image's red cells and platelets, as tables."""

import numpy as np

from smearflow.arrays import Array, Columns
from smearflow.networks.shipped import RED
from smearflow.red_cells import SHAPES, descriptors, rays, shapes
from smearflow.red_cells.platelets import find as find_platelets
from smearflow.segmentation.maps import Maps

_NAMES = np.array(SHAPES)
_SURE_OF_SHAPE = 0.8
_SURE_OF_CELL = 3.0  # a logit of the red cell map. Shadows on uneven glass stay below it, and have any shape.
_LARGEST_FRAGMENT = 0.9  # of the usual cell's diameter


def _in_image(points: Array, maps: Maps) -> Columns:
    x, y = (((axis + 0.5) / maps.zoom - 0.5).astype(np.float32) for axis in (points.real, points.imag))
    return {"x": x, "y": y}


def _fragments_only(shape: Array, diameter_um: Array) -> Array:
    """A schistocyte is part of a cell. One of full size was only dented in spreading, and counts as normal."""
    usual_um = np.quantile(diameter_um, 0.5, weights=diameter_um**2, method="inverted_cdf")
    is_whole = diameter_um > _LARGEST_FRAGMENT * usual_um
    return np.where((shape == SHAPES.index("schistocyte")) & is_whole, SHAPES.index("normal"), shape)


def red_cells(maps: Maps) -> Columns:
    """Each red cell's place in the image's pixels, its size, shape and outline.

    `label` is the likeliest shape. `counted_as` is `normal` unless another is sure even at its rate in ordinary blood.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    dict of arrays
        `x`, `y` and `diameter` in pixels; `diameter_um`; `elongation`, from 1; `central_pallor` and `confidence`, from
        0 to 1; `label`, `counted_as` and `free`; and `radii_um`, of the shape (cells, 32).

    Examples
    --------
    >>> from smearflow.networks import shipped
    >>> from smearflow.segmentation.maps import predict
    >>> from smearflow.simulator.smear import single_cell
    >>> drawn = single_cell(np.random.default_rng(0), "lymphocyte")
    >>> maps = predict(shipped.load(shipped.SEGMENTATION), drawn.rgb, 10)
    >>> red = red_cells(maps)
    >>> bool(7 < np.median(red["diameter_um"][red["free"]]) < 8)  # they are drawn 7.5 µm across
    True
    """
    outlines = rays.outline(maps)
    measures, label, sure, confidence = np.empty((3, 0), np.float32), *np.empty((2, 0), int), np.empty(0, np.float32)
    free = outlines.free
    if len(outlines.centres):
        measured = descriptors.measure(maps, outlines)
        measures = np.stack([measured.diameter_um, measured.elongation, measured.central_pallor])
        probabilities = shapes.probabilities(measured.descriptors)
        in_blood = probabilities * shapes.to_blood()
        label, confidence = probabilities.argmax(axis=1), probabilities.max(axis=1)
        sure = in_blood.argmax(axis=1) * (in_blood.max(axis=1) > _SURE_OF_SHAPE * in_blood.sum(axis=1))
        sure = _fragments_only(sure, measured.diameter_um)
        radii_px = outlines.radii_um * maps.px_per_um
        free &= rays.on_ring(maps.logits[RED], outlines.centres, radii_px, share=0.65) > _SURE_OF_CELL
    return _in_image(outlines.centres, maps) | {
        "label": _NAMES[label],
        "diameter": measures[0] * np.float32(maps.image_px_per_um),
        "diameter_um": measures[0],
        "elongation": measures[1],
        "central_pallor": measures[2],
        "confidence": confidence,
        "free": free,
        "counted_as": _NAMES[sure],
        "radii_um": outlines.radii_um.astype(np.float16),
    }


def platelets(maps: Maps) -> Columns:
    """Each platelet's `x` and `y` in the image's pixels, its `diameter_um`, and whether it is `in_clump`.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    dict of arrays
        Each has a value for each platelet.

    Examples
    --------
    >>> from smearflow.networks.shipped import MAPS
    >>> logits = np.full((len(MAPS), 60, 60), -9, np.float32)
    >>> logits[MAPS.index("platelet"), np.hypot(*(np.indices((60, 60)) - 30)) < 10] = 9  # a disc 2 µm across
    >>> found = platelets(Maps(np.zeros((60, 60, 3), np.uint8), logits, 10, 10, zoom=1))
    >>> found["x"].tolist(), found["diameter_um"].round().tolist()
    ([30.0], [2.0])
    """
    points, diameter_um, in_clump = find_platelets(maps)
    return _in_image(points, maps) | {"diameter_um": diameter_um.astype(np.float32), "in_clump": in_clump}
