"""Users' models in MLflow's registry, and the alias `champion`, which a name alone stands for."""

import os
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.exceptions import MlflowException

from smearflow.classification import builtin, model
from smearflow.classification.model_names import CHAMPION, ModelName
from smearflow.errors import InputError
from smearflow.paths import locate
from smearflow.storage import models, refitting
from smearflow.storage.directory import StoreDirectory, open_directory
from smearflow.tracking import pyfunc
from smearflow.tracking.runs import Run, Tracker, has_tracking

_HAS_CHAMPIONS = "smearflow.champions"  # a tag, which the names that smearflow 0.1 registered lack
_read_files = lru_cache(4)(pyfunc.read_files)  # a version's files never change


class Registry:
    """The registered models of one store.

    Parameters
    ----------
    store : str
        Its location. With MLFLOW_TRACKING_URI set, the models are those of that server.
    """

    def __init__(self, store: str) -> None:
        self.directory, self.tracker = StoreDirectory(store), Tracker(store)
        self.client = self.tracker.client
        if self.tracker.is_in_store:
            for name in self.names():
                self._registered(name)

    def names(self) -> list[str]:
        """Of all registered models."""
        return [found.name for found in self.client.search_registered_models(max_results=1000)]

    def versions(self, name: str) -> list[ModelVersion]:
        """Those of a name, oldest first."""
        return sorted(self.client.search_model_versions(f'name = "{name}"'), key=lambda found: int(found.version))

    def _registered(self, name: str) -> RegisteredModel | None:
        """smearflow 0.1 took a name to mean its newest version, which therefore becomes its champion."""
        try:
            found = self.client.get_registered_model(name)
        except MlflowException as error:
            if error.error_code == "RESOURCE_DOES_NOT_EXIST":
                return None
            raise
        if _HAS_CHAMPIONS in found.tags or not (versions := self.versions(name)):
            return found
        if CHAMPION not in found.aliases:
            if not self.tracker.is_in_store:
                self.stored_files(versions[-1])  # refuses someone else's model
            self.client.set_registered_model_alias(name, CHAMPION, versions[-1].version)
        self.client.set_registered_model_tag(name, _HAS_CHAMPIONS, "true")
        return self.client.get_registered_model(name)

    def champion(self, name: str) -> ModelVersion | None:
        """The version that a name alone stands for, if any."""
        found = self._registered(name)
        return (
            self.client.get_model_version(name, found.aliases[CHAMPION])
            if found and CHAMPION in found.aliases
            else None
        )

    def resolve(self, address: str) -> ModelVersion:
        """The version that NAME, NAME/VERSION, NAME@ALIAS or a `models:/` address stands for."""
        asked = ModelName.parse(address)
        found = self._registered(asked.name)
        if found is None:
            raise _no_such_model(address, self.names())
        versions = {str(known.version): known for known in self.versions(asked.name)}
        newest = max(versions, key=int, default="1")
        number = str(found.aliases.get(asked.alias) if asked.alias else asked.version).replace("latest", newest)
        if number in versions:
            return versions[number]
        if asked.alias == CHAMPION:
            raise InputError(
                f"No version of {asked.name} has become its champion. Use one by its number, as {asked.name}/{newest}, "
                f"or run `smearflow promote {asked.name}/{newest}`."
            )
        choices = [f"{asked.name}/{known}" for known in versions] + [f"{asked.name}@{alias}" for alias in found.aliases]
        raise InputError(f"There is no model {address!r}. Choose among {', '.join(choices)}.")

    def stored_files(self, version: ModelVersion) -> dict[str, bytes]:
        """A version's files, as they were registered."""
        try:
            files = _read_files(str(version.source), self.tracker.uri)
        except (MlflowException, OSError) as error:
            raise InputError(f"Could not fetch the model {version.name}/{version.version}: {error}") from error
        if model.DESCRIPTION not in files:
            raise InputError(f"The model {version.name}/{version.version} was not trained by smearflow.")
        return files

    def files(self, version: ModelVersion) -> dict[str, bytes]:
        """A version's files, ready to be applied. An `adapt` model of smearflow 0.1 is refitted, once."""
        files = self.stored_files(version)
        if not model.must_be_refitted(files):
            return files
        if (refitted := models.refitted(self.directory, files)) is None:
            directory, name = open_directory(self.directory.location), f"{version.name}/{version.version}"
            refitted = refitting.refit(directory, model.Model.from_files(files), name).to_files()
            models.keep_refitted(directory, files, refitted)
        return refitted

    def register(self, run: Run, name: str, trained: model.Model, description: str) -> ModelVersion:
        """Log a model with its run, as the name's next version. It is not yet the champion."""
        with TemporaryDirectory() as scratch:
            pyfunc.save(trained, folder := Path(scratch, "model"))
            self.client.log_artifacts(run.id, str(folder), "model")
        if self._registered(name) is None:
            self.client.create_registered_model(name)
        self.client.set_registered_model_tag(name, _HAS_CHAMPIONS, "true")
        source = f"{self.client.get_run(run.id).info.artifact_uri}/model"
        return self.client.create_model_version(name, source, run.id, description=description)

    def promote(self, version: ModelVersion) -> None:
        """Make a version its name's champion. A per-sample model then scores all of the store's samples."""
        files = self.files(version)
        self.client.set_registered_model_alias(version.name, CHAMPION, version.version)
        models.set_champion(self.directory, version.name, files)


def _no_such_model(address: str, names: list[str]) -> InputError:
    return InputError(
        f"There is no model {address!r}. There {'are' if names else 'is only'} {', '.join([builtin.NAME, *names])}."
    )


def fetch(store: str, address: str) -> dict[str, bytes]:
    """The files of a registered model, for `Model.from_files`.

    Parameters
    ----------
    store : str
        The location of the store in which it was trained.
    address : str
        NAME, which means its champion; NAME/VERSION; NAME@ALIAS; or any of those after `models:/`.
    """
    if "://" not in store and not has_tracking(store):
        raise _no_such_model(address, [])
    registry = Registry(store)
    return registry.files(registry.resolve(address))


@lru_cache(2)
def _loaded(files: tuple[tuple[str, bytes], ...]) -> model.Model:
    return model.Model.from_files(dict(files))


def load(store: str | os.PathLike[str] | None, address: str) -> model.Model:
    """A registered model, ready to be applied. As `fetch`, but MLFLOW_TRACKING_URI may stand in for the store."""
    if store is None and not os.environ.get("MLFLOW_TRACKING_URI"):
        raise InputError(f"Give the store in which {address} was trained.")
    return _loaded(tuple(sorted(fetch(locate(store or "."), address).items())))
