"""A basophil SVM, a small neural network, the rule for degenerate cells, and a blast SVM at a chosen specificity.

After "Automated Decision Support System for Detection of Leukemia from Peripheral Blood Smear Images".
"""

from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC

from smearflow.arrays import Array
from smearflow.cell_types import GROUP_OF, type_named
from smearflow.classification.columns import GROUPS
from smearflow.classification.estimators import scaled

_NORMAL = ("lymphocyte", "monocyte", "neutrophil", "eosinophil")
_ABNORMAL = "(abnormal)"
_STEEPNESS = 3.0  # turns an SVM's margin into something like a probability


def _groups(labels: Array) -> Array:
    return np.array([GROUP_OF.get(kind := type_named(label) or "", kind) for label in labels])


def _fit(estimator: Any, cells: pd.DataFrame, targets: Array) -> Any:
    """A stage with one class, or none, has nothing to decide."""
    if len(set(targets)) > 1:
        return scaled(estimator).fit(cells, targets)
    return DummyClassifier().fit([[0]], targets[:1] if len(targets) else [_ABNORMAL])


def _margin(stage: Any, cells: pd.DataFrame) -> Array:
    if isinstance(stage, DummyClassifier):
        return np.full(len(cells), np.inf if stage.classes_[0] == np.True_ else -np.inf)
    return np.asarray(stage.decision_function(cells[stage.feature_names_in_]))


def _degenerate(cells: pd.DataFrame) -> Array:
    return np.asarray((cells.nucleus_circularity < 0.65) & (cells.nucleus_dents > 3))


class Cascade(ClassifierMixin, BaseEstimator):
    """The paper's stages in turn. `specificity` is what the blast stage aims at, from 0 to 1."""

    NEEDED = (*GROUPS["nucleus_glcm"], "nucleus_circularity", "nucleus_dents")

    def __init__(self, specificity: float) -> None:
        self.specificity = specificity

    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        self.classes_, groups = np.unique(labels), _groups(labels)
        basophil, normal, blast = groups == "basophil", np.isin(groups, _NORMAL), groups == "blast"
        abnormal = ~basophil & ~normal
        # The paper's stage reads the nucleus's texture alone, which tells only where granules hide the whole nucleus.
        self.basophil_ = _fit(SVC(kernel="poly", degree=3, C=1.2, coef0=1), cells, basophil)
        network = MLPClassifier((7,), "tanh", solver="lbfgs", alpha=1.0, max_iter=300, random_state=0)
        self.network_ = _fit(network, cells[~basophil], np.where(normal, labels, _ABNORMAL)[~basophil])
        candidates = abnormal & ~_degenerate(cells)
        self.blast_ = _fit(SVC(kernel="poly", degree=2, C=0.3, coef0=1), cells[candidates], blast[candidates])
        self.threshold_ = 0.0
        if np.bincount(blast[candidates], minlength=2).min() >= 3:
            margins = cross_val_predict(
                self.blast_, cells[candidates], blast[candidates], cv=3, method="decision_function"
            )
            self.threshold_ = float(np.quantile(margins[~blast[candidates]], self.specificity))
        # The paper stops at "blast" and "other abnormal cell". These name the class within each.
        parts = {"basophil": basophil, "blast": blast, "smudge": groups == "smudge", "other": abnormal & ~blast}
        self.namers_ = {
            name: _fit(LogisticRegression(max_iter=300), cells[part], labels[part])
            for name, part in parts.items()
            if part.any()
        }
        return self

    def _over_classes(self, stage: Any, cells: pd.DataFrame) -> Array:
        return np.asarray(stage.predict_proba(cells) @ (stage.classes_[:, None] == self.classes_))

    def _through(self, cells: pd.DataFrame, *, hard: bool) -> Array:
        """The share of each cell that reaches each class: all or nothing at every stage if `hard`."""

        def gate(margin: Array) -> Array:
            return np.asarray(margin > 0 if hard else expit(_STEEPNESS * margin), float)[:, None]

        named = {name: self._over_classes(stage, cells) for name, stage in self.namers_.items()}
        network = self.network_.predict_proba(cells)
        network = np.eye(network.shape[1])[network.argmax(axis=1)] if hard else network
        other = named.get("other", named.get("blast", 0))
        blast = gate(_margin(self.blast_, cells) - self.threshold_)
        abnormal = np.where(
            _degenerate(cells)[:, None], named.get("smudge", other), blast * named.get("blast", 0) + (1 - blast) * other
        )
        rest = (
            network @ (self.network_.classes_[:, None] == self.classes_)
            + (network @ (self.network_.classes_ == _ABNORMAL))[:, None] * abnormal
        )
        basophil = gate(_margin(self.basophil_, cells))
        return np.asarray(basophil * named.get("basophil", 0) + (1 - basophil) * rest)

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        return self._through(cells, hard=False)

    def predict(self, cells: pd.DataFrame) -> Array:
        return np.asarray(self.classes_[self._through(cells, hard=True).argmax(axis=1)])

    def stages(self, cells: pd.DataFrame, labels: Array) -> dict[str, tuple[Array, Array]]:
        """The truth and the answer of each stage, on the cells that should reach it."""
        groups = _groups(labels)
        basophil, normal = groups == "basophil", np.isin(groups, _NORMAL)
        abnormal, network = ~basophil & ~normal, self.network_.predict(cells)
        candidates = abnormal & ~_degenerate(cells)
        return {
            "basophil": (basophil, _margin(self.basophil_, cells) > 0),
            "network": (np.where(normal, labels, _ABNORMAL)[~basophil], network[~basophil]),
            "abnormal": (abnormal[~basophil], network[~basophil] == _ABNORMAL),
            "degenerate": ((groups == "smudge")[abnormal], _degenerate(cells)[abnormal]),
            "blast": ((groups == "blast")[candidates], (_margin(self.blast_, cells) > self.threshold_)[candidates]),
        }
