"""Outline all the red cells of an image at once, by casting rays from each one's core."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from smearflow.arrays import Array
from smearflow.networks.shipped import RED, RED_CORE, WHITE
from smearflow.scale import RED_CELL_UM
from smearflow.segmentation.instances import RED_CELLS
from smearflow.segmentation.maps import Maps

RAYS = 32
DIRECTIONS = np.exp(2j * np.pi * np.arange(RAYS) / RAYS).astype(np.complex64)
_STEP_UM = 0.3
_REACH_UM = np.arange(0, 7.6, _STEP_UM, dtype=np.float32)
_NEIGHBOURS = 5
_NO_PALLOR, _FRAGMENT_UM, _LEAST_STAIN = 0.8, 5.0, (0.6, 0.25)
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1))
_LEAST_STRETCH, _OBLONG_PAIR, _ROUND_PAIR = 0.1, 1.35, 1.8  # the last two in areas of the image's usual cell
_LEAST_WAIST, _DOUBLED = 0.06, 1.15  # a smooth outline of the usual density is one large cell
_MOST_HIDDEN = 0.13  # of a free cell's rays
_REMAP_ROWS = 30_000  # OpenCV takes fewer than 2**15


@dataclass(frozen=True)
class RedCellOutlines:
    """Each red cell as a centre, and its radius in each of the DIRECTIONS."""

    centres: Array  # complex, in map pixels
    radii_um: Array  # (cells, RAYS)
    hidden: Array  # (cells, RAYS): the ray ends at another cell or at the image's edge
    density: Array  # the map's optical density in green

    @property
    def free(self) -> Array:
        """Which cells are neither cut by the image's edge nor overlapped."""
        free: Array = self.hidden.mean(axis=1) <= _MOST_HIDDEN
        return free


def sample(plane: Array, points: Array, beyond: float) -> Array:
    """Interpolate a plane linearly at some points.

    Parameters
    ----------
    plane : (height, width) float32 array
    points : (cells, ...) complex array
        x + iy, in pixels. There must be at least one.
    beyond : float
        The value outside the plane.

    Returns
    -------
    float32 array
        Of the shape of `points`.

    Examples
    --------
    >>> sample(np.float32([[0, 10], [0, 10]]), np.array([[0.5 + 0j, 9 + 9j]]), beyond=-1).tolist()
    [[5.0, -1.0]]
    """
    flat = np.ascontiguousarray(points, np.complex64).reshape(len(points), -1, 1).view(np.float32)
    parts = [
        cv2.remap(plane, flat[start : start + _REMAP_ROWS], None, cv2.INTER_LINEAR, borderValue=beyond)
        for start in range(0, len(flat), _REMAP_ROWS)
    ]
    return np.concatenate(parts).reshape(points.shape)


def _centres(maps: Maps) -> tuple[Array, Array]:
    """Each cell's middle, and the number of the connected cluster that it lies in."""
    body = (maps.logits[RED] > 0) & (maps.logits[WHITE] <= 0)
    _, clusters, sizes, middles = cv2.connectedComponentsWithStats(body.view(np.uint8), connectivity=4)
    core = body & (maps.logits[RED_CORE] > logit(RED_CELLS.core_levels[0]))
    _, _, core_sizes, cores = cv2.connectedComponentsWithStats(core.view(np.uint8), connectivity=4)
    cores = cores[1:][core_sizes[1:, cv2.CC_STAT_AREA] >= RED_CELLS.least_core_um2 * maps.px_per_um**2]
    cluster = clusters[tuple(cores[:, ::-1].round().astype(int).T)]
    cores_in = np.bincount(cluster, minlength=len(sizes))
    large = sizes[:, cv2.CC_STAT_AREA] >= RED_CELLS.least_area_um2 * maps.px_per_um**2
    one_cell = sizes[:, cv2.CC_STAT_AREA] < 60 * maps.px_per_um**2
    alone = np.flatnonzero((large & (cores_in <= 1) & (one_cell | (cores_in == 0)))[1:]) + 1
    shared = ~np.isin(cluster, alone) & large[cluster] & (cluster > 0)
    return np.concatenate([middles[alone], cores[shared]]) @ np.array([1, 1j]), np.concatenate([alone, cluster[shared]])


def _halfway_to_neighbours(centres: Array, cluster: Array) -> Array:
    """(cells, RAYS): how far each ray runs before it is nearer to another cell of its cluster, in pixels."""
    points = np.column_stack([centres.real, centres.imag])
    nearest = KDTree(points).query(points, range(2, _NEIGHBOURS + 2))[1]
    nearest = np.where(nearest < len(centres), nearest, np.arange(len(centres))[:, None])
    offsets = ((centres[nearest] - centres[:, None]) * (cluster[nearest] == cluster[:, None]))[..., None]
    towards = (offsets * DIRECTIONS.conj()).real
    reach: Array = np.where(towards > 1e-3, np.abs(offsets) ** 2 / (2 * np.maximum(towards, 1e-3)), np.inf).min(axis=1)
    return reach


