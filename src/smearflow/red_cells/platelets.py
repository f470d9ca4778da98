"""Platelets: the peaks of their map, which also part those that touch."""

import cv2
import numpy as np

from smearflow.arrays import Array
from smearflow.networks.shipped import PLATELET, RED, WHITE
from smearflow.red_cells.rays import DIRECTIONS, sample
from smearflow.segmentation.instances import PLATELET_LEVEL, is_compact
from smearflow.segmentation.maps import Maps

_SMOOTHING_UM, _APART_UM = 0.3, 1.0
_LEAST_PEAK = 1.0
_OFF_RED, _OFF_RED_RADIUS_UM = -2.0, 0.6  # specks on red cells are more often artefacts than platelets
_LARGE_UM2, _CLUMP_UM2 = 12.0, 25.0


def _peaks(maps: Maps) -> Array:
    smooth = cv2.GaussianBlur(maps.logits[PLATELET], (0, 0), _SMOOTHING_UM * maps.px_per_um)
    side = 2 * round(_APART_UM * maps.px_per_um) + 1
    at = np.flatnonzero((smooth > _LEAST_PEAK) & (smooth == cv2.dilate(smooth, np.ones((side, side)))))
    points = at % smooth.shape[1] + 1j * (at // smooth.shape[1])
    if not len(points):
        return np.asarray(points)
    red = sample(maps.logits[RED], points[:, None] + DIRECTIONS[::4] * _OFF_RED_RADIUS_UM * maps.px_per_um, -5)
    return np.asarray(points[red.mean(axis=1) < _OFF_RED])


def find(maps: Maps) -> tuple[Array, Array, Array]:
    """Find the platelets of an image.

    Parameters
    ----------
    maps : Maps
        The segmentation network's output for one image.

    Returns
    -------
    middles : (n,) complex array
        x + iy, in pixels of the maps.
    diameter_um : (n,) float array
        Of the disc of equal area. Platelets that touch share their area equally.
    in_clump : (n,) bool array
    """
    points = _peaks(maps)
    body = (maps.logits[PLATELET] > PLATELET_LEVEL) & (maps.logits[WHITE] <= 0)
    _, labels, stats, middles = cv2.connectedComponentsWithStats(body.view(np.uint8), connectivity=4)
    piece = labels[points.imag.astype(int), points.real.astype(int)]
    area_um2, ragged = stats[:, cv2.CC_STAT_AREA] / maps.px_per_um**2, np.zeros(len(stats), bool)
    kept = piece > 0
    for number in np.unique(piece[kept & (area_um2[piece] > _LARGE_UM2)]):
        left, top, width, height, _ = stats[number]
        mask = (labels[top : top + height, left : left + width] == number).view(np.uint8)
        ragged[number] = not is_compact(
            max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
        )
        if not ragged[number]:  # one giant platelet, however many peaks it has
            kept[np.flatnonzero(piece == number)[1:]] = False
    points, piece = points[kept], piece[kept]
    sharing = np.bincount(piece, minlength=len(stats))[piece]
    points = np.where(sharing == 1, middles[piece] @ np.array([1, 1j]), points)
    return points, 2 * np.sqrt(area_um2[piece] / sharing / np.pi), ragged[piece] & (area_um2[piece] > _CLUMP_UM2)
