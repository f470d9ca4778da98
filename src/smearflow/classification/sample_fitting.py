"""Fit a `SampleModel`: logistic regression on single cells, each labelled as its sample is."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from sklearn.preprocessing import StandardScaler

from smearflow.arrays import Array
from smearflow.cell_types import LABELS, NOT_WHITE
from smearflow.classification.sample_model import SampleCells, SampleModel, vote_weights
from smearflow.errors import InputError

WHITE = tuple(label for label in LABELS if label not in NOT_WHITE)
IMMATURE = ("promyelocyte", "myelocyte", "blast")
LYMPHOID = ("lymphocyte", "reactive_lymphocyte", "blast")
LEAST_CELLS = 3  # of the types that the user names
_PENALTY = 3.0  # against a total weight of one for each sample
_INNER_FOLDS = 4
_MOST_UNFAMILIAR = 0.5
_SHARPNESS = 0.2, 6.0
_ABSENT = {"0", "no", "false", "neg", "negative", "absent", "healthy", "normal", "control", "benign", "wt", "wildtype"}


def predict(model: SampleModel, cells: SampleCells, samples: pd.Index) -> pd.DataFrame:
    """Each class's probability, as a column, for each of the samples.

    Parameters
    ----------
    model : SampleModel
    cells : SampleCells
    samples : Index
        Numbers that `cells.sample` has.

    Returns
    -------
    DataFrame
        Indexed by `samples`. A sample with too few voting cells has NaN.
    """
    weights = vote_weights(cells.probabilities, model.cell_types)
    of_sample = (cells.sample == sample for sample in samples)
    rows = [model.probabilities(cells.embeddings[own], weights[own]) for own in of_sample]
    return pd.DataFrame(rows, samples, list(model.classes))


def class_order(labels: pd.Series) -> tuple[str, ...]:
    """The classes, with the finding last: words for absence come first, then the commoner classes.

    Parameters
    ----------
    labels : Series of str
        One for each sample.

    Returns
    -------
    tuple of str

    Examples
    --------
    >>> class_order(pd.Series(["APL", "AML", "AML"])), class_order(pd.Series(["yes", "yes", "no"]))
    (('AML', 'APL'), ('no', 'yes'))
    """
    counts = labels.value_counts()
    return tuple(sorted(counts.index, key=lambda name: (name.casefold() not in _ABSENT, -counts[name], name)))


def _fit_votes(cells: SampleCells, labels: pd.Series, blank: SampleModel) -> SampleModel | None:
    """None if some class has no cell that votes."""
    weights = vote_weights(cells.probabilities, blank.cell_types)
    used = np.isin(cells.sample, labels.index) & (weights > 0)
    weights, sample = weights[used], cells.sample[used]
    targets = pd.Index(blank.classes).get_indexer(labels[sample])
    if len(set(targets)) < len(blank.classes):
        return None
    # Samples count alike, unless they have hardly a voting cell, and so do classes.
    weights = weights / np.maximum(np.bincount(sample, weights), LEAST_CELLS)[sample]
    weights *= len(labels) / len(blank.classes) / np.bincount(targets, weights)[targets]
    scaler = StandardScaler().fit(cells.embeddings[used], sample_weight=weights)
    regression = LogisticRegression(alpha=_PENALTY, max_iter=300)
    regression.fit(scaler.transform(cells.embeddings[used]), targets, weights)
    coefficients = regression.coef_ / scaler.scale_
    intercepts = regression.intercept_ - coefficients @ scaler.mean_
    if len(blank.classes) == 2:
        coefficients, intercepts = np.r_[0 * coefficients, coefficients], np.r_[0, intercepts]
    return replace(blank, coefficients=coefficients, intercepts=intercepts)


def _tried(cells: SampleCells, labels: pd.Series, patients: Array, blank: SampleModel) -> tuple[float, float]:
    """The loss on inner folds at the best sharpness, and that sharpness. Too few patients give an infinite loss."""
    folds = min(_INNER_FOLDS, pd.Series(patients).groupby(labels.to_numpy()).nunique().min())
    if folds < 2:
        return np.inf, 1.0
    answers = []
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        parts = list(StratifiedGroupKFold(folds, shuffle=True, random_state=0).split(labels, labels, patients))
    for train, test in parts:
        if (model := _fit_votes(cells, labels.iloc[train], blank)) is None:
            return np.inf, 1.0
        answers.append(predict(model, cells, labels.index[test]))
    logs = np.log(pd.concat(answers).loc[labels.index].to_numpy())
    truth = pd.Index(blank.classes).get_indexer(labels)
    balance = 1 / np.bincount(truth)[truth]

    def losses(sharpness: float) -> Array:
        return np.asarray(-log_softmax(sharpness * logs, axis=1)[np.arange(len(truth)), truth])

    best = minimize_scalar(lambda at: np.average(losses(at), weights=balance), bounds=_SHARPNESS, method="bounded")
    # A few dozen samples can show a pattern by chance, so only one that clearly beats guessing is sharpened.
    standard_error = losses(best.x).std() / np.sqrt(len(truth))
    beats_guessing = best.fun + 2 * standard_error < np.log(len(blank.classes))
    return float(best.fun), round(float(best.x if beats_guessing else min(best.x, 1)), 3)


def fit(
    cells: SampleCells, labels: pd.Series, patients: Array, cell_types: tuple[str, ...], classifier: str
) -> SampleModel:
    """Learn the samples' labels from their cells.

    Parameters
    ----------
    cells : SampleCells
        May hold other samples' cells too, which are not read.
    labels : Series of str
        Indexed by the numbers that `cells.sample` has.
    patients : array
        For each label. Inner folds keep a patient's samples together.
    cell_types : tuple of str
        The types that vote. If empty, inner folds choose among all white cells, immature cells and lymphoid cells.
    classifier : str
        The digest of the network that gave the embeddings.

    Returns
    -------
    SampleModel
    """
    least_cells = LEAST_CELLS if cell_types else 1
    blank = SampleModel(class_order(labels), np.empty(0), np.empty(0), (), least_cells, 1.0, 1.0, classifier)
    candidates = [
        replace(blank, cell_types=types) for types in ([cell_types] if cell_types else [WHITE, IMMATURE, LYMPHOID])
    ]
    results = [_tried(cells, labels, patients, candidate) for candidate in candidates]
    best = int(np.argmin([loss for loss, _ in results]))
    model = _fit_votes(cells, labels, candidates[best])
    if model is None or len(model.classes) < 2:
        raise InputError("Too few classes have samples with cells to learn from. Add samples, or change `cells`.")
    # A laboratory whose cells are all new to the built-in classifier must still get scores from its own model.
    learnt = np.isin(cells.sample, labels.index)
    usual = pd.Series(cells.unfamiliar[learnt]).groupby(cells.sample[learnt]).mean().quantile(0.75)
    return replace(model, sharpness=results[best][1], most_unfamiliar=min(1.0, round(_MOST_UNFAMILIAR + usual, 1)))
