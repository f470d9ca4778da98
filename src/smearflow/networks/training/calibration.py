"""Fit the typing network's temperature and its test for unfamiliar cells, on cells that it did not learn from."""

import json
from pathlib import Path

import numpy as np
import onnx
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from smearflow.cell_types import GROUP_OF, LABELS
from smearflow.classification import builtin
from smearflow.networks import shipped
from smearflow.networks.training.cell_crops import CellCrops

_CENTRES, _ANCHORS = 96, 16
_UNFAMILIAR_SHARE = 0.015
# Training sees rare types far more often than blood holds them. These logs of a prior take part of that back.
_BIAS = {"band_neutrophil": 0.3, "segmented_neutrophil": 0.7, "eosinophil": -0.5, "basophil": -0.5}
_BIAS |= {"reactive_lymphocyte": -1.0, "erythroblast": -0.5}


def _anchors(network: shipped.Network, trained: CellCrops) -> str:
    """For each type, the centres of its embeddings over many looks. They remind an adapted model of every type."""
    crops, allowed = trained.batch(np.random.default_rng(0), min(5000, 4 * len(trained.cells)))
    _, embeddings = builtin.raw_outputs(network, crops)
    anchors = {}
    for index, label in enumerate(LABELS):
        if len(own := embeddings[allowed[:, index] & (allowed.sum(axis=1) == 1)]):
            anchors[label] = (
                KMeans(min(_ANCHORS, len(own)), random_state=0)
                .fit(own)
                .cluster_centers_.astype(float)
                .round(2)
                .tolist()
            )
    return json.dumps(anchors, separators=(",", ":"))


def calibrate(path: Path, trained: CellCrops, held_out: CellCrops) -> dict[str, float]:
    """Write the calibration into the ONNX file, and return figures on the held-out cells."""
    network = shipped.start(path)
    _, known = builtin.raw_outputs(network, trained.plain()[::3])
    logits, embeddings = builtin.raw_outputs(network, held_out.plain())
    groups = np.array([GROUP_OF[label] for label in LABELS])
    truth = groups[held_out.allowed.argmax(axis=1)]
    bias = np.array([_BIAS.get(label, 0) for label in LABELS])

    def loss(temperature: float) -> float:
        return -float(
            np.log((softmax(logits / temperature + bias, axis=1) * (groups == truth[:, None])).sum(axis=1)).mean()
        )

    temperature = float(minimize_scalar(loss, bounds=(0.3, 3), method="bounded").x)
    centres = normalize(KMeans(min(_CENTRES, len(known)), random_state=0).fit(normalize(known)).cluster_centers_)
    likeness = builtin.Calibration(temperature, bias, centres, 0).likeness(embeddings)
    calibration = builtin.Calibration(temperature, bias, centres, float(np.quantile(likeness, _UNFAMILIAR_SHARE)))
    model = onnx.load(path)
    onnx.helper.set_model_props(model, {"calibration": calibration.to_json(), "anchors": _anchors(network, trained)})
    onnx.save(model, path)
    right = groups[builtin.decide(calibration.probabilities(logits))[0]] == truth
    return {"temperature": temperature} | {
        f"held_out_accuracy_{lab}": float(right[held_out.labs == lab].mean()) for lab in set(held_out.labs)
    }
