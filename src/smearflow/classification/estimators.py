"""The general classifiers, each behind imputation, scaling and any selection, all fitted inside the fold."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from smearflow.arrays import Array

_INNER_FOLDS = 3
_COSTS = {"linear": [0.01, 1.0], "rbf": [1.0, 10.0, 100.0]}


class TunedSvm(ClassifierMixin, BaseEstimator):
    """An SVM whose cost is chosen, and whose probabilities are scaled, on inner folds of what it is given."""

    def __init__(self, kernel: str) -> None:
        self.kernel = kernel

    def fit(self, values: Array, labels: Array) -> Self:
        self.classes_, counts = np.unique(labels, return_counts=True)
        svm = SVC(kernel=self.kernel)
        if counts.min() >= _INNER_FOLDS:
            svm.set_params(
                **GridSearchCV(svm, {"C": _COSTS[self.kernel]}, cv=_INNER_FOLDS, refit=False)
                .fit(values, labels)
                .best_params_
            )
            self.svm_ = CalibratedClassifierCV(svm, method="temperature", cv=_INNER_FOLDS, ensemble=False).fit(
                values, labels
            )
        else:
            everything = [(np.arange(len(labels)),) * 2]
            self.svm_ = CalibratedClassifierCV(
                FrozenEstimator(svm.fit(values, labels)), method="temperature", cv=everything
            ).fit(values, labels)
        return self

    def predict_proba(self, values: Array) -> Array:
        return np.asarray(self.svm_.predict_proba(values))

    def predict(self, values: Array) -> Array:
        return np.asarray(self.classes_[self.predict_proba(values).argmax(axis=1)])


ESTIMATORS: dict[str, Callable[[], Any]] = {
    "rbf-svm": lambda: TunedSvm("rbf"),
    "linear-svm": lambda: TunedSvm("linear"),
    "knn": lambda: KNeighborsClassifier(3, algorithm="brute"),
    "mlp": lambda: MLPClassifier((64,), max_iter=300, random_state=0),
    "deep-mlp": lambda: MLPClassifier((128, 64, 32), max_iter=300, random_state=0),
    "forest": lambda: RandomForestClassifier(100, random_state=0),
    "logistic": lambda: LogisticRegression(max_iter=500),
}


def scaled(*steps: Any) -> Pipeline:
    """A pipeline that fills missing values with the median and standardises, and then runs the steps.

    Parameters
    ----------
    *steps : scikit-learn transformers, and perhaps an estimator last

    Returns
    -------
    sklearn.pipeline.Pipeline
        Not yet fitted.

    Examples
    --------
    >>> scaled().fit_transform([[1.0], [float("nan")], [3.0]]).ravel().round(2).tolist()
    [-1.22, 0.0, 1.22]
    """
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler(), *steps)
