"""Histogram equalisation, then fuzzy c-means whose centroids a salp swarm finds.

After "Qualitative Abnormalities of Peripheral Blood Smear Images Using Deep Learning Techniques", which gives neither
the number of clusters nor the swarm's size.
"""

import cv2
import numpy as np
from skimage.filters import threshold_multiotsu

from smearflow.arrays import Array, Labels, Rgb
from smearflow.segmentation import classical
from smearflow.segmentation.maps import Maps

_GREY = np.array([[0.33, 0.5, 0.166]])
_CLUSTERS = 12  # equalised levels fall into clusters of equal size, and a nucleus is a small part of an image
_SALPS, _STEPS = 30, 60
_LEVELS = np.arange(256.0)


def objective(centroids: Array, histogram: Array) -> Array:
    """The fuzzy c-means cost, at a fuzziness of 2, of each row of centroids with its best memberships."""
    cost: Array = (1 / (1 / ((_LEVELS - centroids[..., None]) ** 2 + 1e-9)).sum(axis=-2)) @ histogram
    return cost


def salp_swarm(histogram: Array, clusters: int) -> Array:
    """The best centroids found, in rising order.

    Leaders range round the best so far, and the rest follow in a chain.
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


def _method(rgb: Rgb) -> tuple[Labels, Labels]:
    grey = cv2.transform(cv2.GaussianBlur(rgb, (0, 0), 1), _GREY)
    equalised = cv2.equalizeHist(grey)
    centroids = salp_swarm(np.bincount(equalised.ravel(), minlength=256), _CLUSTERS)
    cluster = np.abs(_LEVELS[:, None] - centroids).argmin(axis=1)[equalised]
    # Each cluster is nucleus, other stained matter or glass by its mean grey before equalisation.
    means = np.bincount(cluster.ravel(), grey.ravel(), _CLUSTERS) / np.bincount(
        cluster.ravel(), minlength=_CLUSTERS
    ).clip(1)
    dark, pale = threshold_multiotsu(grey, 3)
    nuclei = classical.whole_nuclei((means[cluster] <= dark) | (cluster == cluster.min()))
    return classical.cells_around(nuclei, means[cluster] < (pale + means.max()) / 2), nuclei


def segment(rgb: Rgb, maps: Maps) -> tuple[Labels, Labels]:
    return classical.at_working_scale(rgb, maps.image_px_per_um, _method)
