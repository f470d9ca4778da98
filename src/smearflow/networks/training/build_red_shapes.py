"""Build the classifier of red cells' shapes from labelled points, as the segmentation network sees those cells."""

import json
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import onnx
import pandas as pd
from onnx import helper, numpy_helper
from scipy.spatial import KDTree
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import balanced_accuracy_score
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from smearflow.arrays import Array
from smearflow.errors import InputError
from smearflow.networks import shipped
from smearflow.networks.training import datasets, parallel
from smearflow.networks.training.datasets import DataSet
from smearflow.networks.training.fitting import Log
from smearflow.red_cells import SHAPES, descriptors, rays
from smearflow.segmentation import maps

STEPS = 30  # passes over the cells
_VIEWS, _MEMBERS = 6, 5
_MATCH_UM = 3.0
_NORMAL_IN_BLOOD = 0.9
_BALANCE = 0.35  # 1 would weigh every shape alike, 0 by its number of cells


def _examples(segmentation: Path, dataset: DataSet, points: pd.DataFrame, view: int) -> tuple[Array, Array]:
    """The descriptors and shapes of one picture's labelled cells. Each view after the first is a little changed."""
    network, path = shipped.load(segmentation), points.path.iloc[0]
    rng = np.random.default_rng([view, zlib.crc32(path.encode())])
    rgb, at = datasets.read_rgb(dataset, path), points[["x", "y"]].to_numpy(float)
    if view % 2:
        rgb, at = np.ascontiguousarray(rgb.swapaxes(0, 1)), at[:, ::-1]
    if view > 1:
        softer = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.02, 0.2) * dataset.px_per_um)
        rgb = cv2.convertScaleAbs(softer + rng.normal(0, rng.uniform(0, 3), rgb.shape))
    px_per_um = maps.estimate(network, rgb).image_px_per_um * np.exp(rng.normal(0, 0.03 if view else 0))
    found = maps.predict(network, rgb, px_per_um)
    outlines = rays.outline(found)
    distance, nearest = KDTree(np.column_stack([outlines.centres.real, outlines.centres.imag])).query(at * found.zoom)
    matched = distance < _MATCH_UM * found.px_per_um
    shapes = points.label.map(SHAPES.index).to_numpy()
    return descriptors.measure(found, outlines).descriptors[nearest[matched]], shapes[matched]


def perceptron_to_onnx(layers: Sequence[Array], to_blood: Array) -> bytes:
    """A perceptron with one hidden layer, from the weights and bias of that layer and then of the output."""
    names = "hidden_weights", "hidden_bias", "output_weights", "output_bias"
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["descriptors", *names[:2]], ["sums"]),
            helper.make_node("Relu", ["sums"], ["hidden"]),
            helper.make_node("Gemm", ["hidden", *names[2:]], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"]),
        ],
        "red_shapes",
        [helper.make_tensor_value_info("descriptors", onnx.TensorProto.FLOAT, [None, len(layers[0])])],
        [helper.make_tensor_value_info("probabilities", onnx.TensorProto.FLOAT, [None, len(SHAPES)])],
        [numpy_helper.from_array(layer.astype(np.float32), name) for layer, name in zip(layers, names, strict=True)],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10)
    helper.set_model_props(model, {"to_blood": json.dumps(to_blood.tolist())})
    return bytes(model.SerializeToString())


def _fit(values: Array, shapes: Array, passes: int) -> bytes:
    counts = np.bincount(shapes, minlength=len(SHAPES))
    if not counts.all():
        raise InputError(f"The points.csv tables have too few cells of the shape {SHAPES[counts.argmin()]}.")
    weights = (counts / counts.mean()) ** -_BALANCE
    scaler = StandardScaler().fit(values)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # stopping early is meant
        members = [
            MLPClassifier((96,), alpha=0.7, batch_size=256, max_iter=passes, random_state=seed).fit(
                scaler.transform(values), shapes, sample_weight=weights[shapes]
            )
            for seed in range(_MEMBERS)
        ]
    # Side by side, the members' hidden layers are one wide perceptron that averages their logits.
    hidden = np.hstack([member.coefs_[0] for member in members]) / scaler.scale_[:, None]
    hidden_bias = np.hstack([member.intercepts_[0] for member in members]) - scaler.mean_ @ hidden
    output = np.vstack([member.coefs_[1] for member in members]) / _MEMBERS
    output_bias = np.mean([member.intercepts_[1] for member in members], axis=0)
    in_blood = np.r_[_NORMAL_IN_BLOOD, np.full(len(SHAPES) - 1, (1 - _NORMAL_IN_BLOOD) / (len(SHAPES) - 1))]
    return perceptron_to_onnx([hidden, hidden_bias, output, output_bias], in_blood / (counts * weights) * len(shapes))


def build(sets: Sequence[DataSet], out: Path, steps: int, log: Log) -> Path:
    """Write the classifier into the folder `out`, and return its path.

    It is fitted on every picture. The figures that it logs are those of a fit that left a fifth of them out.
    """
    table = datasets.read_table(sets, "points")
    pictures = [points for _, points in table[table.label.isin(SHAPES)].groupby(["lab", "path"])]
    if not pictures:
        raise InputError("No set that is left has a points.csv with red cells' shapes.")
    jobs = (
        (shipped.SEGMENTATION, points.dataset.iloc[0], points, view) for points in pictures for view in range(_VIEWS)
    )
    parts = list(parallel.starmap(_examples, jobs))
    values, shapes = (np.concatenate(column) for column in zip(*parts, strict=True))
    held_out = np.repeat(np.arange(len(parts)) // _VIEWS % 5 == 0, [len(own) for _, own in parts])
    answers = shipped.start(_fit(values[~held_out], shapes[~held_out], steps))(values[held_out])[0].argmax(axis=1)
    accuracy, mean_recall = np.mean(answers == shapes[held_out]), balanced_accuracy_score(shapes[held_out], answers)
    log(steps, {"held_out_accuracy": float(accuracy), "held_out_mean_recall": float(mean_recall)})
    (path := out / shipped.RED_SHAPES.name).write_bytes(_fit(values, shapes, steps))
    return path
