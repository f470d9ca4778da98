"""Which of an image's cells a label speaks of, and how well their outlines agree with a true mask."""

import numpy as np
import pandas as pd
import shapely
from scipy import ndimage

from smearflow.arrays import Array, Labels
from smearflow.evaluation import metrics
from smearflow.segmentation.instances import most_under

BOX = ["x0", "y0", "x1", "y1"]
_LEAST_MARKED_PX = 200
_LEAST_BOX_OVERLAP = 0.15  # intersection over union; a loose box round a small cell has little


def _shape(outline: Array) -> shapely.Geometry:
    corners = np.reshape(outline, (-1, 2))
    return shapely.MultiPoint(corners) if len(corners) < 3 else shapely.Polygon(corners)


def _in_box(cells: pd.DataFrame, box: shapely.Geometry) -> pd.DataFrame:
    bounds = shapely.envelope([_shape(outline) for outline in cells.outline])
    shared = shapely.area(shapely.intersection(bounds, box))
    overlap = shared / np.maximum(shapely.area(bounds) + box.area - shared, 1)
    return cells.iloc[[overlap.argmax()]] if overlap.max() >= _LEAST_BOX_OVERLAP else cells[:0]


def labelled_cell(cells: pd.DataFrame, label: pd.Series) -> int:
    """The cell that best fills the label's box, or holds its point; else the central cell, or the only whole one.

    Parameters
    ----------
    cells : DataFrame
        An image's cells, with `cell`, `outline` (x, y, x, y, ... in pixels), `central` and `whole`.
    label : Series
        With `x` and `y`, and `x0`, `y0`, `x1` and `y1`, in pixels, which are NaN where they are not given.

    Returns
    -------
    int
        The cell's number, or 0 for none.

    Examples
    --------
    >>> cells = pd.DataFrame({"cell": [1, 2], "outline": [[0, 0, 9, 0, 0, 9], [20, 0, 29, 0, 20, 9]]})
    >>> labelled_cell(cells, pd.Series({"x": 22, "y": 2}))
    2
    """
    box, point = label.reindex(BOX).to_numpy(float), label[["x", "y"]].to_numpy(float)
    if cells.empty:
        return 0
    if np.isfinite(box).all():
        chosen = _in_box(cells, shapely.box(*box))
    elif np.isfinite(point).all():
        chosen = cells.loc[[shapely.intersects_xy(_shape(outline), *point) for outline in cells.outline]]
    elif cells.central.any():
        chosen = cells[cells.central]
    else:
        chosen = cells[cells.whole] if cells.whole.sum() == 1 else cells[:0]
    return int(chosen.cell.iloc[0]) if len(chosen) else 0


def against_mask(
    cells: Labels, nuclei: Labels, true_cells: Labels, true_nuclei: Labels
) -> tuple[int, dict[str, float]]:
    """The cell under a true mask, and the Dice, precision and recall of the outlines that it marks.

    Parameters
    ----------
    cells, nuclei : 2-D arrays of int
        What was found, numbered.
    true_cells, true_nuclei : 2-D arrays
        Not zero where marked. The nuclei are scored only if any is.

    Returns
    -------
    number : int
        The cell that covers most of the true mask, or 0.
    scores : dict
        `cell_dice`, `cell_precision` and `cell_recall`, from 0 to 1, and `nucleus_*` likewise.

    Examples
    --------
    >>> truth, found = np.zeros((2, 40, 40), np.int32)
    >>> truth[:20, :20], found[:20, :10] = 1, 7
    >>> number, scores = against_mask(found, found, truth, 0 * truth)
    >>> number, scores["cell_precision"], scores["cell_recall"], round(scores["cell_dice"], 2)
    (7, 1.0, 0.5, 0.67)
    """
    regions, count = ndimage.label(true_cells)
    large = [number for number in range(1, count + 1) if np.count_nonzero(regions == number) > _LEAST_MARKED_PX]
    marked = [most_under(cells, regions == number) for number in large]
    scores: dict[str, float] = {}
    for part, found, truth in (("cell", cells, true_cells), ("nucleus", nuclei, true_nuclei)):
        if truth.any():
            figures = metrics.of_outline(np.isin(found, marked) & (found > 0), truth > 0)
            scores |= {f"{part}_{name}": value for name, value in figures.items()}
    return most_under(cells, true_cells > 0), scores
