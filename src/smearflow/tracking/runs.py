"""MLflow runs, in the store's own database unless MLFLOW_TRACKING_URI names another."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.utils.time import get_current_time_millis

from smearflow.errors import StoreError


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    def log_params(self, params: Mapping[str, object]) -> None:
        self.client.log_batch(self.id, params=[Param(name, str(value)) for name, value in params.items()])

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        now = get_current_time_millis()
        self.client.log_batch(self.id, metrics=[Metric(name, value, now, step) for name, value in metrics.items()])

    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))


class Tracker:
    def __init__(self, store: str) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        self._artefacts = None
        if not self.uri:
            if "://" in store:
                raise StoreError(f"{store} is remote, so it cannot hold MLflow's database. Set MLFLOW_TRACKING_URI.")
            folder = Path(store).resolve()
            self.uri = f"sqlite:///{folder / 'mlflow.db'}"
            self._artefacts = (folder / "mlflow-artifacts").as_uri()
        self.client = MlflowClient(self.uri, self.uri)

    @contextmanager
    def run(self, experiment: str, name: str, parent: Run | None = None) -> Iterator[Run]:
        known = self.client.get_experiment_by_name(experiment)
        experiment_id = known.experiment_id if known else self.client.create_experiment(experiment, self._artefacts)
        tags = {"mlflow.parentRunId": parent.id} if parent else {}
        run = Run(self.client, self.client.create_run(experiment_id, tags=tags, run_name=name).info.run_id)
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        finally:
            self.client.set_terminated(run.id, status)
