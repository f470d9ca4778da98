"""MLflow runs, in the store's own database unless MLFLOW_TRACKING_URI names another."""

import logging
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from matplotlib.figure import Figure
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.utils.time import get_current_time_millis

from smearflow.errors import StoreError

_ARTEFACTS = "mlflow-artifacts"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # so that the UI opens on the runs


def local_uri(folder: Path) -> str:
    return f"sqlite:///{quote((folder / 'mlflow.db').as_posix(), safe='/: ')}"


@dataclass(frozen=True)
class Run:
    client: MlflowClient
    id: str

    def log_params(self, params: Mapping[str, object]) -> None:
        self.client.log_batch(self.id, params=[Param(name, str(value)[:6000]) for name, value in params.items()])

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        now = get_current_time_millis()
        self.client.log_batch(
            self.id, metrics=[Metric(re.sub(r"[^\w-]", "_", name), value, now, step) for name, value in metrics.items()]
        )

    def log_file(self, path: Path) -> None:
        self.client.log_artifact(self.id, str(path))

    def log_figure(self, name: str, figure: Figure) -> None:
        self.client.log_figure(self.id, figure, f"{name}.png")

    def log_text(self, name: str, text: str) -> None:
        self.client.log_text(self.id, text, name)


class Tracker:
    def __init__(self, store: str) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        self._artefacts = None
        if not self.uri:
            if "://" in store:
                raise StoreError(f"{store} is remote, so it cannot hold MLflow's database. Set MLFLOW_TRACKING_URI.")
            folder = Path(store).resolve()
            self.uri = local_uri(folder)
            self._artefacts = (folder / _ARTEFACTS).as_uri()
        self.client = MlflowClient(self.uri, self.uri)

    def relocated(self, artefact_uri: str) -> str:
        """MLflow records whole paths, which go stale when a store is moved or copied."""
        _, found, inner = artefact_uri.rpartition(f"/{_ARTEFACTS}/")
        return f"{self._artefacts}/{inner}" if found and self._artefacts else artefact_uri

    @contextmanager
    def run(self, experiment: str, name: str, parent: Run | None = None) -> Iterator[Run]:
        known = self.client.get_experiment_by_name(experiment)
        if known and self.relocated(f"{known.artifact_location}/") != f"{known.artifact_location}/":
            self.client.rename_experiment(known.experiment_id, f"{experiment} (before move {known.experiment_id})")
            known = None
        experiment_id = (
            known.experiment_id if known else self.client.create_experiment(experiment, self._artefacts, _KIND)
        )
        tags = {"mlflow.parentRunId": parent.id} if parent else {}
        run = Run(self.client, self.client.create_run(experiment_id, tags=tags, run_name=name).info.run_id)
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        finally:
            self.client.set_terminated(run.id, status)
