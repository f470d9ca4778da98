"""Measure every cell of a pair of masks, whoever made them."""

import cv2
import numpy as np
from scipy import ndimage

from smearflow.arrays import Array, Labels, Rgb
from smearflow.errors import InputError
from smearflow.features.cell import Cell
from smearflow.features.sets import FeatureSet

_MOST_PLAIN_NUMBER = 100_000
_LEAST_CELL_UM2, _MOST_CELL_UM = 10, 200


def as_labels(mask: Array, name: str, shape: tuple[int, ...]) -> Labels:
    if mask.shape != shape:
        raise InputError(f"The {name} has the shape {mask.shape} and the image {shape}. They must be of one size.")
    whole = mask.dtype.kind in "bui" or (mask.dtype.kind == "f" and np.isfinite(mask).all() and not (mask % 1).any())
    if not whole or (mask.dtype.kind in "if" and mask.min(initial=0) < 0):
        raise InputError(f"The {name} must hold 0 for background and a positive whole number for each cell.")
    return mask.astype(np.int64) if mask.dtype.kind == "f" else mask


def numbered(cells: Labels, px_per_um: float) -> Labels:
    """A binary mask, of 0 and 1 or 0 and 255, gets a number for each of its cells."""
    top = cells.max(initial=0)
    if top not in (1, 255) or np.count_nonzero(cells) != np.count_nonzero(cells == top):
        return cells
    binary = cells.astype(np.uint8)
    outlines, _ = cv2.findContours(binary, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    several = sum(cv2.contourArea(outline) > _LEAST_CELL_UM2 * px_per_um**2 for outline in outlines) > 1
    return cv2.connectedComponents(binary)[1] if several else binary


def _boxes(cells: Labels) -> dict[int, tuple[slice, ...]]:
    if cells.max(initial=0) <= _MOST_PLAIN_NUMBER:
        return {number: box for number, box in enumerate(ndimage.find_objects(cells), 1) if box}
    numbers = np.union1d(cells, np.zeros(1, cells.dtype))
    return dict(zip(numbers[1:].tolist(), ndimage.find_objects(np.searchsorted(numbers, cells)), strict=True))


def check_nuclei(cells: Labels, nuclei: Labels) -> None:
    """A nucleus belongs to the cell that it lies in, whatever its number. What juts out of the cell is not measured."""
    stray = (nuclei != 0) & (cells == 0)
    if stray.any():
        pieces, count = ndimage.label(nuclei, np.ones((3, 3)))
        homeless = np.setdiff1d(np.arange(1, count + 1), pieces[cells != 0])
        if len(homeless):
            y, x = np.argwhere(pieces == homeless[0])[0]
            raise InputError(f"The nucleus at x={x}, y={y} lies outside every cell. Are the two masks of one image?")


def measure_cells(
    rgb: Rgb, cells: Labels, nuclei: Labels, features: FeatureSet, px_per_um: float
) -> tuple[Array, Array]:
    """The cells' numbers in rising order, and their (cells, columns) values. NaN stands for null."""
    boxes = _boxes(cells)
    values = np.empty((len(boxes), len(features.columns)))
    for row, (number, box) in zip(values, boxes.items(), strict=True):
        if max(cells[box].shape) > _MOST_CELL_UM * px_per_um:
            raise InputError(f"Cell {number} spans over {_MOST_CELL_UM} µm. Give each cell a number of its own.")
        row[:] = features.measure(Cell.cut(rgb[box], cells[box] == number, nuclei[box] != 0, px_per_um))
    return np.array(list(boxes), np.int64), values
