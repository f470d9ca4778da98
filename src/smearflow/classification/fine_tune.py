"""A CNN on each cell's crop, trained together with its measurements. Fitting needs torch; applying needs only ONNX."""

from functools import lru_cache
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin

from smearflow.arrays import Array
from smearflow.classification.columns import CROP
from smearflow.classification.crops import decoded
from smearflow.classification.estimators import scaled
from smearflow.networks import shipped

_start = lru_cache(1)(shipped.start)


class FineTune(ClassifierMixin, BaseEstimator):
    """Reads the column CROP, as `crops.stored_crop` makes it, and takes all other columns for measurements."""

    def __init__(self, backbone: str, epochs: int) -> None:
        self.backbone, self.epochs = backbone, epochs

    def _measurements(self, cells: pd.DataFrame) -> Array:
        if self.scaler_ is None:
            return np.zeros((len(cells), 1), np.float32)
        return np.asarray(self.scaler_.transform(cells.drop(columns=CROP)).clip(-5, 5), np.float32)

    def fit(self, cells: pd.DataFrame, labels: Array) -> Self:
        from smearflow.classification import backbones

        self.classes_, targets = np.unique(labels, return_inverse=True)
        self.scaler_ = scaled().fit(cells.drop(columns=CROP)) if cells.shape[1] > 1 else None
        onnx = backbones.fine_tune(self.backbone, decoded(cells[CROP]), self._measurements(cells), targets, self.epochs)
        self.onnx_ = np.frombuffer(onnx, np.uint8)
        return self

    def predict_proba(self, cells: pd.DataFrame) -> Array:
        network = _start(self.onnx_.tobytes())
        parts = (cells.iloc[start : start + 8] for start in range(0, len(cells), 8))
        return np.concatenate(
            [softmax(network(decoded(part[CROP]), measurements=self._measurements(part))[0], axis=1) for part in parts]
        )

    def predict(self, cells: pd.DataFrame) -> Array:
        return np.asarray(self.classes_[self.predict_proba(cells).argmax(axis=1)])
