"""The shipped classifier of red cells' shapes."""

import json
from functools import cache

import numpy as np

from smearflow.arrays import Array
from smearflow.networks import shipped


def probabilities(descriptors: Array) -> Array:
    """Classify red cells by shape.

    Parameters
    ----------
    descriptors : (cells, n) float32 array
        As `descriptors.measure` gives them.

    Returns
    -------
    (cells, 12) float array
        The probability of each of SHAPES, at the shapes' rates in training.
    """
    return shipped.load(shipped.RED_SHAPES)(descriptors)[0]


@cache
def to_blood() -> Array:
    """For each shape, how much commoner it is in ordinary blood than it was in training.

    Returns
    -------
    (12,) float32 array
        Factors, in the order of SHAPES.
    """
    return np.array(json.loads(shipped.load(shipped.RED_SHAPES).metadata["to_blood"]), np.float32)
