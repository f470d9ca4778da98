"""The two rounds in which the outlining network learns: from public labels and thresholds, then from itself too."""

from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np
import torch

from smearflow import networks
from smearflow.training import cutouts, examples, fitting, outliner, public_labels, scenes, self_labels, sources
from smearflow.training.cell_crops import lab_palettes
from smearflow.training.examples import Example, Outlines

_FIRST_ROUND_SHARE = 0.2
_STEPS_PER_SCENE = 2.5
# The share of each pool in the batches of the first and the second round.
_SHARES = {
    "scene": (0.40, 0.30),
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


def train(data: Path, leave_out: Collection[str], steps: int, checkpoints: Path, path: Path, log: fitting.Log) -> None:
    torch.manual_seed(0)
    model, rng = outliner.Outliner(), np.random.default_rng(0)
    palettes = lab_palettes(data, leave_out)

    def run(number: int, real: Sequence[Example], outlined: list[tuple[Example, Outlines]], steps: int, to: Path) -> None:
        pieces = cutouts.collect(outlined)
        count = min(int(steps / _STEPS_PER_SCENE) + 1, 2500)
        pools = {lab: [example for example in real if example.lab == lab] for lab in _SHARES}
        pools["scene"] = [scenes.compose(rng, pieces) for _ in range(count)]
        pools["no_smear"] = [scenes.no_smear(rng) for _ in range(count // 6 + 1)]
        shared = [(_SHARES[name][number - 1], pool) for name, pool in pools.items() if pool]
        outliner.train(
            model,
            lambda: examples.batch(rng, shared, palettes, outliner.BATCH),
            steps,
            checkpoints / f"outliner_{number}.pt",
            to,
            lambda step, values: log(step, {f"round_{number}_{name}": value for name, value in values.items()}),
        )

    real = list(public_labels.examples(data, leave_out))
    thresholded = [(example, cutouts.by_threshold(example)) for example in real if example.lab in (*sources.ANALYSER_LABS, "chula")]
    for example, outlines in thresholded:
        cutouts.state_outlines(example, outlines)
    teacher = checkpoints / "outliner_1.onnx"
    run(1, real, thresholded, max(1, round(steps * _FIRST_ROUND_SHARE)), teacher)

    completed = [self_labels.complete(networks.load(teacher), example) for example in real]
    outlined = [
        (example, Outlines(outlines.white, outlines.nucleus, 0 * outlines.red, outlines.platelet))
        for example, outlines in completed
        if outlines is not None and example.lab in (*sources.ANALYSER_LABS, "cellavision_blog")
    ]
    lone_red = [(example, Outlines(0 * o.white, o.nucleus, o.red, 0 * o.platelet)) for example, o in thresholded]
    run(2, [example for example, _ in completed], outlined + lone_red, max(1, round(steps * (1 - _FIRST_ROUND_SHARE))), path)
