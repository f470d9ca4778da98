"""The default method: a logistic head on the built-in embedding, which keeps the types that it is not shown."""

import json
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from smearflow.arrays import Array
from smearflow.cell_types import LABELS, members, type_named
from smearflow.classification import builtin
from smearflow.classification.columns import BUILTIN_PROBABILITIES, EMBEDDING

# The share of the built-in probability that these types keep, if the user has no example of them.
_GUARDS = {"blast": 0.3, "promyelocyte": 1.0}
_ANCHOR_WEIGHT = 0.03  # of one of the user's cells
# The head follows the examples more closely, and gives the built-in model less of the vote, the more that one errs.
_AGREEMENT, _COST, _BUILTIN_SHARE = (0.3, 0.7), (100.0, 10.0), (0.0, 0.5)


def _decided(classes: Array, probabilities: Array) -> Array:
    is_blast = np.array([type_named(name) == "blast" for name in classes])
    blast = probabilities[:, is_blast].sum(axis=1) >= builtin.BLAST_THRESHOLD
    return np.asarray(classes[np.where(blast[:, None], probabilities * is_blast, probabilities).argmax(axis=1)])


class BuiltIn(ClassifierMixin, BaseEstimator):
    """The shipped network's own answer, for comparison. It learns nothing."""

    classes_ = np.array(LABELS)

    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        return self

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        return np.asarray(cells[BUILTIN_PROBABILITIES].to_numpy(np.float32))

    def predict(self, cells: pd.DataFrame) -> Array:
        return np.asarray(self.classes_[builtin.decide(self.predict_proba(cells))[0]])


class Adapt(ClassifierMixin, BaseEstimator):
    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        own = np.unique(labels)
        # Each built-in type answers to the user's class of that name, or else keeps its own.
        names = {
            label: next((name for name in own if label in members(type_named(name) or "")), label) for label in LABELS
        }
        anchors = json.loads(builtin.load()[0].metadata["anchors"])
        anchor_labels = np.array([names[label] for label, centres in anchors.items() for _ in centres])
        self.examples_ = normalize(cells[EMBEDDING].to_numpy(np.float32))
        values = np.vstack([self.examples_, normalize(np.concatenate(list(anchors.values())))])
        weights = np.r_[np.ones(len(labels)), np.full(len(anchor_labels), _ANCHOR_WEIGHT)]
        kinds = [members(type_named(name) or "") for name in labels]
        agreement = np.mean([said in kind for said, kind in zip(BuiltIn().predict(cells), kinds, strict=True)])
        cost, self.builtin_share_ = (float(np.interp(agreement, _AGREEMENT, ends)) for ends in (_COST, _BUILTIN_SHARE))
        self.head_ = LogisticRegression(C=cost, max_iter=500).fit(values, np.r_[labels, anchor_labels], weights)
        self.classes_ = self.head_.classes_
        self.from_builtin_ = np.array(
            [[label in members(type_named(name) or "") for name in self.classes_] for label in LABELS], float
        )
        self.guarded_ = np.isin(self.classes_, list(_GUARDS)) & ~np.isin(self.classes_, own)
        return self

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        head = self.head_.predict_proba(normalize(cells[EMBEDDING].to_numpy(np.float32)))
        before = cells[BUILTIN_PROBABILITIES].to_numpy(float) @ self.from_builtin_
        joined = np.where(
            self.from_builtin_.any(axis=0), head ** (1 - self.builtin_share_) * before**self.builtin_share_, head
        )
        # A laboratory that showed only normal cells must not teach that its look means "no blast".
        kept = (
            np.maximum(normalize(joined, "l1"), before * [_GUARDS.get(name, 0) for name in self.classes_])
            * self.guarded_
        )
        return np.asarray(
            kept + normalize(joined * ~self.guarded_ + 1e-12, "l1") * (1 - kept.sum(axis=1, keepdims=True)).clip(0)
        )

    def predict(self, cells: pd.DataFrame) -> Array:
        return _decided(self.classes_, self.predict_proba(cells))

    def has_seen_the_like(self, embeddings: Array) -> Array:
        """The user's own examples make cells familiar too."""
        return np.asarray((normalize(embeddings) @ self.examples_.T).max(axis=1) >= builtin.load()[1].least_likeness)
