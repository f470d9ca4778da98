"""Fit all that turns the classifier's logits into answers, on cells that its folds did not learn from."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from smearflow.arrays import Array, Mask
from smearflow.cell_types import GROUP_OF, LABELS, members
from smearflow.classification.builtin import BLAST, Calibration, likeness
from smearflow.differential import screen_fit
from smearflow.networks.training.datasets import CUT_OUT

_CENTRES = 96
_UNFAMILIAR_SHARE = 0.015
_BLAST_SENSITIVITY = 0.94  # of the blasts that the segmentation network finds
_BLAST_THRESHOLD_RANGE = (0.1, 0.5)
# In percent, the mix of cells that the probabilities are made to fit. It lies between blood's and an even one, since
# under blood's own an unfamiliar stain turns eosinophils and monocytes into neutrophils.
_MIX = {"neutrophil": 22, "lymphocyte": 20, "reactive_lymphocyte": 3, "monocyte": 10, "eosinophil": 10, "basophil": 4}
_MIX |= {"immature_granulocyte": 12, "blast": 11, "erythroblast": 3, "platelet": 2, "smudge": 3}
_LOGITS = [f"logit_{label}" for label in LABELS]


def embedding_centres(embeddings: Array) -> Array:
    """Directions, of unit length, that stand for the embeddings of the cells that a network learnt from."""
    some = normalize(embeddings[::2].astype(np.float32))
    return np.asarray(normalize(KMeans(min(_CENTRES, len(some)), random_state=0).fit(some).cluster_centers_))


def unseen_cells(table: pd.DataFrame, learnt: Mask, left_out: list[str], output: Mapping[str, Array]) -> pd.DataFrame:
    """One network's logits for the labelled cells that it is to be judged on.

    `held_out` is `lab` for the laboratories that it never saw, and `fold` for other patients or pictures of those that
    it did. Only the network that learnt from all of `train` answers for the `val` of laboratories that it saw.
    """
    is_train = (table.split == "train").to_numpy()
    is_left_out = table.lab.isin(left_out).to_numpy()
    judged = ~learnt & (table.label != "").to_numpy() & (is_train | is_left_out | learnt[is_train].all())
    cells = table[["lab", "sample", "split", "path"]].assign(
        truth=table.label,
        held_out=np.where(is_left_out, "lab", "fold"),
        found=output["found"],
        cut_out=[dataset.kind == CUT_OUT for dataset in table.dataset],
        likeness=likeness(output["embeddings"].astype(np.float32), embedding_centres(output["embeddings"][learnt])),
    )
    cells[_LOGITS] = output["logits"]
    return cells[judged]


def _fitted_on(cells: pd.DataFrame) -> pd.DataFrame:
    """The cells of `train` that lie in a smear. Those cut out on black say nothing of the errors in one."""
    return cells[(cells.split == "train") & (~cells.cut_out | cells.cut_out.all())]


def _weights(cells: pd.DataFrame) -> Array:
    """Each group weighs as in _MIX. Within it, a laboratory weighs by the square root of its number of cells."""
    group = cells.truth.replace(GROUP_OF)
    within = cells.groupby([group, "lab", "held_out"]).path.transform("size") ** -0.5
    weights: Array = (group.map(_MIX) * within / within.groupby(group).transform("sum")).to_numpy(float)
    return np.asarray(weights / weights.sum())


def _temperature_and_bias(cells: pd.DataFrame, weights: Array) -> tuple[float, Array]:
    logits = cells[_LOGITS].to_numpy(float)
    allowed = np.array([[label in members(truth) for label in LABELS] for truth in cells.truth])

    def loss(values: Array) -> float:
        right = (softmax(logits / values[0] + values[1:], axis=1) * allowed).sum(axis=1)
        return float(-weights @ np.log(right + 1e-9) + 1e-3 * values[1:] @ values[1:])

    bounds = [(0.3, 3.0)] + [(-3.0, 3.0)] * len(LABELS)
    best = minimize(loss, np.r_[1.0, np.zeros(len(LABELS))], bounds=bounds).x
    return float(best[0]), best[1:]


def fit(cells: pd.DataFrame, centres: Array) -> tuple[Calibration, pd.DataFrame]:
    """The calibration, from the `train` rows of `unseen_cells`, and all the rows with their calibrated answers."""
    train = _fitted_on(cells[cells.found])
    temperature, bias = _temperature_and_bias(train, _weights(train))
    least_likeness = float(train.likeness[train.held_out == "fold"].quantile(_UNFAMILIAR_SHARE))
    fitted = Calibration(temperature, bias, centres, least_likeness, _BLAST_THRESHOLD_RANGE[0])
    # Only of laboratories that were learnt from: a fold that leaves out most blasts would set it far too low.
    if len(blasts := train[(train.truth == "blast") & (train.held_out == "fold")]):
        p_blast = fitted.probabilities(blasts[_LOGITS].to_numpy())[:, BLAST]
        threshold = np.clip(np.quantile(p_blast, 1 - _BLAST_SENSITIVITY), *_BLAST_THRESHOLD_RANGE)
        fitted = replace(fitted, blast_threshold=float(threshold))
    probabilities = fitted.probabilities(cells[_LOGITS].to_numpy())
    label, confidence = fitted.decide(probabilities)
    answers = cells.drop(columns=[*_LOGITS, "likeness"]).assign(
        label=np.array(LABELS)[label], confidence=confidence, unfamiliar=cells.likeness < least_likeness
    )
    answers[[f"p_{label}" for label in LABELS]] = probabilities
    return fitted, answers


def screen_rates(predictions: pd.DataFrame) -> str:
    """The screen's rates and thresholds, as JSON, from the `train` rows of `fit`'s table."""
    train = _fitted_on(predictions)
    try:
        return screen_fit.fit(train).to_json()
    except ValueError:  # too few blasts were held out, so the shipped classifier's rates fill the gaps
        return screen_fit.fit(train, screen_fit.builtin_fit()).to_json()


def figures(fitted: Calibration, predictions: pd.DataFrame) -> dict[str, float]:
    """What a build logs: the calibration, and the accuracy on each laboratory's `train` cells out of fold."""
    train = predictions[predictions.split == "train"]
    right = train.found & (train.truth.replace(GROUP_OF) == train.label.replace(GROUP_OF))
    accuracy = right.groupby("accuracy_" + train.lab + "_held_out_by_" + train.held_out).mean()
    return {"temperature": fitted.temperature, "blast_threshold": fitted.blast_threshold} | dict(accuracy)
