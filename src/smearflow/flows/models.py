"""From a model's name to the copy of it that workers load."""

from functools import cache

from smearflow.classification import builtin
from smearflow.planning.stages import ModelVersion
from smearflow.storage import models
from smearflow.storage.layout import Layout


def model_versions(layout: Layout, *, keep: bool = True) -> ModelVersion:
    """Without `keep`, nothing is written to the store."""

    @cache
    def version(name: str) -> str:
        if name == builtin.NAME:
            return models.version(None)
        from smearflow.tracking import registry  # MLflow is slow to import, and a default run does without it

        files = registry.fetch(layout.location, name)
        found = models.version(files)
        if keep:
            models.keep(layout, files)
            models.load(layout, found)  # a model that cannot be applied stops the run here, not in every worker
        return found

    return version
