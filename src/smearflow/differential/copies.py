"""Recognise one picture in two files: tagged, saved in another format, compressed again or retouched."""

import base64
from collections.abc import Iterable

import cv2
import numpy as np
from scipy.spatial import KDTree

from smearflow.arrays import Array, Rgb

_SIDE = 12
_MOST_SAMPLED_PX = 480  # along the shorter side: enough for 1,600 pixels behind each mean
_SAME_WITHIN = 2  # grey levels by which compression moves a mean
_LEAST_SPREAD = 2.0  # grey levels; two pictures of bare glass are alike without being one
_LEAST_CORRELATION = 0.985
_LEAST_FILLED = 0.4
_PROBES = [26, 33, 54, 65, 78, 89, 110, 117]  # spread over the picture, to find candidates quickly


def thumbprint(rgb: Rgb) -> str:
    """The picture's luminance, which compression alters least, shrunk to 12 × 12 means.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array

    Returns
    -------
    str
        The 144 bytes in Base64.

    Examples
    --------
    >>> thumbprint(np.zeros((50, 60, 3), np.uint8))[:8]
    'AAAAAAAA'
    """
    step = max(1, min(rgb.shape[:2]) // _MOST_SAMPLED_PX)
    grey = cv2.cvtColor(np.ascontiguousarray(rgb[::step, ::step]), cv2.COLOR_RGB2GRAY)
    means = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    return base64.b64encode(means.tobytes()).decode()


def _means(thumbprints: Iterable[str]) -> Array:
    return np.frombuffer(base64.b64decode("".join(thumbprints)), np.uint8).reshape(-1, _SIDE**2)


def _is_filled(means: Array) -> Array:
    """A cell cut out on black leaves so few means to go by that only their being equal says anything."""
    background = np.median(means, axis=1, keepdims=True)
    return np.asarray((np.abs(means - background) > _SAME_WITHIN).mean(axis=1) > _LEAST_FILLED)


def copy_pairs(thumbprints: Iterable[str], group: Array) -> Array:
    """The pairs of pictures that differ by no more than compression explains.

    Parameters
    ----------
    thumbprints : iterable of str
        From `thumbprint`, for n pictures.
    group : (n,) int array
        Only pictures with the same number are compared.

    Returns
    -------
    (pairs, 2) int array
        Positions, the lower one first.

    Examples
    --------
    >>> a, b = np.random.default_rng(0).integers(0, 200, (2, 12, 12, 3), np.uint8)
    >>> copy_pairs([thumbprint(a), thumbprint(b), thumbprint(a + 1)], np.zeros(3, int)).tolist()
    [[0, 2]]
    """
    means = _means(thumbprints)
    probes = np.column_stack([group * (_SAME_WITHIN + 1.0), means[:, _PROBES]])
    textured = np.flatnonzero(np.ptp(means, axis=1) > 4 * _LEAST_SPREAD)
    near = KDTree(probes[textured]).query_pairs(_SAME_WITHIN, p=np.inf, output_type="ndarray")
    pairs = textured[near]
    apart = np.abs(means[pairs[:, 0]].astype(np.int16) - means[pairs[:, 1]]).max(axis=1)
    return np.asarray(pairs[apart <= _SAME_WITHIN * _is_filled(means[pairs[:, 0]])])


def likeness(thumbprint: str, others: Iterable[str], *, turned: bool = False) -> Array:
    """Whether each of `others` shows the same field as `thumbprint`, whatever its brightness and contrast.

    Parameters
    ----------
    thumbprint : str
    others : iterable of str
    turned : bool
        Also allow quarter turns and mirroring.

    Returns
    -------
    (n,) bool array

    Examples
    --------
    >>> a, b = np.random.default_rng(0).integers(0, 200, (2, 12, 12, 3), np.uint8)
    >>> likeness(thumbprint(a), [thumbprint(a + 40), thumbprint(b)]).tolist()
    [True, False]
    """
    grid = _means([thumbprint]).reshape(_SIDE, _SIDE)
    means = _means(others)
    if not _is_filled(grid.reshape(1, -1))[0]:
        return np.asarray((means == grid.ravel()).all(axis=1))
    views = [np.rot90(side, turns) for side in (grid, grid.T) for turns in range(4)] if turned else [grid]
    ours, theirs = (rows - rows.mean(axis=1, keepdims=True) for rows in (np.reshape(views, (len(views), -1)), means))
    spreads = np.outer(np.maximum(ours.std(axis=1), _LEAST_SPREAD), np.maximum(theirs.std(axis=1), _LEAST_SPREAD))
    return np.asarray((ours @ theirs.T / _SIDE**2 / spreads > _LEAST_CORRELATION).any(axis=0))
