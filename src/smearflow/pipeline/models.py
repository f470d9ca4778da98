"""From a model's name to the copy of it that workers load."""

from functools import cache

from smearflow.classification import builtin
from smearflow.pipeline.staleness import ModelVersion
from smearflow.storage import models
from smearflow.storage.directory import StoreDirectory


def model_versions(directory: StoreDirectory, *, keep: bool = True) -> ModelVersion:
    """Without `keep`, nothing is written to the store."""

    @cache
    def version(name: str) -> str:
        if name == builtin.NAME:
            return models.version(None)
        from smearflow.tracking import registry  # MLflow is slow to import, and a default run does without it

        files = registry.fetch(directory.location, name)
        found = models.version(files)
        if keep:
            models.keep(directory, files)
            models.load(directory, found)  # a model that cannot be applied stops the run here, not in every worker
        return found

    return version
