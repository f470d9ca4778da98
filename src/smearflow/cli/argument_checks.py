"""What `serve` calls until it has moved to `pipeline.checks`. This file then goes."""

from typing import Any

from smearflow.pipeline import checks
from smearflow.pipeline.recipe import Recipe


def likely_work(files: object, store: str, recipe: list[Any], sample_from: str | None, sheet: str | None) -> None:
    names = ("segmenter", "features", "model", "pixel_size_um", "count", "max_cells")
    checks.check(Recipe(**dict(zip(names, recipe, strict=True)), sample_from=sample_from, samples=sheet), store)
