"""The flow that runs an experiment file: a subflow for each method, and in MLflow a run with a child for each."""

from functools import partial
from pathlib import Path

import pandas as pd

from smearflow.evaluation.score import Score
from smearflow.export.text import to_csv
from smearflow.runtime.privacy import private_flow
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import dask_workers
from smearflow.storage.directory import open_directory


class _LocalWork(partial[Score]):
    """A call that stays in this process, although Prefect sends a flow's parameters to the workers with every task."""

    def __reduce__(self) -> tuple[type[object], tuple[()]]:
        return object, ()


@private_flow(name="test method", flow_run_name="{method}", validate_parameters=False)
def _compared_method(method: str, work: _LocalWork) -> Score:
    """One run of an experiment. Its tables stay inside `work`, so that Prefect neither copies nor records them."""
    return work()


@private_flow(name="compare")
def compare(
    experiment: Path,
    store: str | Path,
    data: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """Run the methods of an experiment file on its labelled images, and log them side by side to MLflow.

    Parameters
    ----------
    experiment : path
        A YAML file, as mlflow/README.md describes it.
    store : path
        Takes the runs.
    data : path, optional
        Where the file's label paths start. Default: its own folder.
    workers : int, optional
        Local processes. Default: one per core.
    scheduler : str, optional
        The address of a Dask cluster to use instead.

    Returns
    -------
    DataFrame
        A row of figures, from 0 to 1, for each run. `attrs["refused"]` says by path why a file could not be read.

    Examples
    --------
    >>> import pathlib, smearflow
    >>> experiment = pathlib.Path("ranking.yaml")
    >>> _ = experiment.write_text("{labels: labelled, folds: 2, runs: [{method: builtin}, {method: adapt}]}")
    >>> smearflow.compare(experiment, "experiments")[["run", "accuracy"]].values.tolist()
    [['builtin', 1.0], ['adapt', 1.0]]
    """
    from smearflow.experiments import definition, method_runs, scoring  # late, or every worker would import MLflow
    from smearflow.experiments.extraction import Extractor
    from smearflow.tracking.runs import Tracker

    title, compared = definition.read(experiment, data)
    for entry in compared:
        entry.method.check_installed()
    directory, results = open_directory(store, create=True), list[Score]()
    with dask_workers(workers, scheduler) as pool:
        extractor, tracker = Extractor(directory, pool), Tracker(directory.location)
        prepared = [
            method_runs.prepared(extractor.fingerprinted(entry.labels), entry.method, entry.folds) for entry in compared
        ]
        with tracker.run(title, title) as parent:
            parent.log_file(experiment)
            for entry, (table, parts) in zip(compared, prepared, strict=True):
                with tracker.run(title, entry.name, parent) as run:
                    scoring.log_setting(run, entry.method, table, parts, entry.data_name)
                    work = _LocalWork(method_runs.run_method, extractor, run, table, entry.method, parts)
                    results.append(_compared_method(entry.name, work))
            ranking = pd.DataFrame([{"protocol": result.protocol} | result.figures for result in results])
            ranking.insert(0, "run", [entry.name for entry in compared])
            best_first = ranking.sort_values("accuracy", ascending=False) if "accuracy" in ranking else ranking
            parent.log_text("ranking.csv", to_csv(best_first))
    for remark in dict.fromkeys(remark for _, parts in prepared for remark in parts.remarks):
        watcher().remarked(remark)
    ranking.attrs["refused"] = {path: cause for result in results for path, cause in result.refused.items()}
    return ranking
