"""Histogram equalisation, then fuzzy c-means whose centroids a salp swarm finds.

After "Qualitative Abnormalities of Peripheral Blood Smear Images Using Deep Learning Techniques", which gives neither
the number of clusters nor the swarm's size.
"""

import cv2
import numpy as np
from skimage.filters import threshold_multiotsu

from smearflow.arrays import Array, Labels, Mask, Rgb
from smearflow.segmentation import classical
from smearflow.segmentation.maps import Maps

_GREY = np.array([[0.33, 0.5, 0.166]])
_CLUSTERS = 12  # equalised levels fall into clusters of equal size, and a nucleus is a small part of an image
_SALPS, _STEPS = 30, 60
_LEVELS = np.arange(256.0)


def objective(centroids: Array, histogram: Array) -> Array:
    """The fuzzy c-means cost, at a fuzziness of 2, of each row of centroids with its best memberships.

    Parameters
    ----------
    centroids : (candidates, clusters) array
        Grey levels, from 0 to 255.
    histogram : (256,) array
        Pixels at each level.

    Returns
    -------
    (candidates,) float array
        In squared levels, summed over the pixels.

    Examples
    --------
    >>> one_pixel = np.bincount([100], minlength=256)
    >>> objective(np.array([[90.0, 110.0]]), one_pixel).round(3).tolist()  # 2 × (1/2)² × 10²
    [50.0]
    """
    cost: Array = (1 / (1 / ((_LEVELS - centroids[..., None]) ** 2 + 1e-9)).sum(axis=-2)) @ histogram
    return cost


def salp_swarm(histogram: Array, clusters: int) -> Array:
    """The best centroids found, in rising order.

    Leaders range round the best so far, and the rest follow in a chain.

    Parameters
    ----------
    histogram : (256,) array
        Pixels at each grey level.
    clusters : int
        How many centroids to find.

    Returns
    -------
    (clusters,) float array
        Grey levels, from 0 to 255. The swarm is seeded, so they are the same every time.

    Examples
    --------
    >>> salp_swarm(np.bincount([50, 200], minlength=256), 2).round().tolist()
    [50.0, 200.0]
    """
    rng = np.random.default_rng(0)
    salps, leaders = np.sort(rng.uniform(0, 255, (_SALPS, clusters))), _SALPS // 2
    food = salps[objective(salps, histogram).argmin()].copy()
    for step in range(1, _STEPS + 1):
        reach = 2 * np.exp(-((4 * step / _STEPS) ** 2))
        salps[:leaders] = food + reach * 255 * rng.uniform(-1, 1, (leaders, clusters))
        for follower in range(leaders, _SALPS):
            salps[follower] = (salps[follower] + salps[follower - 1]) / 2
        salps = np.sort(salps.clip(0, 255))
        candidates = np.vstack([food, salps])
        food = candidates[objective(candidates, histogram).argmin()]
    return np.asarray(food)


def _clusters(grey: Array, within: Mask, count: int) -> tuple[Array, Array]:
    """Each pixel's cluster, and each cluster's mean grey. The histogram is that of the pixels `within`."""
    equalised = np.asarray(cv2.equalizeHist(grey), np.uint8)
    centroids = salp_swarm(np.bincount(equalised[within], minlength=256), count)
    cluster = np.abs(_LEVELS[:, None] - centroids).argmin(axis=1)[equalised]
    sizes = np.bincount(cluster.ravel(), minlength=count)
    return cluster, np.bincount(cluster.ravel(), grey.ravel(), count) / sizes.clip(1)


def _method(rgb: Rgb) -> tuple[Labels, Labels]:
    grey, red = cv2.transform(cv2.GaussianBlur(rgb, (0, 0), 1), _GREY), classical.red_cells(rgb)
    # Each cluster is nucleus, other stained matter or glass by its mean grey before equalisation.
    dark, pale = threshold_multiotsu(grey, 3)
    glass = (pale + np.median(grey[grey > pale])) / 2
    cluster, means = _clusters(grey, ~red & (grey < glass), _CLUSTERS)
    nuclei = classical.whole_nuclei(classical.without_granules((means[cluster] <= dark) & ~red, rgb))
    return classical.cells_around(nuclei, grey < glass, red), nuclei


def segment(rgb: Rgb, maps: Maps) -> tuple[Labels, Labels]:
    """Segment the white cells of a picture.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    maps : Maps
        Only its scale is used.

    Returns
    -------
    cell_mask, nucleus_mask : (height, width) uint16 arrays
        Each pixel holds its cell's number, or 0.

    Examples
    --------
    >>> from smearflow.simulator.smear import single_cell
    >>> rgb = single_cell(np.random.default_rng(0), "lymphocyte").rgb
    >>> cell_mask, nucleus_mask = segment(rgb, Maps(rgb, np.empty(0), 10, 10, zoom=1))  # at 10 px/µm
    >>> int(cell_mask.max()), int(nucleus_mask[180, 180])
    (1, 1)
    """
    return classical.at_working_scale(rgb, maps.image_px_per_um, _method)
