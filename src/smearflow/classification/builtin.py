"""The shipped typing network, with the calibration that was fitted beside it."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from smearflow.arrays import Array, Rgb
from smearflow.cell_types import GROUP_OF, GROUPS, LABELS
from smearflow.images.colour import white_balanced
from smearflow.images.resample import square_around
from smearflow.networks import shipped

NAME = "builtin"
BLAST, PROMYELOCYTE, PLATELET = (LABELS.index(label) for label in ("blast", "promyelocyte", "platelet"))
BLAST_THRESHOLD = 0.15  # below a half, since a missed blast costs more than a false one
_MEMBERSHIP = np.array([[GROUP_OF[label] == group for group in GROUPS] for label in LABELS], np.float32)
_CELLS_PER_PASS = 4  # more would leave the processor's cache


def crop(rgb: Rgb, x: float, y: float, px_per_um: float) -> Rgb:
    return square_around(rgb, x, y, shipped.CROP_UM * px_per_um, shipped.CROP_PX)


def raw_outputs(network: shipped.Network, crops: Array) -> tuple[Array, Array]:
    """Logits and embeddings, averaged over each crop as it is and turned about its other diagonal."""
    logits, embeddings = [np.empty((0, len(LABELS)), np.float32)], [np.empty((0, shipped.EMBEDDING_SIZE), np.float32)]
    for start in range(0, len(crops), _CELLS_PER_PASS):
        some = np.stack([white_balanced(crop) for crop in crops[start : start + _CELLS_PER_PASS]])
        outputs = network(np.concatenate([some, some[:, ::-1, ::-1].swapaxes(1, 2)]))
        for collected, output in zip((logits, embeddings), outputs, strict=True):
            collected.append((output[: len(some)] + output[len(some) :]) / 2)
    return np.concatenate(logits), np.concatenate(embeddings)


@dataclass(frozen=True)
class Calibration:
    temperature: float
    bias: Array  # per type
    centres: Array  # of the training cells' embeddings, of unit length
    least_likeness: float
    blast_threshold: float = BLAST_THRESHOLD

    @classmethod
    def from_json(cls, text: str) -> Calibration:
        fields = json.loads(text)
        bias, centres = (np.array(fields[name], np.float32) for name in ("bias", "centres"))
        return cls(fields["temperature"], bias, centres, fields["least_likeness"])

    def to_json(self) -> str:
        return json.dumps({name: np.round(np.asarray(value, float), 4).tolist() for name, value in vars(self).items()})

    def probabilities(self, logits: Array) -> Array:
        probabilities: Array = softmax(logits / self.temperature + self.bias, axis=1)
        return probabilities

    def likeness(self, embeddings: Array) -> Array:
        """How like the training cells each embedding is."""
        return likeness(embeddings, self.centres)

    def decide(self, probabilities: Array) -> tuple[Array, Array]:
        """Each cell's type, as an index of LABELS, and the probability of its group.

        The likeliest group wins, then its likeliest member; but a blast needs only `blast_threshold`.
        """
        by_group = probabilities @ _MEMBERSHIP
        group = np.where(
            probabilities[:, BLAST] >= self.blast_threshold, GROUPS.index("blast"), by_group.argmax(axis=1)
        )
        return (probabilities * _MEMBERSHIP.T[group]).argmax(axis=1), by_group[np.arange(len(group)), group]


def likeness(embeddings: Array, centres: Array) -> Array:
    """The cosine from each embedding to the nearest of some centres, which have unit length."""
    cosines: Array = (embeddings @ centres.T).max(axis=1) / np.linalg.norm(embeddings, axis=1)
    return cosines


@cache
def load() -> tuple[shipped.Network, Calibration]:
    network = shipped.load(shipped.CLASSIFIER)
    return network, Calibration.from_json(network.metadata["calibration"])


def decide(probabilities: Array) -> tuple[Array, Array]:
    """`Calibration.decide`, with the shipped calibration."""
    return load()[1].decide(probabilities)
