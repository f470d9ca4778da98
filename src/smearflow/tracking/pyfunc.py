"""A model as MLflow loads and serves it: image files' bytes in, cells out.

The saved model holds this package with its networks, so it needs no smearflow to be installed.
"""

import sys
from collections.abc import Mapping
from importlib.metadata import packages_distributions, requires, version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import mlflow.pyfunc
import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ColSpec, Schema
from packaging.requirements import Requirement

from smearflow import extensions
from smearflow.analysis import api, classifying, custom
from smearflow.arrays import Array
from smearflow.classification import columns
from smearflow.classification.model import CLASSIFIER, Model
from smearflow.classification.sample_model import vote_weights
from smearflow.errors import ImageError
from smearflow.images.encode import jpeg
from smearflow.images.read import decode
from smearflow.networks import shipped
from smearflow.simulator import smear

_PACKAGE = Path(__file__).parents[1]
_FILES = "files"
_CARRIED_CLASSIFIER = Path("code", shipped.CLASSIFIER.relative_to(_PACKAGE.parent))
_ONLY_FOR_FLOWS = ("dask", "deltalake", "prefect", "prefect-dask")
_COLUMN_TYPES = {"b": "boolean", "i": "long", "f": "double"}


class ImageModel:
    """What `mlflow.pyfunc.load_model` wraps."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def _sample_columns(self, cells: pd.DataFrame, crops: Array) -> dict[str, Any]:
        """The score of all the images together, from their counted cells."""
        estimator, outputs = self.model.estimator, self.model.classifier_outputs(crops[cells.counted])
        weights = vote_weights(outputs[columns.BUILTIN_PROBABILITIES].to_numpy(), estimator.cell_types)
        if estimator.why_no_score(weights, cells.unfamiliar[cells.counted].to_numpy()):
            return {"sample_score": np.nan, "sample_label": None}
        probabilities = estimator.probabilities(outputs[columns.EMBEDDING].to_numpy(), weights)
        score = probabilities[estimator.scored_class(probabilities)]
        return {"sample_score": score, "sample_label": estimator.classes[probabilities.argmax()]}

    def predict(self, model_input: pd.DataFrame, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """A row for each white cell: `image`, its image's row from 0, and then the columns of `Result.cells`.

        A per-sample model takes the images for one sample, and adds its `sample_score` and `sample_label`.
        """
        if model_input.empty:
            raise MlflowException.invalid_parameter_value("Give at least one image.")
        tables, crops = [], []
        for row, content in enumerate(model_input["image"]):
            try:
                picture = decode(bytes(content))
            except ImageError as error:
                raise MlflowException.invalid_parameter_value(f"The image in row {row}: {error}") from error
            result = api.analyze_picture(picture, model=self.model)
            result.cells.insert(0, "image", row)
            tables.append(result.cells)
            if self.model.method.per_sample:
                x, y = custom.centres(result.cell_mask, result.cells.cell.to_numpy())
                crops.append(classifying.crops(picture.rgb, {"crop_x": x, "crop_y": y}, 1 / result.pixel_size_um))
        cells = pd.concat([table for table in tables if len(table)] or tables, ignore_index=True)
        return cells.assign(**self._sample_columns(cells, np.concatenate(crops))) if crops else cells


def read_files(source: str, tracking_uri: str | None = None) -> dict[str, bytes]:
    """The files of `Model.to_files`, from the address of a saved model. The rest of it is not fetched."""
    saved = get_artifact_repository(source, tracking_uri=tracking_uri)
    # smearflow 0.1 put them at the top.
    listed = saved.list_artifacts(f"data/{_FILES}") or saved.list_artifacts()
    paths = {Path(file.path).name: file.path for file in listed if file.path.endswith((".json", ".skops", ".onnx"))}
    if CLASSIFIER in paths:
        paths[CLASSIFIER] = _CARRIED_CLASSIFIER.as_posix()
    with TemporaryDirectory() as scratch:
        return {name: Path(saved.download_artifacts(path, scratch)).read_bytes() for name, path in paths.items()}


def _load_pyfunc(data_path: str) -> ImageModel:
    """MLflow calls this by its name."""
    return ImageModel(Model.from_files(read_files(Path(data_path).resolve().parents[1].as_uri())))


def _users_code(model: Model) -> tuple[list[str], list[str]]:
    """Of the user's own segmenter, features and estimator: the installed packages, and the paths of the others."""
    packages, paths = set[str](), set[str]()
    for kind, name in model.extensions:
        extension = extensions.find(kind, name)
        assert extension is not None
        module = name.partition(":")[0] if ":" in name else extension.function.__module__
        package = sys.modules[module.partition(".")[0]]
        if installed := packages_distributions().get(package.__name__):
            packages.update(installed)
        else:
            paths.update(getattr(package, "__path__", [str(package.__file__)]))
    return sorted(packages), sorted(paths)


def _requirements(others: list[str]) -> list[str]:
    declared = [Requirement(line) for line in requires("smearflow") or ()]
    names = [need.name for need in declared if not need.marker or need.marker.evaluate({"extra": ""})]
    return [f"{name}=={version(name)}" for name in dict.fromkeys([*names, *others]) if name not in _ONLY_FOR_FLOWS]


def save(model: Model, folder: Path) -> None:
    """Write a model in MLflow's format, with a signature, a drawn image as its example, and its requirements."""
    example = pd.DataFrame({"image": [jpeg(smear.single_cell(np.random.default_rng(0), "lymphocyte").rgb)]})
    kinds = {
        name: _COLUMN_TYPES.get(dtype.kind, "string")
        for name, dtype in ImageModel(model).predict(example).dtypes.items()
    }
    signature = ModelSignature(
        Schema([ColSpec("binary", "image")]), Schema([ColSpec(kind, str(name)) for name, kind in kinds.items()])
    )
    packages, paths = _users_code(model)
    with TemporaryDirectory() as scratch:
        (data := Path(scratch, _FILES)).mkdir()
        for name, content in model.to_files().items():
            (data / name).write_bytes(b"" if name == CLASSIFIER else content)  # the package's copy serves
        mlflow.pyfunc.save_model(
            str(folder),
            loader_module=__name__,
            data_path=str(data),
            code_paths=[str(_PACKAGE), *paths],
            signature=signature,
            input_example=example,
            pip_requirements=_requirements(packages),
        )
