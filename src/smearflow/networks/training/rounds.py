"""The two rounds in which the outlining network learns: from public labels and thresholds, then from itself too."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch

from smearflow.networks import shipped
from smearflow.networks.training import (
    cutouts,
    examples,
    fitting,
    public_labels,
    scenes,
    segmentation_network,
    self_labels,
    sources,
)
from smearflow.networks.training.cell_crops import lab_palettes
from smearflow.networks.training.examples import Example, InstanceMasks

_FIRST_ROUND_SHARE = 0.2
_STEPS_PER_SCENE, _MOST_SCENES = 2.5, 2500
_SOILED = ("barcelona", "hopkins", "erbil", "bccd", "marrow")
# The share of each pool in the batches of the first and the second round.
_SHARES = {
    "scene": (0.40, 0.30),
    "soiled": (0, 0.12),
    "no_smear": (0.02, 0.025),
    "barcelona": (0.05, 0.09),
    "hopkins": (0.09, 0.17),
    "marrow": (0.02, 0.03),
    "erbil": (0.13, 0.12),
    "jiangxi": (0.09, 0.09),
    "cellavision_blog": (0.10, 0.07),
    "bccd": (0.07, 0.07),
    "chula": (0.03, 0.04),
}


def _thresholded(real: list[Example]) -> Iterator[tuple[Example, InstanceMasks]]:
    for example in real:
        if example.lab in (*sources.ANALYSER_LABS, "chula"):
            outlines = cutouts.by_threshold(example)
            cutouts.state_outlines(example, outlines)
            yield example, outlines


def _self_labelled(teacher: Path, real: list[Example]) -> Iterator[tuple[Example, InstanceMasks]]:
    """Completes the examples in place, one at a time, since two copies of all would not fit in memory."""
    for index, example in enumerate(real):
        real[index], outlines = self_labels.complete(shipped.load(teacher), example)
        if outlines is not None and example.lab in (*sources.ANALYSER_LABS, "cellavision_blog"):
            yield real[index], replace(outlines, red=0 * outlines.red)  # red cells that touch would be cut out dented


def train(data: Path, leave_out: Collection[str], steps: int, checkpoints: Path, path: Path, log: fitting.Log) -> None:
    torch.manual_seed(0)
    model, rng = segmentation_network.SegmentationNetwork(), np.random.default_rng(0)
    palettes, real = lab_palettes(data, leave_out), list(public_labels.examples(data, leave_out))

    def run(number: int, pieces: dict[str, list[cutouts.Cutout]], steps: int, to: Path) -> None:
        @cache
        def pools() -> list[tuple[float, list[Example]]]:
            count = min(int(steps / _STEPS_PER_SCENE) + 1, _MOST_SCENES)
            found = {lab: [example for example in real if example.lab == lab] for lab in _SHARES}
            found["scene"] = [scenes.compose(rng, pieces) for _ in range(count)]
            hosts = [found[lab] for lab in _SOILED if found[lab] and number > 1] * (count // len(_SOILED))
            found["soiled"] = [scenes.soiled(rng, host[rng.integers(len(host))], pieces["platelet"]) for host in hosts]
            found["no_smear"] = [scenes.no_smear(rng) for _ in range(count // 6 + 1)]
            return [(_SHARES[name][number - 1], pool) for name, pool in found.items() if pool]

        segmentation_network.train(
            model,
            lambda: examples.batch(rng, pools(), palettes, segmentation_network.BATCH),
            max(steps, 1),
            checkpoints / f"outliner_{number}.pt",
            to,
            lambda step, values: log(step, {f"round_{number}_{name}": value for name, value in values.items()}),
        )

    teacher, first_steps = checkpoints / "outliner_1.onnx", round(steps * _FIRST_ROUND_SHARE)
    pieces = cutouts.collect(_thresholded(real))
    run(1, pieces, first_steps, teacher)
    run(2, pieces | cutouts.collect(_self_labelled(teacher, real)), steps - first_steps, path)
