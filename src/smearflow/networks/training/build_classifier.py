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

STEPS = 12_000
PREDICTIONS = "predictions.parquet"
_FOLD_SHARE = 0.4  # of the steps of the network that ships
_LEAST_FOLDS = 2
_ANCHORS, _STEPS_PER_ANCHOR_BATCH = 16, 100


@dataclass(frozen=True)
class Fold:
    """One network to train: the rows that it learns from, and the laboratory, if any, that it never sees."""

    name: str
    learnt: Mask
    left_out: str
    steps: int


def plan_folds(table: pd.DataFrame, sets: Sequence[DataSet], steps: int) -> list[Fold]:
    """The folds of a table of labelled cells. The last learns from all of `train`.

    Each of the others leaves out one stand-in laboratory, and a share of every other's patients, or of its pictures
    where patients are not known.
    """
    stand_ins = [dataset.name for dataset in sets if dataset.leave_out_in_turn]
    stand_ins += [""] * (_LEAST_FOLDS - len(stand_ins))
    is_train = (table.split == "train").to_numpy()
    unit = table["sample"].where(table["sample"] != "", table.path).map(lambda name: zlib.crc32(name.encode()))
    turn = unit.groupby([table.lab, table.split]).rank(method="dense").to_numpy() % len(stand_ins)
    fold_steps = max(1, round(steps * _FOLD_SHARE))
    folds = [
        Fold(f"fold_{number}", is_train & (turn != number) & (table.lab != lab).to_numpy(), lab, fold_steps)
        for number, lab in enumerate(stand_ins)
    ]
    return [*folds, Fold("all", is_train, "", steps)]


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


def run_folder(sets: Sequence[DataSet], out: Path, steps: int) -> Path:
    """The folder of checkpoints, named for all that decides the weights, so that only the same run resumes."""
    recipe = steps, shipped.digest(shipped.SEGMENTATION), classifier.STUDENT, classifier.TEACHERS
    return out / f"classifier-{datasets.fingerprint(sets, *recipe)}"


def build(sets: Sequence[DataSet], out: Path, steps: int, log: fitting.Log) -> Path:
    """Write the calibrated classifier into the folder `out`, and return its path.

    Beside it goes PREDICTIONS: the answers for each cell from networks that did not learn from it.
    """
    table, folder = cell_crops.labelled_cells(sets), run_folder(sets, out, steps)
    cells = cache(lambda: cell_crops.prepare(table, shipped.SEGMENTATION))
    folds = plan_folds(table, sets, steps)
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
