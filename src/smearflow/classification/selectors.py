"""Feature selection by information theory, as scikit-learn transformers."""

from typing import Self

import numpy as np
from scipy.special import entr
from sklearn.base import BaseEstimator, TransformerMixin

from smearflow.arrays import Array


def _bins(values: Array, count: int) -> Array:
    """(features, rows): each value's quantile bin."""
    edges = np.quantile(values, np.linspace(0, 1, count + 1)[1:-1], axis=0)
    return np.ascontiguousarray(sum((values > edge for edge in edges), np.zeros(values.shape, np.int32)).T)


def _counts(bins: Array, count: int, context: Array) -> Array:
    """(features, bins, contexts): how many rows have each pair of bin and context."""
    size = int(context.max()) + 1
    keys = (bins + count * np.arange(len(bins), dtype=np.int32)[:, None]) * size + context.astype(np.int32)
    return np.bincount(keys.ravel(), minlength=len(bins) * count * size).reshape(len(bins), count, size)


def _entropy_given(bins: Array, count: int, context: Array) -> Array:
    """H(feature | context) of each feature, in nats."""
    rows = bins.shape[1]
    entropy: Array = (
        entr(_counts(bins, count, context) / rows).sum(axis=(1, 2)) - entr(np.bincount(context) / rows).sum()
    )
    return entropy


class _Ranking(TransformerMixin, BaseEstimator):
    def __init__(self, count: int) -> None:
        self.count = count

    def _rank(self, values: Array, classes: Array) -> Array:
        raise NotImplementedError

    def fit(self, values: Array, labels: Array) -> Self:
        self.chosen_ = self._rank(np.asarray(values), np.unique(labels, return_inverse=True)[1])[: self.count]
        return self

    def transform(self, values: Array) -> Array:
        return np.asarray(values)[:, self.chosen_]


class ConditionalMutualInformation(_Ranking):
    """Fleuret's CMIM: next comes the feature that tells most about the class beyond any one already chosen."""

    def _rank(self, values: Array, classes: Array) -> Array:
        count, kinds = 4, classes.max() + 1
        bins, chosen = _bins(values, count), []
        scores = _entropy_given(bins, count, 0 * classes) - _entropy_given(bins, count, classes)
        for _ in range(min(self.count, len(bins))):
            chosen.append(int(scores.argmax()))
            given = bins[chosen[-1]]
            scores = np.minimum(
                scores, _entropy_given(bins, count, given) - _entropy_given(bins, count, given * kinds + classes)
            )
            scores[chosen[-1]] = -np.inf
        return np.array(chosen)


class GainRatio(_Ranking):
    """Quinlan's gain ratio, of each feature's most informative split in two."""

    def _rank(self, values: Array, classes: Array) -> Array:
        below = _counts(_bins(values, 16), 16, classes).cumsum(axis=1) / len(classes)
        sides = np.stack([below[:, :-1], below[:, -1:] - below[:, :-1]]).clip(0)
        split = entr(sides.sum(axis=3)).sum(axis=0)
        gain = entr(below[0, -1]).sum() - (entr(sides).sum(axis=(0, 3)) - split)
        best = gain.argmax(axis=1)[:, None]
        ratio = np.take_along_axis(gain / np.maximum(split, 1e-6), best, axis=1)[:, 0]
        return np.argsort(-ratio, kind="stable")


SELECTORS = {"cmim": ConditionalMutualInformation, "gain-ratio": GainRatio}
