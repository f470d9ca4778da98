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


def numbered(cells: Labels, px_per_um: float) -> Labels:
    """Give each cell of a binary mask a number of its own. A mask that numbers its cells stays as it is.

    Parameters
    ----------
    cells : (height, width) array
        0 for background. It is binary if it has one other value, whichever that is.
    px_per_um : float
        The mask's scale, in px/µm. A binary mask is split only if several of its pieces exceed 10 µm².

    Returns
    -------
    (height, width) integer array

    Examples
    --------
    >>> mask = np.zeros((10, 24), np.uint8)
    >>> mask[1:9, 1:9] = mask[1:9, 14:22] = 200
    >>> np.unique(numbered(mask, 1)).tolist()
    [0, 1, 2]
    """
    binary = cells == cells.max(initial=1)
    if np.count_nonzero(cells) != np.count_nonzero(binary):
        return cells
    outlines, _ = cv2.findContours(binary.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if sum(cv2.contourArea(outline) > _LEAST_CELL_UM2 * px_per_um**2 for outline in outlines) > 1:
        return np.asarray(cv2.connectedComponents(binary.view(np.uint8))[1])
    return np.asarray(cells, np.uint8) if cells.dtype == bool else cells


def _boxes(cells: Labels) -> dict[int, tuple[slice, ...]]:
    if cells.max(initial=0) <= _MOST_PLAIN_NUMBER:
        return {number: box for number, box in enumerate(ndimage.find_objects(cells), 1) if box}
    numbers = np.union1d(cells, np.zeros(1, cells.dtype))
    return dict(zip(numbers[1:].tolist(), ndimage.find_objects(np.searchsorted(numbers, cells)), strict=True))


def check_nuclei(cells: Labels, nuclei: Labels) -> None:
    """Refuse a nucleus that lies outside every cell.

    A nucleus belongs to the cell that it lies in, whatever its number. What juts out of the cell is not measured.

    Parameters
    ----------
    cells, nuclei : (height, width) integer arrays
        0 for background.

    Raises
    ------
    InputError
        With the place of the first such nucleus.

    Examples
    --------
    >>> check_nuclei(np.array([[1, 0, 0]]), np.array([[0, 0, 1]]))
    Traceback (most recent call last):
    smearflow.errors.InputError: The nucleus at x=2, y=0 lies outside every cell...
    """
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
    """Measure each numbered cell.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    cells, nuclei : (height, width) integer arrays
        0 for background. Each cell has a number of its own; any number marks a nucleus.
    features : FeatureSet
        From `sets.feature_set`.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    numbers : (cells,) array
        In rising order.
    values : (cells, columns) array
        NaN stands for null.

    Examples
    --------
    >>> from smearflow.features.sets import feature_set
    >>> square = np.pad(np.full((20, 20), 7), 5)
    >>> numbers, values = measure_cells(np.zeros((30, 30, 3), np.uint8), square, square, feature_set("shape"), 10)
    >>> numbers.tolist(), float(values[0, 0])  # the nucleus is 2 × 2 µm
    ([7], 4.0)
    """
    boxes = _boxes(cells)
    values = np.empty((len(boxes), len(features.columns)))
    for row, (number, box) in zip(values, boxes.items(), strict=True):
        if max(cells[box].shape) > _MOST_CELL_UM * px_per_um:
            raise InputError(f"Cell {number} spans over {_MOST_CELL_UM} µm. Give each cell a number of its own.")
        row[:] = features.measure(Cell.cut(rgb[box], cells[box] == number, nuclei[box] != 0, px_per_um))
    return np.array(list(boxes), np.int64), values
