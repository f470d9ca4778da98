"""Segment, measure, classify and count the white cells in blood smear images. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smearflow.analysis.api import Result, measure
    from smearflow.errors import ImageError, InputError, SmearflowError, StoreError
    from smearflow.flows.analyze import analyze, reprocess
    from smearflow.flows.compare import compare
    from smearflow.flows.train import evaluate, train
    from smearflow.pipeline.single_image import analyze_image
    from smearflow.storage.store import Store, open_store

    __version__: str

__all__ = [
    "ImageError",
    "InputError",
    "Result",
    "SmearflowError",
    "Store",
    "StoreError",
    "analyze",
    "analyze_image",
    "compare",
    "evaluate",
    "measure",
    "open_store",
    "reprocess",
    "train",
]
# Names load on first use, so that `import smearflow` costs nothing and `analyze_image` never imports Prefect.
_HOMES = {
    "analysis.api": ("Result", "measure"),
    "errors": ("ImageError", "InputError", "SmearflowError", "StoreError"),
    "flows.analyze": ("analyze", "reprocess"),
    "flows.compare": ("compare",),
    "flows.train": ("evaluate", "train"),
    "pipeline.single_image": ("analyze_image",),
    "storage.store": ("Store", "open_store"),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("smearflow")
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"smearflow.{module}"), name)
    raise AttributeError(f"module 'smearflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
