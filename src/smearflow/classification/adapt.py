"""The default method: the built-in classifier, corrected in the neighbourhood of the user's examples."""

import json
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.kernel_approximation import Nystroem
from sklearn.preprocessing import normalize

from smearflow.arrays import Array
from smearflow.cell_types import LABELS, names_a_type
from smearflow.classification import builtin
from smearflow.classification.class_types import OwnClasses, membership, type_of
from smearflow.classification.columns import BUILTIN_PROBABILITIES, EMBEDDING

# A type that the user did not show gives way only if this share of some class's examples is mistaken for it.
_OFTEN_MISTAKEN = 0.2
# Even then, these types keep this share of their built-in probability.
_GUARDS = {"blast": 0.3, "promyelocyte": 1.0}
_LEAST_PRIOR = 0.003  # or a few examples could not overturn a sure mistake
_OWN_CLASS_SHARE = 0.1  # of its type's probability, before any example
_REACH = 0.8  # of an example, in the typical distances between the built-in types
_PENALTY = 0.1
_ANCHOR_WEIGHT = 0.02  # of one of the user's cells
_MOST_LANDMARKS = 600


class BuiltIn(ClassifierMixin, BaseEstimator):
    """The shipped classifier's own answer, for comparison. It learns nothing."""

    classes_ = np.array(LABELS)

    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        return self

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        return np.asarray(cells[BUILTIN_PROBABILITIES].to_numpy(np.float32))

    def predict(self, cells: pd.DataFrame) -> Array:
        return np.asarray(self.classes_[builtin.decide(self.predict_proba(cells))[0]])


def _anchors() -> tuple[Array, Array]:
    """Typical embeddings of each built-in type, of unit length, and their labels."""
    anchors = json.loads(builtin.load()[0].metadata["anchors"])
    labels = [label for label, centres in anchors.items() for _ in centres]
    return normalize(np.concatenate(list(anchors.values()))), np.array(labels)


def _offset_regression(values: Array, offsets: Array, targets: Array, weights: Array) -> Array:
    """Ridge coefficients of a multinomial regression whose logits start from `offsets`, which scikit-learn lacks."""
    shape = values.shape[1], offsets.shape[1]
    wanted = np.eye(shape[1])[targets] * weights[:, None]

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        logs = log_softmax(offsets + values @ flat.reshape(shape), axis=1)
        gradient = values.T @ (np.exp(logs) * weights[:, None] - wanted)
        return _PENALTY * flat @ flat / 2 - (wanted * logs).sum(), gradient.ravel() + _PENALTY * flat

    fitted = minimize(loss_and_gradient, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options={"maxiter": 150})
    return np.asarray(fitted.x.reshape(shape))


