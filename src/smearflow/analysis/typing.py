"""The second stage: type each cell with the built-in network."""

from dataclasses import dataclass

import numpy as np

from smearflow import networks
from smearflow.arrays import Array, Columns, Rgb
from smearflow.cell_types import LABELS
from smearflow.classification import builtin

_NAMES = np.array(LABELS)


@dataclass(frozen=True)
class Typed:
    probabilities: Array  # (cells, LABELS)
    embeddings: Array
    unfamiliar: Array

    def columns(self) -> Columns:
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
    cut = [builtin.crop(rgb, *point, px_per_um) for point in zip(cells["crop_x"], cells["crop_y"], strict=True)]
    return np.array(cut, np.uint8).reshape(-1, networks.CROP_PX, networks.CROP_PX, 3)


def type_crops(cut: Array) -> Typed:
    network, calibration = builtin.load()
    logits, embeddings = builtin.raw_outputs(network, cut)
    unfamiliar = calibration.likeness(embeddings) < calibration.least_likeness
    return Typed(calibration.probabilities(logits).astype(np.float32), embeddings, unfamiliar)