def _cast(maps: Maps, centres: Array) -> Array:
    """(cells, RAYS): how far each ray runs within red cells, in µm."""
    along = centres.astype(np.complex64)[:, None, None] + DIRECTIONS[:, None] * (_REACH_UM * np.float32(maps.px_per_um))
    body = sample(maps.logits[RED], along, -9)
    body[..., 0], body[..., -1] = np.maximum(body[..., 0], 0.1), -9
    first_out = (body <= 0).argmax(axis=2)[..., None]
    inner, outer = (np.take_along_axis(body, first_out - back, axis=2)[..., 0] for back in (1, 0))
    return np.asarray((first_out[..., 0] - 1 + inner / (inner - outer)) * _STEP_UM)


def on_ring(plane: Array, centres: Array, radii_px: Array, share: float) -> Array:
    """For each outline, a plane's mean on a ring at a share of its radius.

    Parameters
    ----------
    plane : (height, width) float32 array
    centres : (cells,) complex array
        In the plane's pixels.
    radii_px : (cells, RAYS) array
    share : float

    Returns
    -------
    (cells,) array

    Examples
    --------
    >>> on_ring(np.ones((9, 9), np.float32), np.array([4 + 4j]), np.full((1, RAYS), 3.0), 0.5).tolist()
    [1.0]
    """
    return np.asarray(sample(plane, centres[:, None] + (DIRECTIONS * radii_px)[:, ::4] * share, 0).mean(axis=1))


def _halves(density: Array, centres: Array, radii_um: Array, px_per_um: float) -> tuple[Array, Array]:
    """Which outlines hold two cells that overlap too far to have a core each, and the middles of those cells."""
    areas = (radii_um**2).mean(axis=1)
    middles = (radii_um**3 * DIRECTIONS).mean(axis=1) * 2 / 3 / areas
    stretch = (radii_um**4 * DIRECTIONS**2).mean(axis=1) / 2 / areas - middles**2
    usual = np.clip(np.quantile(areas, 0.4), *(np.array([0.85, 1.2]) * RED_CELL_UM / 2) ** 2)
    oblong = np.abs(stretch) > _LEAST_STRETCH * areas
    two = areas > usual * np.where(oblong, _OBLONG_PAIR, _ROUND_PAIR)
    inner, outer = (on_ring(density, centres, radii_um * px_per_um, share) for share in (0.2, 0.65))
    two &= inner > _NO_PALLOR * outer  # one large oval cell is pale in its middle, where two cells are darkest
    harmonics = np.abs(np.fft.rfft(np.maximum(radii_um, 1) ** -2.0))  # an ellipse has none above the second
    waisted = np.linalg.norm(harmonics[:, 3:], axis=1) > _LEAST_WAIST * harmonics[:, 0]
    two &= waisted | (inner > _DOUBLED * np.median(outer))
    apart = np.exp(0.5j * np.angle(stretch[two])) * np.maximum(np.sqrt(np.abs(stretch[two])), 2.0)
    return two, np.concatenate([centres[two] + (middles[two] + side * apart) * px_per_um for side in (1, -1)])


def outline(maps: Maps) -> RedCellOutlines:
    """Find and outline the red cells in the segmentation network's maps.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    RedCellOutlines
        Centres in pixels of the maps, and 32 radii in µm for each.
    """
    centres, cluster = _centres(maps)
    green = cv2.extractChannel(maps.rgb, 1)
    density = cv2.LUT(green, _DENSITY - _DENSITY[int(np.quantile(green[::4, ::4], 0.9))])
    if not len(centres):
        return RedCellOutlines(centres, np.empty((0, RAYS)), np.empty((0, RAYS), bool), density)
    radii_um = _cast(maps, centres)
    for splits_left in (2, 1, 0):
        limit_um = _halfway_to_neighbours(centres, cluster) / maps.px_per_um
        two, halves = _halves(density, centres, np.minimum(radii_um, limit_um), maps.px_per_um)
        if not splits_left or not two.any():
            break
        centres, cluster = np.r_[centres[~two], halves], np.r_[cluster[~two], cluster[two], cluster[two]]
        radii_um = np.r_[radii_um[~two], _cast(maps, halves)]
    just_past = centres[:, None] + DIRECTIONS * (radii_um + 0.25) * maps.px_per_um
    hidden = (limit_um < radii_um) | (sample(maps.logits[WHITE], just_past, 99) > 0)
    radii_um = np.minimum(radii_um, limit_um)
    stain = on_ring(density, centres, radii_um * maps.px_per_um, 0.65)
    usual = np.quantile(stain, 0.5, weights=(radii_um**2).mean(axis=1), method="inverted_cdf")
    small = (radii_um**2).mean(axis=1) < (_FRAGMENT_UM / 2) ** 2
    # Marks on the glass are paler than a fragment of a cell, and the middle of a curled scrap can lie outside it.
    real = (stain > usual * np.where(small, *_LEAST_STAIN)) & (radii_um.min(axis=1) > _STEP_UM / 2)
    return RedCellOutlines(centres[real], radii_um[real], hidden[real], density)
