"""The shipped classifier, with the calibration that was fitted beside it."""

import json
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import softmax

from smearflow.arrays import Array, Rgb
from smearflow.cell_types import GROUP_OF, GROUPS, LABELS
from smearflow.images.resample import square_around
from smearflow.networks import shipped

NAME = "builtin"
BLAST, PROMYELOCYTE, PLATELET = (LABELS.index(label) for label in ("blast", "promyelocyte", "platelet"))
_MEMBERSHIP = np.array([[GROUP_OF[label] == group for group in GROUPS] for label in LABELS], np.float32)


def crop(rgb: Rgb, x: float, y: float, px_per_um: float) -> Rgb:
    """What the classifier reads of the cell at a point, in pixels, of an image at `px_per_um`.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    x, y : float
        The cell's centre.
    px_per_um : float

    Returns
    -------
    (128, 128, 3) uint8 array
        24 µm wide, and mirrored past the edge.

    Examples
    --------
    >>> crop(np.zeros((300, 300, 3), np.uint8), 150, 150, 10.0).shape
    (128, 128, 3)
    """
    return square_around(rgb, x, y, shipped.CROP_UM * px_per_um, shipped.CROP_PX)


def raw_outputs(network: shipped.Network, crops: Array) -> tuple[Array, Array]:
    """The logits and the embeddings of crops, (cells, CROP_PX, CROP_PX, 3) in uint8.

    Parameters
    ----------
    network : Network
        A classifier.
    crops : (cells, 128, 128, 3) uint8 array

    Returns
    -------
    logits : (cells, 14) array
        Before calibration, in the order of LABELS.
    embeddings : (cells, 256) array
    """
    nothing = [np.empty((0, len(LABELS)), np.float32), np.empty((0, shipped.EMBEDDING_SIZE), np.float32)]
    passes = [network(one[None]) for one in crops]  # in a batch, its 8-bit layers would let one cell affect another
    logits, embeddings = map(np.concatenate, zip(nothing, *passes, strict=True))
    return logits, embeddings


@dataclass(frozen=True)
class Calibration:
    """All that turns the classifier's outputs into answers. It is fitted on cells that were held out of training.

    Attributes
    ----------
    temperature : float
        Divides the logits.
    bias : Array
        Is then added to each type's.
    centres : Array
        Of the training cells' embeddings, with unit length.
    least_likeness : float
        The cosine to the nearest centre below which a cell is unfamiliar.
    blast_threshold : float
        The probability from which a cell is called a blast. It is below a half, since a missed blast costs more
        than a false one.
    """

    temperature: float
    bias: Array
    centres: Array
    least_likeness: float
    blast_threshold: float

    @classmethod
    def from_json(cls, text: str) -> Calibration:
        """Read what `to_json` wrote."""
        fields = json.loads(text)
        return cls(**fields | {name: np.array(fields[name], np.float32) for name in ("bias", "centres")})

    def to_json(self) -> str:
        """As the classifier's file stores it."""
        return json.dumps({name: np.round(np.asarray(value, float), 4).tolist() for name, value in vars(self).items()})

    def probabilities(self, logits: Array) -> Array:
        """(cells, LABELS), from logits of that shape."""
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
    """The cosine from each embedding to the nearest of some centres, which have unit length.

    Parameters
    ----------
    embeddings : (cells, size) array
    centres : (centres, size) array

    Returns
    -------
    (cells,) array
        From -1 to 1.

    Examples
    --------
    >>> likeness(np.array([[3.0, 4.0]]), np.eye(2)).tolist()
    [0.8]
    """
    cosines: Array = (embeddings @ centres.T).max(axis=1) / np.linalg.norm(embeddings, axis=1)
    return cosines


@cache
def load() -> tuple[shipped.Network, Calibration]:
    """The shipped classifier and its calibration, loaded once."""
    network = shipped.load(shipped.CLASSIFIER)
    return network, Calibration.from_json(network.metadata["calibration"])


def decide(probabilities: Array) -> tuple[Array, Array]:
    """`Calibration.decide`, with the shipped calibration.

    Parameters
    ----------
    probabilities : (cells, 14) array
        In the order of LABELS.

    Returns
    -------
    label : (cells,) array
        Indexes of LABELS.
    confidence : (cells,) array
        The probability of the label's group.

    Examples
    --------
    >>> label, confidence = decide(np.eye(len(LABELS))[[BLAST]])
    >>> LABELS[label[0]], float(confidence[0])
    ('blast', 1.0)
    """
    return load()[1].decide(probabilities)
