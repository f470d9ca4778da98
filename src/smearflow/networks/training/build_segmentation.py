"""Build the segmentation network in two rounds: from public labels and thresholds, then from its own answers too."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from smearflow.errors import InputError
from smearflow.images.resample import square_around
from smearflow.networks import shipped
from smearflow.networks.training import (
    cutouts,
    datasets,
    examples,
    field_batches,
    fitting,
    parallel,
    public_labels,
    scenes,
    segmentation_network,
    self_labels,
)
from smearflow.networks.training.cutouts import Cutout
from smearflow.networks.training.datasets import ANALYSER, CUT_OUT, DataSet
from smearflow.networks.training.density import Palette
from smearflow.networks.training.examples import PX_PER_UM, Example

STEPS = 18_000
_FIRST_ROUND_SHARE = 0.25
_MOST_SCENES, _SCENES_PER_JOB, _CUTOUTS_PER_JOB = 3000, 100, 150
# The share of each pool in the batches of the first and the second round.
_REAL, _COMPOSED, _SOILED, _TIGHT, _NO_SMEAR = (0.56, 0.64), (0.4, 0.25), (0, 0.1), (0.03, 0.05), (0.02, 0.025)
_OUTLINED_BY_PEOPLE = 2.5  # how much more a set with masks or boxes is shown

_Labelled = tuple[Example, list[tuple[str, Cutout]]]


def _thresholded(example: Example) -> _Labelled:
    has_points = not example.label and example.known[..., shipped.WHITE].mean() < 127
    has_mask = example.known[..., shipped.WHITE].all()
    if has_mask or not (example.kind == ANALYSER or has_points):
        return example, []
    outlines = cutouts.by_threshold(example)
    cutouts.state_outlines(example, outlines)
    return example, cutouts.cut(example, outlines)


def _self_labelled(first_network: Path, example: Example) -> _Labelled:
    example, outlines = self_labels.complete(shipped.load(first_network), example)
    if outlines is None or example.kind != ANALYSER:
        return example, []
    return example, cutouts.cut(example, replace(outlines, red=0 * outlines.red))  # those that touch would be dented


def _update(real: list[Example], results: Iterator[_Labelled]) -> dict[str, list[Cutout]]:
    """Replace the examples one at a time, since two copies of all may not fit in memory, and gather the cut-outs."""
    found = []
    for index, (example, own) in enumerate(results):
        real[index] = example
        found += own
    return cutouts.by_kind(found)


def _palette(dataset: DataSet, real: list[Example]) -> Palette:
    crops = []
    for example in [example for example in real if example.lab == dataset.name][:200]:
        if len(places := np.argwhere(example.target[..., shipped.WHITE] > 127)):
            y, x = places.mean(axis=0)
            crops.append(square_around(example.rgb, x, y, 26 * PX_PER_UM, 128))
    return Palette.of(crops)


def _synthetic(
    seed: int, count: int, pieces: dict[str, list[Cutout]], hosts: list[Example]
) -> tuple[list[Example], ...]:
    rng = np.random.default_rng(seed)
    return (
        [scenes.compose(rng, pieces) for _ in range(count)],
        [scenes.soiled(rng, host, pieces["platelet"]) for host in hosts],
        [scenes.no_smear(rng) for _ in range(count // 6 + 1)],
    )


def _pools(
    stage: int, sets: Sequence[DataSet], real: list[Example], pieces: dict[str, list[Cutout]], count: int
) -> field_batches.Pools:
    """The examples of the first (0) or the second (1) round, with `count` composed scenes."""
    rng = np.random.default_rng(stage)
    by_lab = [[example for example in real if example.lab == one.name and example.known.any()] for one in sets]
    shares = np.array([one.weight * len(pool) ** 0.25 for one, pool in zip(sets, by_lab, strict=True)])
    for index, one in enumerate(sets):
        if datasets.read_table([one], "labels")["mask"].any() or len(datasets.read_table([one], "boxes")):
            shares[index] *= _OUTLINED_BY_PEOPLE
    shares /= shares.sum()

    def on_glass(size: int) -> list[Example]:
        drawn = (by_lab[at][rng.integers(len(by_lab[at]))] for at in rng.choice(len(sets), size, p=shares))
        return [example for example in drawn if example.kind != CUT_OUT]

    def jobs() -> Iterator[tuple[object, ...]]:
        for start in range(0, count, _SCENES_PER_JOB):
            size = min(_SCENES_PER_JOB, count - start)
            some = {
                kind: [own[at] for at in rng.permutation(len(own))[:_CUTOUTS_PER_JOB]] for kind, own in pieces.items()
            }
            yield int(rng.integers(2**31)), size, some, on_glass(size if _SOILED[stage] else 0)

    made = zip(*parallel.starmap(_synthetic, list(jobs())), strict=True)
    composed, soiled, no_smear = ([example for part in parts for example in part] for parts in made)
    tight = [cropped for example in on_glass(count) if (cropped := examples.cropped_to_cell(rng, example))]
    pools = [(_COMPOSED, composed), (_SOILED, soiled), (_TIGHT, tight), (_NO_SMEAR, no_smear)]
    weighed = [(share[stage], pool) for share, pool in pools] + list(zip(_REAL[stage] * shares, by_lab, strict=True))
    return [(share, pool) for share, pool in weighed if pool]


def build(sets: Sequence[DataSet], out: Path, steps: int, log: fitting.Log) -> Path:
    """Write the segmentation network into the folder `out`, and return its path.

    Checkpoints go into a folder that is named for the sets' contents and `steps`, so that only the same run resumes.
    """
    torch.manual_seed(0)
    folder = out / f"segmentation-{datasets.fingerprint(sets, steps)}"
    folder.mkdir(parents=True, exist_ok=True)
    model, real = segmentation_network.SegmentationNetwork(), list(public_labels.examples(sets))

    def run(stage: int, pieces: dict[str, list[Cutout]], steps: int, path: Path) -> None:
        def log_round(step: int, values: dict[str, float]) -> None:
            log(step, {f"round_{stage + 1}_{name}": value for name, value in values.items()})

        palettes = {one.name: _palette(one, real) for one in sets if one.kind != CUT_OUT}
        batches = field_batches.batches(_pools(stage, sets, real, pieces, min(steps, _MOST_SCENES)), palettes)
        path.write_bytes(segmentation_network.train(model, batches, steps, folder / f"round_{stage + 1}.pt", log_round))

    pieces = _update(real, parallel.starmap(_thresholded, ((example,) for example in real)))
    if not ({"red", "platelet"} < pieces.keys()):
        raise InputError("Scenes are composed from cells on clean glass, so one set must be of the kind `analyser`.")
    first_network, first_steps = folder / "round_1.onnx", max(1, round(steps * _FIRST_ROUND_SHARE))
    run(0, pieces, first_steps, first_network)
    pieces |= _update(real, parallel.starmap(_self_labelled, ((first_network, example) for example in real)))
    run(1, pieces, max(1, steps - first_steps), path := out / shipped.SEGMENTATION.name)
    return path
