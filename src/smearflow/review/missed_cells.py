"""Segment, measure and classify a white cell that the analysis missed, from one point in it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.measure import label
from skimage.morphology import disk

from smearflow.analysis import classifying, segmenting
from smearflow.arrays import Array, Mask, Rgb
from smearflow.errors import InputError
from smearflow.features import masks
from smearflow.features.sets import feature_set
from smearflow.images.read import Picture
from smearflow.images.resample import rescale, resize
from smearflow.review.open_sample import OpenSample
from smearflow.review.pictures import Pictures
from smearflow.storage import editing, models, polygons
from smearflow.tasks import records
from smearflow.tasks.placement import Placement

_WINDOW_UM = 56.0
_CUT_PX_PER_UM = 5.0
# From the point: what is surely cell, probably cell, and probably not. Beyond that it is surely not.
_SURE_UM, _LIKELY_UM, _REACH_UM = 1.5, 5.0, 13.0
_NECK_UM = 1.2  # the radius of the opening that parts a cell from red cells that touch it


def cut_out(rgb: Rgb, x: int, y: int, px_per_um: float) -> Mask:
    """The object at a point, told from its surroundings by colour alone, with GrabCut.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    x, y : int
        A pixel in the object.
    px_per_um : float
        The image's scale.
    """
    zoom = _CUT_PX_PER_UM / px_per_um
    small = np.ascontiguousarray(rescale(rgb, zoom))
    rows, columns = np.indices(small.shape[:2])
    distance_um = np.hypot(columns - x * zoom, rows - y * zoom) / _CUT_PX_PER_UM
    kinds = np.array([cv2.GC_FGD, cv2.GC_PR_FGD, cv2.GC_PR_BGD, cv2.GC_BGD], np.uint8)
    guess = kinds[np.digitize(distance_um, [_SURE_UM, _LIKELY_UM, _REACH_UM])]
    if (distance_um > _LIKELY_UM).any():
        cv2.setRNGSeed(0)
        cv2.grabCut(small, guess, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), 3, cv2.GC_INIT_WITH_MASK)
    found = ndimage.binary_fill_holes(np.isin(guess, (cv2.GC_FGD, cv2.GC_PR_FGD)))
    found = ndimage.binary_opening(found, disk(_NECK_UM * _CUT_PX_PER_UM)) | (distance_um < _SURE_UM)
    large: Mask = resize(ndimage.gaussian_filter(found.astype(np.float32), 1), rgb.shape[1], rgb.shape[0]) > 0.4
    return large


def _filled(outlines: Iterable[Array], shape: tuple[int, ...], left: int, top: int) -> Mask:
    drawn = np.zeros(shape, np.uint8)
    for outline in outlines:
        cv2.fillPoly(drawn, [(polygons.corners(outline) - (left, top)).round().astype(np.int32)], 1)
    return cv2.dilate(drawn, np.ones((3, 3), np.uint8)) > 0


def _segment(rgb: Rgb, x: int, y: int, pixel_size_um: float, taken: Mask) -> segmenting.Segmented:
    """With the one cell at the point: the network's, if it sees one in this smaller view, and else GrabCut's."""
    found = segmenting.segment(Picture(rgb), "network", pixel_size_um)
    number = found.cell_mask[y, x]
    cell = found.cell_mask == number if number else cut_out(rgb, x, y, 1 / pixel_size_um)
    cell[y, x] = True
    pieces = label(cell & ~taken, connectivity=1)
    cell = pieces == pieces[y, x]
    green = rgb[..., 1]  # the channel in which the stain makes a nucleus darkest
    nucleus = found.nucleus_mask > 0 if number else ndimage.binary_opening(green <= threshold_otsu(green[cell]))
    return replace(found, cell_mask=cell.astype(np.uint16), nucleus_mask=(nucleus & cell).astype(np.uint16))


def _first(columns: dict[str, Any]) -> dict[str, Any]:
    return {name: np.asarray(values[0]).tolist() for name, values in columns.items()}


def added_row(sample: OpenSample, pictures: Pictures, image_id: str, x: float, y: float) -> editing.Row:
    """The row of an action that adds the cell at a point of an image, given in the file's pixels."""
    image = sample.image(image_id)
    rgb, window = pictures.around(image, x, y, _WINDOW_UM)
    others = [shape["outline"] for shape in sample.shapes.values() if shape["image_id"] == image_id]
    taken = _filled(others, rgb.shape[:2], window.left, window.top)
    column, row = min(round(x), window.right - 1) - window.left, min(round(y), window.bottom - 1) - window.top
    if taken[row, column]:
        raise InputError("That point lies in a cell that is already outlined.")
    found = _segment(rgb, column, row, image["pixel_size_um"], taken)

    drawn = records.outlines(found, found.cells, rgb, Placement(origin=(window.left, window.top)))
    starts = {"x": window.left, "y": window.top, "crop_x": window.left, "crop_y": window.top}
    outlines = {name: float(found.cells[name][0]) + start for name, start in starts.items()}
    outlines["x"], outlines["y"] = polygons.inner_point(drawn["outline"][0], outlines["x"], outlines["y"])
    if any(polygons.holds(other, outlines["x"], outlines["y"]) for other in others):
        outlines["x"], outlines["y"] = float(column + window.left), float(row + window.top)
    rings = {
        "outline": drawn["outline"][0].tolist(),
        "nucleus_outlines": [ring.tolist() for ring in drawn["nucleus_outlines"][0]],
    }
    features = feature_set(image["features"])
    _, values = masks.measure_cells(rgb, found.cell_mask, found.nucleus_mask, features, found.px_per_um)
    answer = classifying.classify_crops(classifying.crops(rgb, found.cells, found.px_per_um))
    tables = {
        "outlines": outlines | rings | {"whole": True, "central": False, "landmarks_um": []},
        "features": dict(zip(features.index, values[0].tolist(), strict=True)),
        "types": _first(answer.columns()),
        "embeddings": _first({"embedding": answer.embeddings, "builtin_probabilities": answer.probabilities})
        | {"classifier": models.version(None)},
    }
    return editing.add(outlines | rings | {"content_hash": image["content_hash"], "crop": drawn["crop"][0]}, tables)