class Adapt(ClassifierMixin, BaseEstimator):
    """Kernel logistic regression on the embedding, added to the logarithm of the built-in probabilities.

    An example that the built-in classifier gets right changes little, and a cell unlike every example keeps its
    answer. So does a cell of a type that the user did not show, unless the examples are often mistaken for that type.

    Parameters
    ----------
    own_classes : dict, optional
        The laboratory's own classes, each with its built-in type or None.
    """

    def __init__(self, own_classes: OwnClasses | None = None) -> None:
        self.own_classes = own_classes

    def _choose_classes(self, shown: list[str]) -> None:
        """The user's classes, and the built-in types that none of them stands for."""
        own = self.own_classes or {}
        covered = membership([name for name in shown if name not in own], {}).reshape(-1, len(LABELS)).any(axis=0)
        other_question = len(shown) > 1 and not any(name in own or names_a_type(name) for name in shown)
        kept = [] if other_question else np.array(LABELS)[~covered].tolist()
        self.classes_ = np.unique([*shown, *kept])
        shares = membership(self.classes_, own).T * np.where(np.isin(self.classes_, list(own)), _OWN_CLASS_SHARE, 1)
        self.from_builtin_ = normalize(shares, "l1")
        self.is_blast_ = np.array([type_of(name, own) == "blast" for name in self.classes_])
        shown_types = {type_of(name, own) for name in shown}
        self.guards_ = np.array([0 if name in shown_types else _GUARDS.get(name, 0) for name in self.classes_])

    def _untouched_types(self, cells: pd.DataFrame, labels: Array) -> Array:
        """Of LABELS, as bool: those that were not shown, and that the examples are seldom mistaken for."""
        mistakes = pd.crosstab(labels, BuiltIn().predict(cells))
        often = (mistakes >= 2) & (mistakes.div(mistakes.sum(axis=1), axis=0) >= _OFTEN_MISTAKEN)
        shown = membership(mistakes.index, self.own_classes or {}).any(axis=0)
        return np.asarray(np.isin(LABELS, self.classes_) & ~shown & ~np.isin(LABELS, often.columns[often.any()]))

    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        shown = np.unique(labels).tolist()
        self._choose_classes(shown)
        self.untouched_ = self._untouched_types(cells, labels)
        calibration = builtin.load()[1]
        self.blast_threshold_, self.least_likeness_ = calibration.blast_threshold, calibration.least_likeness
        self.examples_ = normalize(cells[EMBEDDING].to_numpy(np.float32))

        # Typical cells of the types that were not shown hold the correction back from where those types lie.
        anchors, anchor_labels = _anchors()
        typical_distance = np.median(2 - 2 * (anchors @ anchors.T)[anchor_labels[:, None] != anchor_labels])
        kept = np.isin(anchor_labels, self.classes_) & ~np.isin(anchor_labels, shown)
        embeddings = np.vstack([self.examples_, anchors[kept]])
        targets = pd.Index(self.classes_).get_indexer(np.r_[labels, anchor_labels[kept]])
        priors = np.vstack([self._prior(cells), np.zeros((kept.sum(), len(self.classes_)))])
        weights = np.r_[np.ones(len(labels)), np.full(kept.sum(), _ANCHOR_WEIGHT)]

        landmarks = min(_MOST_LANDMARKS, len(embeddings))
        kernel = Nystroem(gamma=1 / (_REACH**2 * typical_distance), n_components=landmarks, random_state=0)
        self.kernel_ = kernel.fit(embeddings)
        offsets = np.log(priors.clip(_LEAST_PRIOR))
        self.coefficients_ = _offset_regression(kernel.transform(embeddings), offsets, targets, weights)
        return self

    def _prior(self, cells: pd.DataFrame) -> Array:
        return np.asarray(cells[BUILTIN_PROBABILITIES].to_numpy(float) @ self.from_builtin_)

    def _adapted(self, cells: pd.DataFrame) -> Array:
        prior = self._prior(cells)
        correction = self.kernel_.transform(normalize(cells[EMBEDDING].to_numpy(float))) @ self.coefficients_
        adapted = softmax(np.log(prior.clip(_LEAST_PRIOR)) + correction, axis=1)
        # A laboratory that showed only normal cells must not teach that its look means "no blast".
        guarded = np.maximum(adapted, prior * self.guards_) * (self.guards_ > 0)
        others = normalize((adapted + 1e-12) * (self.guards_ == 0), "l1")
        return np.asarray(normalize(guarded + others * (1 - guarded.sum(axis=1, keepdims=True)).clip(0), "l1"))

    def _answers(self, cells: pd.DataFrame) -> tuple[Array, Array]:
        """Each cell's class, and the probabilities of all."""
        adapted, builtin_answer = self._adapted(cells), BuiltIn().predict(cells)
        blast = adapted[:, self.is_blast_].sum(axis=1) >= self.blast_threshold_
        answer = self.classes_[np.where(blast[:, None], adapted * self.is_blast_, adapted).argmax(axis=1)]
        keep = np.isin(builtin_answer, np.array(LABELS)[self.untouched_]) & (~blast | (builtin_answer == "blast"))
        return np.where(keep, builtin_answer, answer), np.where(keep[:, None], self._prior(cells), adapted)

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        return self._answers(cells)[1]

    def predict(self, cells: pd.DataFrame) -> Array:
        return self._answers(cells)[0]

    def is_familiar(self, embeddings: Array) -> Array:
        """Whether each cell is as like one of the user's examples as the built-in classifier asks of its own."""
        return np.asarray((normalize(embeddings) @ self.examples_.T).max(axis=1) >= self.least_likeness_)
