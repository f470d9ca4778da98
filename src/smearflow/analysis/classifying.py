"""The second stage: classify each cell with the built-in network."""

from dataclasses import dataclass

import numpy as np

from smearflow.arrays import Array, Columns, Rgb
from smearflow.cell_types import LABELS
from smearflow.classification import builtin
from smearflow.networks import shipped

_NAMES = np.array(LABELS)


@dataclass(frozen=True)
class Classified:
    """The classifier's answers, with a row for each cell."""

    probabilities: Array  # (cells, LABELS)
    embeddings: Array
    unfamiliar: Array

    def columns(self) -> Columns:
        """As the columns of the store's `types` table."""
        label, confidence = builtin.decide(self.probabilities)
        return {
            "label": _NAMES[label],
            "confidence": confidence,
            "p_blast": self.probabilities[:, builtin.BLAST],
            "p_promyelocyte": self.probabilities[:, builtin.PROMYELOCYTE],
            "unfamiliar": self.unfamiliar,
            "probabilities": self.probabilities,
            "custom_label": np.full(len(label), None),
            "custom_confidence": np.full(len(label), np.nan),
        }


def crops(rgb: Rgb, cells: Columns, px_per_um: float) -> Array:
    """The classifier's crops, (cells, CROP_PX, CROP_PX, 3), around each cell's `crop_x` and `crop_y`.

    Parameters
    ----------
    rgb : (height, width, 3) uint8 array
    cells : dict of arrays
        With `crop_x` and `crop_y`, in pixels.
    px_per_um : float
        The image's scale.

    Returns
    -------
    (cells, 128, 128, 3) uint8 array
        Each 24 µm wide.

    Examples
    --------
    >>> centre = {"crop_x": np.array([50.0]), "crop_y": np.array([50.0])}
    >>> crops(np.zeros((100, 100, 3), np.uint8), centre, 4.0).shape
    (1, 128, 128, 3)
    """
    cut = [builtin.crop(rgb, *point, px_per_um) for point in zip(cells["crop_x"], cells["crop_y"], strict=True)]
    return np.array(cut, np.uint8).reshape(-1, shipped.CROP_PX, shipped.CROP_PX, 3)


def classify_crops(cut: Array) -> Classified:
    """Classify the cells in crops as `crops` cuts them.

    Parameters
    ----------
    cut : (cells, 128, 128, 3) uint8 array

    Returns
    -------
    Classified

    Examples
    --------
    >>> classify_crops(np.full((2, 128, 128, 3), 200, np.uint8)).probabilities.sum(axis=1).round(3).tolist()
    [1.0, 1.0]
    """
    network, calibration = builtin.load()
    logits, embeddings = builtin.raw_outputs(network, cut)
    unfamiliar = calibration.likeness(embeddings) < calibration.least_likeness
    return Classified(calibration.probabilities(logits).astype(np.float32), embeddings, unfamiliar)
