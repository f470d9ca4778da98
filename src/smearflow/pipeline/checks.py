"""What can be found wrong with a recipe before any server or worker starts."""

from pathlib import Path

from smearflow.pipeline.recipe import Recipe
from smearflow.pipeline.setup import Setup
from smearflow.storage.directory import open_directory


def check(recipe: Recipe, store: str | Path, *, create: bool = True) -> None:
    """Raise the error that a flow would raise about the sample sheet, the store or the model.

    Parameters
    ----------
    recipe : Recipe
        It has checked its other options itself.
    store : path
        With `create`, it is made if it is not there.
    """
    recipe.rules()
    directory = open_directory(store, create=create)
    if recipe.model is not None:
        Setup(directory, keep=False).model_version(recipe.model)
