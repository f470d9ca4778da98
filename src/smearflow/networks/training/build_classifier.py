"""Build the classifier: one network per fold, to calibrate and judge it by, and then the one that ships."""

import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import torch
from sklearn.cluster import KMeans

from smearflow.arrays import Array, Mask
from smearflow.cell_types import LABELS
from smearflow.networks import shipped
from smearflow.networks.export import to_onnx
from smearflow.networks.training import calibration, cell_crops, classifier, datasets, fitting
from smearflow.networks.training.cell_batches import CellBatches
from smearflow.networks.training.cell_crops import CellCrops
from smearflow.networks.training.datasets import DataSet

STEPS, QUICK_STEPS = 12_000, 3_400
PREDICTIONS = "predictions.parquet"
_FOLD_SHARE = 0.4  # of the steps of the network that ships
_LEAST_FOLDS = 2
_QUICK_TURNS, _QUICK_FOLD_SHARE = 4, 0.75
_ANCHORS, _STEPS_PER_ANCHOR_BATCH = 16, 100


@dataclass(frozen=True)
class Fold:
    """One network to train.

    Attributes
    ----------
    learnt : Mask
        The rows of the table of cells that it learns from.
    left_out : list of str
        The laboratories that it never sees.
    quick : bool
        Whether it has no teachers.
    start : str
        The fold, if any, whose weights it goes on from.
    """

    name: str
    learnt: Mask
    left_out: list[str]
    steps: int
    quick: bool = False
    start: str = ""


def _learnt(table: pd.DataFrame, left_out: list[str], turn: int, turns: int) -> Mask:
    """`train`, less some laboratories and one in `turns` of the others' patients, or pictures where none is named."""
    unit = table["sample"].where(table["sample"] != "", table.path).map(lambda name: zlib.crc32(name.encode()))
    rank = unit.groupby([table.lab, table.split]).rank(method="dense")
    return np.asarray((table.split == "train") & ~table.lab.isin(left_out) & (rank % turns != turn))


def plan_folds(table: pd.DataFrame, sets: Sequence[DataSet], steps: int, *, quick: bool = False) -> list[Fold]:
    """The folds of a table of labelled cells. The last learns from all of `train`.

    Each of the others leaves out one stand-in laboratory, and a share of every other's patients. A quick plan has
    one such fold, without the smaller half of the stand-ins, and the last network goes on from it.
    """
    stand_ins = [dataset.name for dataset in sets if dataset.leave_out_in_turn]
    is_train = (table.split == "train").to_numpy()
    if quick:
        smaller = sorted(stand_ins, key=lambda name: (table.lab == name).sum())[: len(stand_ins) // 2]
        first_steps = max(1, round(steps * _QUICK_FOLD_SHARE))
        first = Fold("fold_0", _learnt(table, smaller, 0, _QUICK_TURNS), smaller, first_steps, quick)
        return [first, Fold("all", is_train, [], max(1, steps - first_steps), quick, first.name)]
    turns, folds = max(_LEAST_FOLDS, len(stand_ins)), []
    for turn in range(turns):
        left_out = stand_ins[turn : turn + 1]
        learnt = _learnt(table, left_out, turn, turns)
        folds.append(Fold(f"fold_{turn}", learnt, left_out, max(1, round(steps * _FOLD_SHARE))))
    return [*folds, Fold("all", is_train, [], steps)]


@torch.no_grad()
def _anchors(model: classifier.FromPixels, batches: CellBatches, count: int) -> str:
    """For each type, the centres of its embeddings in `count` batches. They remind an adapted model of every type."""
    drawn = (batches.draw(classifier.BATCH) for _ in range(count))
    parts = zip(*((model.classifier(batch.rgb)[1], batch.allowed) for batch in drawn), strict=True)
    embeddings, allowed = (torch.cat(part).cpu().numpy() for part in parts)
    anchors = {}
    for index, label in enumerate(LABELS):
        if len(own := embeddings[allowed[:, index] & (allowed.sum(axis=1) <= 2)]):
            centres = KMeans(min(_ANCHORS, len(own)), random_state=0).fit(own).cluster_centers_
            anchors[label] = centres.astype(float).round(2).tolist()
    return json.dumps(anchors, separators=(",", ":"))


def train_fold(fold: Fold, cells: Callable[[], CellCrops], folder: Path, log: fitting.Log) -> dict[str, Array]:
    """Train one fold's network in `folder`, unless that is done, and return its outputs for every cell."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (path := folder / "outputs.npz").exists():
        torch.manual_seed(zlib.crc32(fold.name.encode()))

        def log_fold(step: int, values: dict[str, float]) -> None:
            log(step, {f"{fold.name}_{name}": value for name, value in values.items()})

        batches = CellBatches(cells(), np.flatnonzero(fold.learnt))
        if fold.quick:
            start = folder.with_name(fold.start) if fold.start else None
            model = classifier.train_quickly(batches, fold.steps, folder, log_fold, start)
        else:
            model = classifier.train(batches, fold.steps, folder, log_fold)
        logits, embeddings = classifier.outputs(model, cells().crops)
        anchors = _anchors(model, batches, 1 + fold.steps // _STEPS_PER_ANCHOR_BATCH)
        (folder / shipped.CLASSIFIER.name).write_bytes(to_onnx(model.cpu(), ["logits", "embedding"]))
        np.savez_compressed(
            draft := folder / "draft.npz",
            logits=logits,
            embeddings=embeddings.astype(np.float16),
            found=cells().table.found.to_numpy(),
            anchors=anchors,
        )
        draft.replace(path)
    with np.load(path) as saved:
        return dict(saved)


def run_folder(sets: Sequence[DataSet], out: Path, steps: int, *, quick: bool = False) -> Path:
    """The folder of checkpoints, named for all that decides the weights, so that only the same run resumes."""
    recipe = steps, quick, shipped.digest(shipped.SEGMENTATION), classifier.STUDENT, classifier.TEACHERS
    return out / f"classifier-{datasets.fingerprint(sets, *recipe)}"


def build(sets: Sequence[DataSet], out: Path, steps: int, log: fitting.Log, *, quick: bool = False) -> Path:
    """Write the calibrated classifier into the folder `out`, and return its path.

    Beside it goes PREDICTIONS: the answers for each cell from networks that did not learn from it.
    """
    table, folder = cell_crops.labelled_cells(sets), run_folder(sets, out, steps, quick=quick)
    cells = cache(lambda: cell_crops.prepare(table, shipped.SEGMENTATION))
    folds = plan_folds(table, sets, steps, quick=quick)
    outputs = [train_fold(fold, cells, folder / fold.name, log) for fold in folds]
    tested = [
        calibration.unseen_cells(table, fold.learnt, fold.left_out, output).assign(network=fold.name)
        for fold, output in zip(folds, outputs, strict=True)
    ]
    centres = calibration.embedding_centres(outputs[-1]["embeddings"][folds[-1].learnt])
    fitted, predictions = calibration.fit(pd.concat(tested, ignore_index=True), centres)
    predictions.to_parquet(out / PREDICTIONS)
    model = onnx.load(folder / folds[-1].name / shipped.CLASSIFIER.name)
    metadata = {"calibration": fitted.to_json(), "anchors": str(outputs[-1]["anchors"])}
    onnx.helper.set_model_props(model, metadata | {"screen": calibration.screen_rates(predictions)})
    onnx.save(model, path := out / shipped.CLASSIFIER.name)
    log(steps, calibration.figures(fitted, predictions))
    return path
