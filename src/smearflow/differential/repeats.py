"""Find cells that were photographed twice, by the red cells and platelets around them.

Two blasts can look alike; their neighbours do not. The two pictures may share only a strip, and the camera may have
turned or zoomed between them. Points are complex numbers in µm, with the white cell at 0.
"""

from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from smearflow.arrays import Array

_LANDMARKS = 32
_LEAST_LANDMARKS = 5
_KEYED = 16  # of the nearest landmarks each give three triangles
_KEY_UM, _KEY_TOLERANCE_UM = 15.0, 1.1
_CANDIDATES = 4  # per triangle
_ROUGH_UM = 0.8
_SPREAD_UM, _WIDE_SPREAD_UM, _CELL_SPREAD_UM = 0.15, 0.5, 0.8  # of one point between two pictures
_SHARES = 0.45, 0.3, 0.25  # of landmarks that are found again closely, loosely and not at all
_MOST_CROWDED = 1 / 45  # red cells per µm²
_STEADY = 0.03  # radians by which a picture turns when only the stage has moved
_LEAST_EVIDENCE = 6.0
_PAIRS_AT_ONCE = 500
_SEAM_UM = 3.0


def landmarks(cell: complex, points: Array, px_per_um: float) -> Array:
    """The offsets from a white cell to the nearest of its picture's points, nearest first, as x, y, x, y, ...

    Parameters
    ----------
    cell : complex
        The white cell's centre as x + iy, in pixels.
    points : (n,) complex array
        The red cells' and platelets' centres, in pixels.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    (2 × min(n, 32),) float32 array
        In µm.

    Examples
    --------
    >>> landmarks(100 + 100j, np.array([100 + 300j, 200 + 100j]), px_per_um=10).tolist()
    [10.0, 0.0, 0.0, 20.0]
    """
    offsets = ((points - cell) / px_per_um).astype(np.complex64)
    return offsets[np.argsort(np.abs(offsets))[:_LANDMARKS]].view(np.float32)


def _triangles(around: Array) -> tuple[Array, Array]:
    """Triangles of neighbouring landmarks: the cell of each, and its corners from left to right as that sees them."""
    apart = np.abs(around[:, :_KEYED, None] - around[:, None])
    closest = np.argsort(apart, axis=2)[..., :4]
    corners = np.sort(closest[..., [(0, *pair) for pair in combinations((1, 2, 3), 2)]], axis=3)
    shape = (len(around), *[_LANDMARKS] * 3)
    codes = np.ravel_multi_index((np.arange(len(around))[:, None, None], *np.moveaxis(corners, 3, 0)), shape)
    cell, *numbers = np.unravel_index(np.unique(codes[np.isfinite(around[:, :_KEYED])]), shape)
    points = around[cell, numbers].T
    sideways = (points * points.sum(axis=1, keepdims=True).conj()).imag
    return cell, np.take_along_axis(points, sideways.argsort(axis=1), axis=1)


def _candidates(cell: Array, corners: Array, image: Array) -> tuple[Array, Array]:
    """For pairs of cells in two images, two triangles that lie alike about them. Not every pair need then be tried."""
    size = np.sqrt((np.abs(corners) ** 2).mean(axis=1, keepdims=True))
    upright = corners * np.exp(-1j * np.angle(corners.sum(axis=1, keepdims=True))) * _KEY_UM / size
    keys = np.hstack([upright.real, upright.imag, 2 * np.log(size)])
    distances, nearest = KDTree(keys, balanced_tree=False).query(
        keys, _CANDIDATES, distance_upper_bound=_KEY_TOLERANCE_UM
    )
    own, rank = np.nonzero(np.isfinite(distances))
    first, second = np.sort([own, nearest[own, rank]], axis=0)[:, np.argsort(distances[own, rank])]
    _, best = np.unique(cell[first] * len(image) + cell[second], return_index=True)
    best = best[image[cell[first[best]]] != image[cell[second[best]]]]
    return first[best], second[best]


def _fit(a: Array, b: Array, weights: Array) -> tuple[Array, Array]:
    """Per row, the factor and shift that take `a` nearest to `b`."""
    middle_a, middle_b = (np.average(points, 1, weights, keepdims=True) for points in (a, b))
    factor = (weights * (b - middle_b) * (a - middle_a).conj()).sum(axis=1, keepdims=True)
    factor /= (weights * np.abs(a - middle_a) ** 2).sum(axis=1, keepdims=True)
    return factor, middle_b - factor * middle_a


def _normal(miss: Array, spread: float) -> Array:
    return np.asarray(np.exp(-0.5 * (miss / spread) ** 2) / (2 * np.pi * spread**2))


def _surrounded(offsets: Array) -> Array:
    """Whether a point has others on every side, and so lies where their picture would have shown it."""
    angles = np.sort(np.angle(offsets), axis=-1)
    return np.asarray(np.diff(angles, append=angles[..., :1] + 2 * np.pi).max(axis=-1) < np.pi)


