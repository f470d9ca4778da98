"""The flow that runs an experiment file, as one MLflow run with a child for each method."""

from pathlib import Path

import pandas as pd
from prefect import flow

from smearflow.evaluation import splits
from smearflow.experiments import definition
from smearflow.experiments.extraction import Extractor
from smearflow.experiments.method_runs import run_method
from smearflow.export.text import to_csv
from smearflow.runtime.progress import watcher
from smearflow.runtime.workers import dask_workers
from smearflow.storage.directory import open_directory
from smearflow.tracking.runs import Tracker


@flow(name="compare", persist_result=False)
def compare(
    experiment: Path,
    store: str | Path,
    data: Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
) -> pd.DataFrame:
    """A row of figures for each of the experiment's runs."""
    title, trials = definition.read(experiment, data)
    for trial in trials:
        trial.method.check_installed()
    directory, rows, remarks = open_directory(store, create=True), [], dict[str, None]()
    with dask_workers(workers, scheduler) as pool:
        extractor = Extractor(directory, pool)
        tables = [extractor.fingerprinted(trial.labels) for trial in trials]
        divided = [
            splits.for_method(table, trial.method, trial.folds) for trial, table in zip(trials, tables, strict=True)
        ]
        tracker = Tracker(directory.location)
        with tracker.run(title, title) as parent:
            parent.log_file(experiment)
            for trial, table, parts in zip(trials, tables, divided, strict=True):
                with tracker.run(title, trial.name, parent) as run:
                    result = run_method(extractor, run, table, trial.method, parts)
                rows.append({"run": trial.name, "protocol": result.protocol} | result.figures)
                remarks |= dict.fromkeys(
                    [*parts.remarks, *(f"{path}: {cause}" for path, cause in result.refused.items())]
                )
            ranking = pd.DataFrame(rows)
            parent.log_text(
                "ranking.csv",
                to_csv(ranking.sort_values("accuracy", ascending=False) if "accuracy" in ranking else ranking),
            )
    for remark in remarks:
        watcher().remarked(remark)
    return ranking
