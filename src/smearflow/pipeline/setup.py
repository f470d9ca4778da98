"""What a store adds to a recipe: its settings for new samples, and the models that names stand for."""

from functools import cached_property

import pandas as pd

from smearflow.classification import builtin
from smearflow.inputs.ready_masks import MaskFiles
from smearflow.pipeline.recipe import Recipe
from smearflow.storage import defaults, models
from smearflow.storage.directory import StoreDirectory

DEFAULTS = {"segmenter": "network", "features": "standard", "model": builtin.NAME, "count": "auto"}


class Setup:
    """Looks each thing up once, so that a whole run uses one version of a model.

    Parameters
    ----------
    directory : StoreDirectory
        The store.
    keep : bool
        Without it, nothing is written to the store.
    """

    def __init__(self, directory: StoreDirectory, *, keep: bool = True) -> None:
        self._directory, self._keep = directory, keep
        self._versions = {builtin.NAME: models.version(None)}

    @cached_property
    def _stored(self) -> defaults.Defaults:
        return defaults.read(self._directory)

    @property
    def defaults(self) -> dict[str, str]:
        """The options of a sample that has none of its own yet."""
        return DEFAULTS | self._stored.options

    def model_version(self, name: str) -> str:
        """The version that a model's name stands for now. The model is copied to where workers can load it."""
        if name not in self._versions:
            from smearflow.tracking import registry  # MLflow is slow to import, and a default run does without it

            files = registry.fetch(self._directory.location, name)
            self._versions[name] = models.version(files)
            if self._keep:
                models.keep(self._directory, files)
                models.load(self._directory, self._versions[name])
        return self._versions[name]

    def _masks(self, recipe: Recipe) -> list[str]:
        return sorted({*self._stored.masks, *(recipe.masks.patterns if recipe.masks else [])})

    def without_masks(self, files: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
        """The listed files, less those that are another one's ready mask."""
        masks = {
            mask
            for pattern in self._masks(recipe)
            for image in files.path
            for mask in MaskFiles(pattern).of(image)
            if mask != image
        }
        return files[~files.path.isin(masks)].reset_index(drop=True)

    def inherited(self, recipe: Recipe) -> dict[str, str]:
        """The store's own settings that a new sample gets under this recipe, where they are not the usual ones."""
        given = recipe.given()
        return {name: value for name, value in self.defaults.items() if name not in given and value != DEFAULTS[name]}

    def remember(self, recipe: Recipe) -> None:
        """Make the recipe's segmenter, features and model those of the store's new samples."""
        given = {name: value for name, value in recipe.given().items() if name in defaults.OPTIONS}
        if recipe.masks:
            del given["segmenter"]  # the next sample will hardly come with masks
        defaults.write(self._directory, defaults.Defaults(self._stored.options | given, self._masks(recipe)))
