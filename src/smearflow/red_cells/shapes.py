"""The red cell shape classifier: the layers of a small scikit-learn perceptron, applied with NumPy."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import softmax

from smearflow.arrays import Array
from smearflow.networks import shipped


@dataclass(frozen=True)
class ShapeClassifier:
    hidden_weights: Array
    hidden_bias: Array
    output_weights: Array
    output_bias: Array
    to_blood: Array  # per shape: how much commoner it is in ordinary blood than it was in training

    def probabilities(self, descriptors: Array) -> Array:
        hidden = np.maximum(descriptors @ self.hidden_weights + self.hidden_bias, 0)
        probabilities: Array = softmax(hidden @ self.output_weights + self.output_bias, axis=1)
        return probabilities

    def save(self, path: Path) -> None:
        np.savez_compressed(
            path, allow_pickle=False, **{name: value.astype(np.float32) for name, value in vars(self).items()}
        )


@cache
def load() -> ShapeClassifier:
    with np.load(shipped.RED_SHAPES) as arrays:
        return ShapeClassifier(**arrays)