def _evidence(a: Array, b: Array, factor: Array, shift: Array) -> Array:
    """Per pair of cells, the log of how much likelier their landmarks are if they are one cell than by chance."""
    real, a, b = np.isfinite(a), np.nan_to_num(a), np.nan_to_num(b)
    for tolerance in (1.5, 0.6):
        moved = factor * a + shift
        partner = np.take_along_axis(b, np.abs(moved[..., None] - b[:, None]).argmin(axis=2), axis=1)
        factor, shift = _fit(a, partner, real / (1 + (np.abs(partner - moved) / tolerance) ** 4))
    offsets = b[:, None] - (factor * a + shift)[..., None]
    miss, _, third = np.moveaxis(np.sort(np.abs(offsets), axis=2)[..., :3], 2, 0)
    by_chance = np.maximum(2 / (np.pi * np.maximum(third, 1) ** 2), _MOST_CROWDED)  # anything fits a platelet clump
    close, loose, lost = _SHARES
    odds = (close * _normal(miss, _SPREAD_UM) + loose * _normal(miss, _WIDE_SPREAD_UM)) / by_chance
    each = np.sort(real * np.log(odds + np.where(_surrounded(offsets), lost, 1)), axis=1)
    turn = np.log(0.5 + 0.5 * np.pi / _STEADY * (np.abs(np.angle(factor)) < _STEADY))
    centred = -0.5 * (np.abs(shift) / _CELL_SPREAD_UM) ** 2
    return np.asarray(each[:, :-2].sum(axis=1) + (turn + centred)[:, 0])  # any two landmarks can be made to fit


def _are_one(a: Array, b: Array, corners_a: Array, corners_b: Array, least_evidence: float) -> Array:
    """Lay each pair's triangles on each other. Few pairs then share a fourth landmark, and only those are weighed."""
    weights = np.tile(np.array([1, 1, 1, 0.5], np.float32), (len(a), 1))  # the last is the white cell's
    factor, shift = _fit(np.pad(corners_a, ((0, 0), (0, 1))), np.pad(corners_b, ((0, 0), (0, 1))), weights)
    near = np.abs((factor * a[:, :_KEYED] + shift)[..., None] - b[:, None]) < _ROUGH_UM
    same: Array = near.any(axis=2).sum(axis=1) >= 4
    if same.any():
        same[same] = _evidence(a[same], b[same], factor[same], shift[same]) > least_evidence
    return same


def photographed_before(surroundings: list[Array], image: Array) -> Array:
    """For one sample's cells, in order: whether an earlier one, from another image, is the same cell.

    Parameters
    ----------
    surroundings : list of float32 arrays
        Each cell's `landmarks`, in µm. A cell with fewer than five is never a repeat.
    image : (cells,) int array
        A number for each cell's image.

    Returns
    -------
    (cells,) bool array

    Examples
    --------
    >>> points = np.random.default_rng(0).uniform(-25, 25, (2, 60)).view(complex)
    >>> here, elsewhere = (landmarks(0, own, px_per_um=1) for own in points)
    >>> photographed_before([here, elsewhere, here], np.arange(3)).tolist()
    [False, False, True]
    """
    repeat = np.zeros(len(surroundings), bool)
    usable = np.flatnonzero([len(flat) >= 2 * _LEAST_LANDMARKS for flat in surroundings])
    if len(set(image[usable])) < 2:
        return repeat
    around = np.full((len(usable), _LANDMARKS), np.nan, np.complex64)
    for row, index in zip(around.view(np.float32), usable, strict=True):
        row[: len(surroundings[index])] = surroundings[index]
    cell, corners = _triangles(around)
    pairs = _candidates(cell, corners, image[usable])
    least_evidence = _LEAST_EVIDENCE + np.log(len(usable))  # the more cells, the likelier a chance resemblance
    for start in range(0, len(pairs[0]), _PAIRS_AT_ONCE):
        first, second = (side[start : start + _PAIRS_AT_ONCE] for side in pairs)
        same = _are_one(around[cell[first]], around[cell[second]], corners[first], corners[second], least_evidence)
        repeat[usable[cell[second[same]]]] = True
    return repeat


def across_seams(points_um: Array, region: Array) -> Array:
    """For one slide's cells, in the order of their regions: whether an earlier region has the same cell.

    Parameters
    ----------
    points_um : (cells, 2) float array
        x and y on the slide. Two within 3 µm, of different regions, are one cell.
    region : (cells,) int array
        The region that found each.

    Returns
    -------
    (cells,) bool array

    Examples
    --------
    >>> across_seams(np.array([[199.5, 50], [200.5, 50], [250, 50]]), np.array([1, 2, 2])).tolist()
    [False, True, False]
    """
    repeat = np.zeros(len(points_um), bool)
    pairs = KDTree(points_um).query_pairs(_SEAM_UM, output_type="ndarray")
    repeat[pairs[region[pairs[:, 0]] != region[pairs[:, 1]], 1]] = True
    return repeat
