"""Users' models in MLflow's registry."""

import re
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow.artifacts
import mlflow.sklearn
import skops.io
from mlflow.exceptions import MlflowException

from smearflow.classification import builtin, model
from smearflow.errors import InputError
from smearflow.tracking.runs import Run, Tracker


def check_name(name: str) -> None:
    if name == builtin.NAME or not re.fullmatch(r"\w[\w .-]{0,99}", name):
        raise InputError(
            f"A model cannot be named {name!r}. Use letters, digits, spaces, dots, dashes and underscores."
        )


def register(run: Run, name: str, trained: model.Model) -> int:
    """Log a model with the run, and return its version under the name."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch) / "model"
        mlflow.sklearn.save_model(
            trained.estimator,
            str(folder),
            serialization_format="skops",
            skops_trusted_types=model.own_types(skops.io.dumps(trained.estimator)),
            pip_requirements=[f"{package}=={version(package)}" for package in ("scikit-learn", "skops")],
        )
        for file, content in trained.side_files().items():
            (folder / file).write_bytes(content)
        run.client.log_artifacts(run.id, str(folder), "model")
    try:
        run.client.get_registered_model(name)
    except MlflowException:
        run.client.create_registered_model(name)
    return int(
        run.client.create_model_version(name, f"{run.client.get_run(run.id).info.artifact_uri}/model", run.id).version
    )


def fetch(store: str, name: str) -> dict[str, bytes]:
    """The files of a model's newest version, or of the one that `name/3` asks for."""
    tracker, (plain, _, number) = Tracker(store), name.partition("/")
    known = [found.name for found in tracker.client.search_registered_models(max_results=1000)]
    if plain not in known:
        raise InputError(
            f"There is no model {name!r}. There {'are' if known else 'is only'} {', '.join([builtin.NAME, *known])}."
        )
    try:
        number = number or max(
            (found.version for found in tracker.client.get_registered_model(plain).latest_versions), key=int
        )
        source = str(tracker.client.get_model_version(plain, number).source)
        with TemporaryDirectory() as scratch:
            folder = Path(
                mlflow.artifacts.download_artifacts(
                    tracker.relocated(source), dst_path=scratch, tracking_uri=tracker.uri
                )
            )
            files = {
                path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".json", ".skops", ".onnx")
            }
    except (MlflowException, OSError, ValueError) as error:
        raise InputError(f"Could not fetch the model {name!r}: {error}") from error
    if model.DESCRIPTION not in files:
        raise InputError(f"The model {name!r} was not trained by smearflow.")
    return files
