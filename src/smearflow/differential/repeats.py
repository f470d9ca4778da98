"""Find cells that were photographed twice, by the red cells around them.

Two blasts can look alike; their neighbours do not.
"""

import numpy as np
from scipy.spatial import KDTree

from smearflow.arrays import Array

LANDMARKS = 16
_REACH_UM = 30.0
_LEAST_LANDMARKS = 6
_TOLERANCE_UM = 0.7
_LEAST_MATCHED = 0.6
_SEAM_UM = 3.0
_CANDIDATES = 24


def landmarks(cell: complex, red_cells: Array, px_per_um: float) -> Array:
    """The offsets in µm from a white cell to its nearest red cells, nearest first, as x, y, x, y, ..."""
    offsets = ((red_cells - cell) / px_per_um).astype(np.complex64)
    offsets = offsets[np.argsort(np.abs(offsets))[:LANDMARKS]]
    return offsets[np.abs(offsets) < _REACH_UM].view(np.float32)


def _same_surroundings(a: Array, b: Array) -> bool:
    """A stage moves without turning, so the offsets agree but for the two images' estimates of the scale."""
    partner = b[np.abs(a[:, None] - b).argmin(axis=1)]
    close = np.abs(partner - a) < 3 * _TOLERANCE_UM
    if close.sum() < _LEAST_LANDMARKS:
        return False
    residue = partner[close] / np.median(np.abs(partner[close] / a[close])) - a[close]
    shift = np.median(residue.real) + 1j * np.median(residue.imag)
    matched = np.count_nonzero(np.abs(residue - shift) < _TOLERANCE_UM)
    return bool(matched >= max(_LEAST_LANDMARKS, _LEAST_MATCHED * min(len(a), len(b))))


def photographed_before(surroundings: list[Array], image: Array) -> Array:
    """For one sample's cells, in order: whether an earlier one, from another image, is the same cell."""
    repeat = np.zeros(len(surroundings), bool)
    offsets = [np.array(flat, np.float32).view(np.complex64) for flat in surroundings]
    usable = np.flatnonzero([len(around) >= _LEAST_LANDMARKS for around in offsets])
    if len(set(image[usable])) < 2:
        return repeat
    # A blurred picture of the nearest neighbours proposes candidates, so that not every pair need be compared.
    grid = (np.arange(-12, 13, 4)[:, None] + 1j * np.arange(-12, 13, 4)).ravel()
    pictures = np.array([np.exp(-(np.abs(grid[:, None] - offsets[i]) ** 2) / 12).sum(axis=1) for i in usable])
    distances, candidates = KDTree(pictures).query(
        pictures, min(_CANDIDATES, len(usable)), eps=0.5, distance_upper_bound=1.5
    )
    for row, column in np.argwhere(np.isfinite(distances)):
        first, second = sorted((usable[row], usable[candidates[row, column]]))
        if image[first] != image[second] and not repeat[second]:
            repeat[second] = _same_surroundings(offsets[first], offsets[second])
    return repeat


def across_seams(points_um: Array, region: Array) -> Array:
    """For one slide's cells, in the order of their regions: whether an earlier region has the same cell."""
    repeat = np.zeros(len(points_um), bool)
    pairs = KDTree(points_um).query_pairs(_SEAM_UM, output_type="ndarray")
    repeat[pairs[region[pairs[:, 0]] != region[pairs[:, 1]], 1]] = True
    return repeat
