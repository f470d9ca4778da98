"""What MLflow holds of patients who are removed from a store."""

import json
from collections.abc import Collection, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run, ViewType
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from smearflow.classification.model import DESCRIPTION
from smearflow.errors import InputError
from smearflow.storage.directory import StoreDirectory
from smearflow.tracking.registry import Registry
from smearflow.tracking.runs import PRIVATE_TAG, SUBJECTS, Tracker, has_tracking, subject_digest

_PRIVATE_IN_RELEASED_RUNS = ["worst_mistakes.png", "per_patient.csv"]


def models_that_learnt_from(directory: StoreDirectory, content_hashes: Collection[str]) -> list[str]:
    """The registered versions, as `ourlab/2`, that learnt from any of some images."""
    if not has_tracking(directory.location):
        return []
    registry, found = Registry(directory.location), []
    for name in registry.names():
        for version in registry.versions(name):
            try:
                description = json.loads(registry.stored_files(version)[DESCRIPTION])
            except InputError:
                continue  # someone else's model, on a shared server
            if not set(description["trained_on"]).isdisjoint(content_hashes):
                found.append(f"{name}/{version.version}")
    return found


def _all_runs(tracker: Tracker) -> Iterator[Run]:
    """Deleted ones too, since MLflow keeps their artefacts."""
    for experiment in tracker.client.search_experiments(ViewType.ALL):
        token = None
        while True:
            page = tracker.client.search_runs([experiment.experiment_id], run_view_type=ViewType.ALL, page_token=token)
            yield from page
            if not (token := page.token):
                break


def forget(directory: StoreDirectory, content_hashes: Collection[str], names: Collection[str]) -> None:
    """Delete the artefacts that may show some patients' cells or names. It may be repeated.

    Runs of smearflow 0.1 do not say whose cells they show, so they all lose their pictures of mistakes and their
    tables of patients.

    Parameters
    ----------
    directory : StoreDirectory
    content_hashes : collection of str
        Of the patients' images.
    names : collection of str
        Of their samples, and of themselves.
    """
    if not has_tracking(directory.location):
        return
    tracker, unwanted = Tracker(directory.location), set(map(subject_digest, [*content_hashes, *names]))
    for run in _all_runs(tracker):
        if PRIVATE_TAG not in run.data.tags and "data_digest" not in run.data.params:
            continue
        artefacts = get_artifact_repository(run.info.artifact_uri, tracking_uri=tracker.uri)
        present, private = {file.path for file in artefacts.list_artifacts()}, _PRIVATE_IN_RELEASED_RUNS
        if PRIVATE_TAG in run.data.tags:
            if SUBJECTS not in present:
                continue
            with TemporaryDirectory() as scratch:
                if unwanted.isdisjoint(Path(artefacts.download_artifacts(SUBJECTS, scratch)).read_text().split()):
                    continue
            private = [*json.loads(run.data.tags[PRIVATE_TAG]), SUBJECTS]  # the list goes last, in case of a stop
        for name in private:
            if name.partition("/")[0] in present:
                artefacts.delete_artifacts(name)
