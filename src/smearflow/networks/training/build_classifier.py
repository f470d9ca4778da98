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

STEPS, QUICK_STEPS = 12_000, 7_000
PREDICTIONS = "predictions.parquet"
_FOLD_SHARE = 0.4  # of the steps of the network that ships
_LEAST_FOLDS = 2
_QUICK_FOLD_SHARE = 0.3  # of all the steps
_TURNS_OF_PICTURES = 6  # in a set that names no patients, a fold leaves out one picture in so many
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
    starts : tuple of str
        The folds, if any, from whose mean weights it goes on.
    """

    name: str
    learnt: Mask
    left_out: list[str]
    steps: int
    quick: bool = False
    starts: tuple[str, ...] = ()


def _learnt(table: pd.DataFrame, left_out: list[str], turn: int, turns: int) -> Mask:
    """`train`, less some laboratories and one in `turns` of the others' patients, or some pictures if none is named."""
    is_named = table["sample"] != ""
    unit = table["sample"].where(is_named, table.path).map(lambda name: zlib.crc32(name.encode()))
    rank = unit.groupby([table.lab, table.split]).rank(method="dense")
    is_held_out = rank % np.where(is_named, turns, max(turns, _TURNS_OF_PICTURES)) == turn
    return np.asarray((table.split == "train") & ~table.lab.isin(left_out) & ~is_held_out)


def plan_folds(table: pd.DataFrame, sets: Sequence[DataSet], steps: int, *, quick: bool = False) -> list[Fold]:
    """The folds of a table of labelled cells. The last learns from all of `train`.

    Each of the others leaves out one stand-in laboratory, and a share of every other's patients. A quick plan has
    two such folds, each without half of the stand-ins. Its last network goes on from their mean, so that none of
    the `steps` is spent on judging alone.
    """
    stand_ins = [dataset.name for dataset in sets if dataset.leave_out_in_turn]
    turns = _LEAST_FOLDS if quick else max(_LEAST_FOLDS, len(stand_ins))
    fold_steps = max(1, round(steps * (_QUICK_FOLD_SHARE if quick else _FOLD_SHARE)))
    folds = []
    for turn, names in enumerate(np.array_split(stand_ins, turns)):
        left_out = names.tolist()
        folds.append(Fold(f"fold_{turn}", _learnt(table, left_out, turn, turns), left_out, fold_steps, quick))
    is_train = (table.split == "train").to_numpy()
    if not quick:
        return [*folds, Fold("all", is_train, [], steps)]
    last_steps = max(1, steps - turns * fold_steps)
    return [*folds, Fold("all", is_train, [], last_steps, quick, tuple(fold.name for fold in folds))]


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
            starts = [folder.with_name(name) for name in fold.starts]
            model = classifier.train_quickly(batches, fold.steps, folder, log_fold, starts)
        else:
            model = classifier.train(batches, fold.steps, folder, log_fold)
        logits, embeddings = classifier.outputs(model, cells().crops)
        anchors = _anchors(model, batches, 1 + fold.steps // _STEPS_PER_ANCHOR_BATCH)
        (folder / shipped.CLASSIFIER.name).write_bytes(to_onnx(model.cpu(), ["logits", "embedding"], int8=True))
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
