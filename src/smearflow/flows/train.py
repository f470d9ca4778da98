"""The flows that train a classifier, and that score one.

Prefect sends the flow along with each task. So scikit-learn and MLflow are imported late, or every worker would too.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prefect import flow

from smearflow.classification import builtin
from smearflow.errors import InputError
from smearflow.evaluation.score import Score
from smearflow.inputs import labels as label_tables
from smearflow.runtime.workers import dask_workers
from smearflow.scale import check_pixel_size
from smearflow.storage.directory import open_directory

Labels = str | Path | list[str | Path]


@flow(name="train", persist_result=False)
def train(
    labels: Labels | None = None,
    store: str | Path = "",
    method: str = "adapt",
    name: str | None = None,
    segmenter: str | None = None,
    settings: dict[str, Any] | None = None,
    folds: int | None = None,
    pixel_size_um: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Score:
    """Test a method on labelled images, or on the store's corrections, and register it under `name`."""
    from smearflow.classification import methods
    from smearflow.experiments import method_runs
    from smearflow.experiments.extraction import Extractor
    from smearflow.tracking import registry

    if not store:
        raise InputError("Give the store in which to keep the run and the model.")
    check_pixel_size(pixel_size_um)
    chosen = methods.method(method, (settings or {}) | ({"segmenter": segmenter} if segmenter else {}))
    chosen.check_installed()
    if name is not None:
        registry.check_name(name)
    given = label_tables.read(labels if isinstance(labels, list) else [labels]) if labels else None
    directory = open_directory(store, create=given is not None)
    with dask_workers(workers, scheduler) as pool:
        return method_runs.train(Extractor(directory, pool, pixel_size_um), given, chosen, folds, name)


@flow(name="evaluate", persist_result=False)
def evaluate(
    labels: Labels,
    store: str | Path | None = None,
    model: str = builtin.NAME,
    segmenter: str | None = None,
    pixel_size_um: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> Score:
    """Score a model on labelled images: on those outside the `train` split, if the labels have a split."""
    from smearflow.experiments import method_runs
    from smearflow.experiments.extraction import Extractor

    check_pixel_size(pixel_size_um)
    given = label_tables.read(labels if isinstance(labels, list) else [labels])
    logged = store is not None or "MLFLOW_TRACKING_URI" in os.environ
    if model != builtin.NAME and not logged:
        raise InputError(f"Give the --store in which {model} was trained.")
    with ExitStack() as stack:
        directory = open_directory(store or stack.enter_context(TemporaryDirectory(prefix="smearflow-")), create=True)
        extractor = Extractor(directory, stack.enter_context(dask_workers(workers, scheduler)), pixel_size_um)
        return method_runs.evaluate(extractor, given, model, segmenter, logged=logged)
