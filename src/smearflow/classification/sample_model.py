"""A model of a sample's label: each cell votes by its embedding, and the votes are averaged.

Applying one needs NumPy and SciPy only. `sample_fitting` fits it.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy.special import softmax

from smearflow.arrays import Array
from smearflow.cell_types import LABELS

FILE = "sample-model.json"
SHIPPED_APL = Path(__file__).with_name("apl.json")
SUSPICIOUS = 0.5  # the score from which `apl_score` is worded as a suspicion
_LEAST_WEIGHT = 0.1  # below this a cell has no vote, or hundreds of mature cells would outvote a few blasts


def vote_weights(probabilities: Array, cell_types: tuple[str, ...]) -> Array:
    """How much each cell's vote counts: its probability of being one of the types.

    Parameters
    ----------
    probabilities : (cells, 14) array
        In the order of `LABELS`.
    cell_types : tuple of str
        The types that vote.

    Returns
    -------
    (cells,) float array
        From 0 to 1. A very small weight becomes 0.

    Examples
    --------
    >>> vote_weights(np.eye(14)[[LABELS.index("blast"), LABELS.index("monocyte")]], ("blast",)).tolist()
    [1.0, 0.0]
    """
    weights = probabilities[:, np.isin(LABELS, cell_types)].sum(axis=1)
    return np.where(weights >= _LEAST_WEIGHT, weights, 0.0)


@dataclass(frozen=True)
class SampleCells:
    """The counted cells of some samples."""

    sample: Array  # which one each cell is of
    embeddings: Array
    probabilities: Array  # (cells, LABELS)
    unfamiliar: Array

    def take(self, rows: Array) -> SampleCells:
        """Only the cells at some positions."""
        return SampleCells(*(values[rows] for values in vars(self).values()))


@dataclass(frozen=True)
class SampleModel:
    """A linear classifier of cells, and how its answers are joined into one for their sample."""

    classes: tuple[str, ...]  # of two, the score is the probability of the second
    coefficients: Array  # (classes, embedding)
    intercepts: Array
    cell_types: tuple[str, ...]  # those that vote
    least_cells: int  # of those types, for there to be a score
    most_unfamiliar: float  # the share of the votes that may come from unfamiliar cells
    sharpness: float  # an average of votes is less sure than it may be
    classifier: str  # the digest of the network whose embedding it reads

    def votes(self, embeddings: Array) -> Array:
        """(cells, classes): the probabilities that each cell alone gives."""
        return np.asarray(softmax(embeddings @ self.coefficients.T + self.intercepts, axis=1))

    def probabilities(self, embeddings: Array, weights: Array) -> Array:
        """The probability of each class for one sample, if the classes were equally common.

        Parameters
        ----------
        embeddings : (cells, 256) array
        weights : (cells,) array
            From `vote_weights`. A sample in which no cell has a vote gets the same probability for every class.
        """
        total = weights @ self.votes(embeddings) + 1e-6
        return np.asarray(softmax(self.sharpness * np.log(total)))

    def why_no_score(self, weights: Array, unfamiliar: Array) -> str:
        """Why a sample with these cells cannot be judged, as a sentence, or an empty string."""
        if (voters := np.count_nonzero(weights >= 0.5)) < self.least_cells:
            return f"It has {voters} of the cells that the model judges by, and needs {self.least_cells}."
        if np.average(unfamiliar, weights=weights) > self.most_unfamiliar + 1e-6:
            return "Most of the cells that it judges by are unlike those that the classifier knows."
        return ""

    def scored_class(self, probabilities: Array) -> int:
        """The class whose probability is the score: the second of two, or else the likeliest."""
        return 1 if len(self.classes) == 2 else int(probabilities.argmax())

    def to_json(self) -> bytes:
        """The model as a file."""
        numbers = {name: np.round(getattr(self, name), 5).tolist() for name in ("coefficients", "intercepts")}
        return json.dumps(vars(self) | numbers).encode() + b"\n"

    @classmethod
    def from_json(cls, content: bytes) -> SampleModel:
        """Read what `to_json` wrote."""
        fields = json.loads(content)
        fields |= {name: np.array(fields[name]) for name in ("coefficients", "intercepts")}
        fields |= {name: tuple(fields[name]) for name in ("classes", "cell_types")}
        return cls(**fields)


@cache
def shipped_apl() -> SampleModel:
    """The model behind `apl_score`: acute promyelocytic against other acute myeloid leukaemia."""
    return SampleModel.from_json(SHIPPED_APL.read_bytes())
