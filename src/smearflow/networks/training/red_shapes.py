"""Train the red cell shape classifier on chula's labelled points, as the shipped outliner sees those cells."""

import warnings
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from smearflow.arrays import Array
from smearflow.networks import shipped
from smearflow.networks.training import augmentation, sources
from smearflow.red_cells import SHAPES, descriptors, rays
from smearflow.red_cells.shapes import ShapeClassifier
from smearflow.segmentation import maps

_VIEWS, _MEMBERS = 6, 5
_MATCH_UM = 3.0
_NORMAL_IN_BLOOD = 0.9
_BALANCE = 0.35  # 1 would weigh every shape alike, 0 by its number of cells


def _examples(network: shipped.Network, path: str, points: pd.DataFrame, view: int) -> tuple[Array, Array]:
    rng = np.random.default_rng([view, zlib.crc32(Path(path).name.encode())])
    rgb, at = sources.read_pixels(path), points[["x", "y"]].to_numpy(float)
    if view % 2:
        rgb, at = np.ascontiguousarray(rgb.swapaxes(0, 1)), at[:, ::-1]
    if view:
        rgb = augmentation.rephotograph(rng, rgb, sources.PX_PER_UM["chula"], 0.5)
    px_per_um = maps.estimate(network, rgb).image_px_per_um * np.exp(rng.normal(0, 0.03 * (view > 0)))
    found = maps.predict(network, rgb, px_per_um)
    outlines = rays.outline(found)
    distance, nearest = KDTree(np.column_stack([outlines.centres.real, outlines.centres.imag])).query(at * found.zoom)
    matched = distance < _MATCH_UM * found.px_per_um
    return descriptors.measure(found, outlines).descriptors[nearest[matched]], points.label.map(
        SHAPES.index
    ).to_numpy()[matched]


def _fit(values: Array, shapes: Array) -> ShapeClassifier:
    counts = np.bincount(shapes, minlength=len(SHAPES))
    weights = (counts / counts.mean()) ** -_BALANCE
    scaler = StandardScaler().fit(values)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early is meant
        members = [
            MLPClassifier((96,), alpha=0.7, batch_size=256, max_iter=30, random_state=seed).fit(
                scaler.transform(values), shapes, sample_weight=weights[shapes]
            )
            for seed in range(_MEMBERS)
        ]
    # Side by side, the members' hidden layers are one wide perceptron that averages their logits.
    first, first_bias = (np.hstack([getattr(one, part)[0] for one in members]) for part in ("coefs_", "intercepts_"))
    second = np.vstack([one.coefs_[1] for one in members]) / _MEMBERS
    second_bias = np.mean([one.intercepts_[1] for one in members], axis=0)
    in_blood = np.r_[_NORMAL_IN_BLOOD, np.full(len(SHAPES) - 1, (1 - _NORMAL_IN_BLOOD) / (len(SHAPES) - 1))]
    first = first / scaler.scale_[:, None]
    return ShapeClassifier(
        first, first_bias - scaler.mean_ @ first, second, second_bias, in_blood / (counts * weights) * len(shapes)
    )


def train(data: Path, outliner: Path, path: Path) -> dict[str, float]:
    """Fit on every image, and return the figures of a fit that left a fifth of the images out."""
    network, table = shipped.load(outliner), sources.read_table(data, "points").query("label in @SHAPES")
    parts = [
        (*_examples(network, image, points, view), number % 5 == 0)
        for number, (image, points) in enumerate(table.groupby("path"))
        for view in range(_VIEWS)
    ]
    values, shapes = (np.concatenate([part[index] for part in parts]) for index in (0, 1))
    held_out = np.concatenate([np.full(len(part[1]), part[2]) for part in parts])
    answers = _fit(values[~held_out], shapes[~held_out]).probabilities(values[held_out]).argmax(axis=1)
    _fit(values, shapes).save(path)
    return {
        "held_out_accuracy": float((answers == shapes[held_out]).mean()),
        "held_out_mean_recall": float(balanced_accuracy_score(shapes[held_out], answers)),
    }
