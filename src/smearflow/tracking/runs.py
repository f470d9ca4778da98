"""MLflow runs, in the store's own database unless MLFLOW_TRACKING_URI names another."""

import json
import logging
import os
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from mlflow import MlflowClient
from mlflow.entities import Dataset, DatasetInput, InputTag, LifecycleStage, Metric, Param
from mlflow.utils.time import get_current_time_millis

from smearflow.errors import StoreError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PRIVATE_TAG, SUBJECTS = "smearflow.private", "subjects.txt"
_DATABASE, _ARTEFACTS = "mlflow.db", "mlflow-artifacts"
_KIND = {"mlflow.experimentKind": "custom_model_development"}  # so that the UI opens on the runs
_PATH_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def local_uri(folder: Path) -> str:
    """The address of the MLflow database in a folder."""
    return f"sqlite:///{quote((folder / _DATABASE).as_posix(), safe='/: ')}"


def has_tracking(store: str) -> bool:
    """Whether a store has runs or models anywhere: it has a database, or MLFLOW_TRACKING_URI is set."""
    return bool(os.environ.get("MLFLOW_TRACKING_URI")) or Path(store, _DATABASE).exists()


def subject_digest(subject: str) -> str:
    """What a run records in place of a content hash or a name."""
    return sha256(subject.casefold().encode(errors="surrogateescape")).hexdigest()[:16]


def _relocate(folder: Path) -> None:
    """MLflow records whole paths, which go stale when a store is moved or copied, and has no call to change them."""
    here, artefacts = (folder / _ARTEFACTS).as_uri(), re.compile(rf"^file:.*/{_ARTEFACTS}(?=/|$)")
    with closing(sqlite3.connect(folder / _DATABASE, timeout=60)) as database, database:
        for table, column in _PATH_COLUMNS:
            for (old,) in database.execute(f"select distinct {column} from {table} where {column} not null").fetchall():
                if (new := artefacts.sub(here, old)) != old:
                    database.execute(f"update {table} set {column} = ? where {column} = ?", (new, old))


@dataclass(frozen=True)
class Run:
    """One MLflow run, to which things are logged."""

    client: MlflowClient
    id: str

    def log_params(self, params: Mapping[str, object]) -> None:
        """Log each value as text."""
        self.client.log_batch(self.id, params=[Param(name, str(value)[:6000]) for name, value in params.items()])

    def log_metrics(self, step: int, metrics: Mapping[str, float]) -> None:
        """Log figures, with `_` for any character of a name that MLflow refuses."""
        now = get_current_time_millis()
        self.client.log_batch(
            self.id, metrics=[Metric(re.sub(r"[^\w-]", "_", name), value, now, step) for name, value in metrics.items()]
        )

    def log_file(self, path: Path) -> None:
        """Copy a file to the run's artefacts."""
        self.client.log_artifact(self.id, str(path))

    def log_figure(self, name: str, figure: Figure) -> None:
        """Save a picture as the artefact `name`.png."""
        self.client.log_figure(self.id, figure, f"{name}.png")

    def log_text(self, name: str, text: str) -> None:
        """Save text as an artefact."""
        self.client.log_text(self.id, text, name)

    def log_dataset(self, name: str, digest: str, context: str, profile: Mapping[str, object]) -> None:
        """Record labelled data as an input of the run. `context` is "training" or "evaluation"."""
        dataset = Dataset(name[:500], digest, "code", json.dumps({"tags": {}}), profile=json.dumps(profile))
        self.client.log_inputs(self.id, [DatasetInput(dataset, [InputTag("mlflow.data.context", context)])])

    def log_private(self, artefacts: Iterable[str], subjects: Iterable[str]) -> None:
        """Name the artefacts that show patients' cells or names, so that `remove` deletes them. Call it once, first.

        Parameters
        ----------
        artefacts : iterable of str
            Their names.
        subjects : iterable of str
            The content hashes of the images, and the names of the samples and patients, that they may show.
        """
        self.log_text(SUBJECTS, "\n".join(sorted({subject_digest(subject) for subject in subjects if subject})))
        self.client.set_tag(self.id, PRIVATE_TAG, json.dumps(list(artefacts)))


class Tracker:
    """A store's MLflow, with its `uri` and `client`. Opening it mends the paths of a store that was moved."""

    def __init__(self, store: str) -> None:
        logging.getLogger("mlflow").setLevel(logging.ERROR)
        folder = None if "://" in store else Path(store).resolve()
        self.uri = os.environ.get("MLFLOW_TRACKING_URI", "")
        # However a user spells the store's own database, its artefacts must stay in the store.
        if folder and (
            not self.uri or Path(unquote(self.uri.removeprefix("sqlite:///"))).resolve() == folder / _DATABASE
        ):
            self.uri = local_uri(folder)
        if not self.uri:
            raise StoreError(f"{store} is remote, so it cannot hold MLflow's database. Set MLFLOW_TRACKING_URI.")
        self.client = MlflowClient(self.uri, self.uri)
        self._artefacts = None
        if folder and self.uri == local_uri(folder):
            self._artefacts = (folder / _ARTEFACTS).as_uri()
            self.client.get_experiment_by_name("train")  # makes the database, if it is new
            _relocate(folder)

    @property
    def is_in_store(self) -> bool:
        """Whether the database is the store's own file, and so holds nothing of anyone else's."""
        return self._artefacts is not None

    def experiment_id(self, name: str) -> str:
        """The experiment of this name, which is made if there is none, or if it was deleted."""
        known = self.client.get_experiment_by_name(name)
        if known and known.lifecycle_stage == LifecycleStage.ACTIVE:
            return str(known.experiment_id)
        if known:  # a deleted experiment keeps its name, and cannot be renamed as it is
            self.client.restore_experiment(known.experiment_id)
            self.client.rename_experiment(known.experiment_id, f"{name} (deleted {known.experiment_id})")
            self.client.delete_experiment(known.experiment_id)
        return str(self.client.create_experiment(name, self._artefacts, _KIND))

    def runs_page(self) -> str:
        """What follows the UI's address for it to open on the runs of the newest experiment."""
        ours = [found for found in self.client.search_experiments() if _KIND.items() <= found.tags.items()]
        newest = ours[0].experiment_id if ours else self.experiment_id("train")
        return f"#/experiments/{newest}/runs?workflowType=machine_learning"

    @contextmanager
    def run(self, experiment: str, name: str, parent: Run | None = None) -> Iterator[Run]:
        """A new run, which ends as finished or failed with the block."""
        tags = {"mlflow.parentRunId": parent.id} if parent else {}
        created = self.client.create_run(self.experiment_id(experiment), tags=tags, run_name=name)
        run, status = Run(self.client, created.info.run_id), "FAILED"
        try:
            yield run
            status = "FINISHED"
        finally:
            self.client.set_terminated(run.id, status)
