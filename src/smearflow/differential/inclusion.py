"""Which of a sample's cells enter its differential, and why the others do not."""

from functools import lru_cache

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.cell_types import NOT_WHITE
from smearflow.differential import counting, repeats
from smearflow.images import regions

EDGE, OFF_CENTRE, REPEAT, PAST_LIMIT = "edge", "off_centre", "repeat", "past_limit"
SEAM = "seam"  # not a cell of its own: the next region of the slide has found it too


def _on_seams(cells: pd.DataFrame) -> Array:
    found = np.zeros(len(cells), bool)
    tiled = np.flatnonzero(cells.kind != regions.IMAGE)
    points_um = cells[["x", "y"]].to_numpy()[tiled] * cells.pixel_size_um.to_numpy()[tiled, None]
    for members in pd.Series(tiled).groupby(cells.image_id.to_numpy()[tiled]).indices.values():
        found[tiled[members]] = repeats.across_seams(points_um[members], cells.region.to_numpy(int)[tiled[members]])
    return found


@lru_cache(32)  # a sample is counted again after each correction
def _photographed_before(landmarks: tuple[bytes, ...], image: tuple[int, ...]) -> Array:
    return repeats.photographed_before([np.frombuffer(flat, np.float32) for flat in landmarks], np.array(image))


def _repeats(cells: pd.DataFrame, counted: Array) -> Array:
    found = np.zeros(len(cells), bool)
    pictured = np.flatnonzero(counted & (cells.kind != regions.SLIDE))
    landmarks, image = cells.landmarks_um.to_numpy()[pictured], cells.image_id.to_numpy()[pictured]
    for members in pd.Series(pictured).groupby(cells.sample_id.to_numpy()[pictured]).indices.values():
        found[pictured[members]] = _photographed_before(
            tuple(flat.tobytes() for flat in landmarks[members]), tuple(pd.factorize(image[members])[0])
        )
    return found


def why_not_counted(cells: pd.DataFrame) -> Array:
    """For each cell, an empty text if it is counted, or else `EDGE`, `OFF_CENTRE`, `SEAM`, `REPEAT` or `PAST_LIMIT`.

    Parameters
    ----------
    cells : DataFrame
        In the order in which they were found. Of each cell: `x` and `y` in pixels, `whole`, `central`, `label` and
        `landmarks_um`. Of its image: `sample_id`, `image_id`, `region`, `kind`, `layout`, `pixel_size_um`, and the
        options `count` and `max_cells`.

    Returns
    -------
    (cells,) object array of str
    """
    rule = cells["count"].where(cells.kind == regions.IMAGE, "all").to_numpy()
    whole = cells.whole.to_numpy()
    why = np.where(whole, OFF_CENTRE, EDGE).astype(object)
    why[counting.counted(rule, cells.layout.to_numpy(), cells.central.to_numpy(), whole)] = ""
    why[_on_seams(cells)] = SEAM
    why[_repeats(cells, why == "")] = REPEAT
    white = (why == "") & ~cells.label.isin(NOT_WHITE)
    before = white.groupby(cells.image_id).cumsum() - white
    enough = ((cells.kind == regions.SLIDE) & (before >= cells.max_cells)).fillna(False).to_numpy(bool)
    why[enough & (why == "")] = PAST_LIMIT
    return why
