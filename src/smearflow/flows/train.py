"""The flows that train a classifier, and that score one.

Prefect sends the flow along with each task. So scikit-learn and MLflow are imported late, or every worker would too.
"""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from smearflow.classification import builtin, model_names
from smearflow.errors import InputError
from smearflow.evaluation.score import Score
from smearflow.inputs.labels import Source
from smearflow.runtime.privacy import private_flow
from smearflow.runtime.workers import dask_workers
from smearflow.scale import check_pixel_size
from smearflow.segmentation import segmenters
from smearflow.storage.directory import open_directory


@private_flow(name="train", validate_parameters=False)
def train(
    labels: Source | Sequence[Source] | None = None,
    store: str | Path = "",
    method: str = "adapt",
    name: str | None = None,
    segmenter: str | None = None,
    settings: dict[str, Any] | None = None,
    folds: int | None = None,
    pixel_size_um: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    per: str | None = None,
    label: str | None = None,
) -> Score:
    """Train and test a model of cells or of samples, log it to MLflow, and register it.

    Parameters
    ----------
    labels : path, DataFrame or list of them, optional
        Tables with `path` and `label`, or folders with one folder per class. Default: the store's corrections, or with
        `per="sample"` its sample sheet.
    store : path
        Takes the run and the model.
    method : str
        "adapt", "cascade", "texture-svm", "selected-svm", "fine-tune" or "transfer-svm".
    name : str, optional
        Register the model as this name's next version. It becomes the champion if it does no worse than the last.
    segmenter : str, optional
        In place of the method's own.
    settings : dict, optional
        Other parts of the method, such as `{"features": "embedding", "estimator": "forest"}`.
    folds : int, optional
        Cross-validate. Default: the labels' own split, or else 5 folds.
    pixel_size_um : float, optional
        The width of one pixel in µm. Default: from metadata, or else estimated.
    workers : int, optional
        Local processes. Default: one per core.
    scheduler : str, optional
        The address of a Dask cluster to use instead.
    per : {"cell", "sample"}, optional
        What the labels describe. Default: cells.
    label : str, optional
        The column that holds them. Default: "label".

    Returns
    -------
    Score
        Its `figures`, from 0 to 1, are of cells or samples that were held out. `registered` names the version.

    Examples
    --------
    >>> import smearflow
    >>> score = smearflow.train("labelled", "results", name="ourlab", folds=2)  # a folder for each class
    >>> score.registered, score.figures["accuracy"]
    ('ourlab/1', 1.0)
    """
    from smearflow.experiments import labelled, method_runs, sample_runs
    from smearflow.experiments.extraction import Extractor

    if not store:
        raise InputError("Give the store in which to keep the run and the model.")
    check_pixel_size(pixel_size_um)
    chosen = labelled.chosen_method(method, per, segmenter, settings or {})
    if name is not None:
        model_names.check_new(name)
    sources = labelled.sources(labels)
    given, data_name = labelled.read(sources, chosen, label, per), labelled.data_name(sources)
    directory = open_directory(store, create=given is not None)
    with dask_workers(workers, scheduler) as pool:
        extractor = Extractor(directory, pool, pixel_size_um)
        if chosen.per_sample:
            return sample_runs.train(extractor, given, data_name, chosen, folds, name, label)
        return method_runs.train(extractor, given, data_name, chosen, folds, name)


@private_flow(name="evaluate", validate_parameters=False)
def evaluate(
    labels: Source | Sequence[Source] | None = None,
    store: str | Path | None = None,
    model: str = builtin.NAME,
    segmenter: str | None = None,
    pixel_size_um: float | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    label: str | None = None,
) -> Score:
    """Score a model on labelled images or samples: on those outside the `train` split, if the labels have a split.

    Parameters
    ----------
    labels : path, DataFrame or list of them
        As for `train`. For a per-sample model, the store's sample sheet may stand in.
    store : path, optional
        Has the model, and takes the MLflow run.
    model : str
        "builtin", or a registered model: NAME, NAME/VERSION, NAME@ALIAS or a `models:/` address.
    segmenter, pixel_size_um, workers, scheduler
        As for `train`.
    label : str, optional
        The column that holds the labels. Default: the one that the model was trained on, or else "label".

    Returns
    -------
    Score
        Its `figures`, from 0 to 1, are over all classes, and `classes` has a row for each.

    Examples
    --------
    >>> import smearflow
    >>> score = smearflow.evaluate("labelled")  # a folder for each class
    >>> score.figures["accuracy"], score.classes.cells.to_dict()
    (1.0, {'eosinophil': 2, 'lymphocyte': 2})
    """
    from smearflow.experiments import labelled, method_runs, promotion, sample_runs
    from smearflow.experiments.extraction import Extractor
    from smearflow.tracking import registry
    from smearflow.tracking.runs import Tracker

    check_pixel_size(pixel_size_um)
    logged = store is not None or "MLFLOW_TRACKING_URI" in os.environ
    if model != builtin.NAME and not logged:
        raise InputError(f"Give the --store in which {model} was trained.")
    with ExitStack() as stack:
        directory = open_directory(store or stack.enter_context(TemporaryDirectory(prefix="smearflow-")), create=True)
        applied = promotion.builtin_model() if model == builtin.NAME else registry.load(directory.location, model)
        if segmenter:
            segmenters.check(segmenter)
            applied = replace(applied, method=replace(applied.method, segmenter=segmenter))
        sources = labelled.sources(labels)
        given, column = labelled.read_for(sources, applied, label)
        extractor = Extractor(directory, stack.enter_context(dask_workers(workers, scheduler)), pixel_size_um)
        run = stack.enter_context(Tracker(directory.location).run("evaluate", model)) if logged else None
        if applied.method.per_sample:
            return sample_runs.evaluate(extractor, given, labelled.data_name(sources), applied, run, column)
        assert given is not None
        return method_runs.evaluate(extractor, given, labelled.data_name(sources), applied, run)
