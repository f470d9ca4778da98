"""The shipped classifier of red cells' shapes."""

import json
from functools import cache

import numpy as np

from smearflow.arrays import Array
from smearflow.networks import shipped


def probabilities(descriptors: Array) -> Array:
    """(cells, SHAPES), from the (cells, descriptors) that `descriptors.measure` gives."""
    return shipped.load(shipped.RED_SHAPES)(descriptors)[0]


@cache
def to_blood() -> Array:
    """For each shape, how much commoner it is in ordinary blood than it was in training."""
    return np.array(json.loads(shipped.load(shipped.RED_SHAPES).metadata["to_blood"]), np.float32)
