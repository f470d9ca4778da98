"""Segment, measure, classify and count the white cells in blood smear images. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from smearflow.analysis.api import Result as Result
    from smearflow.analysis.api import measure as measure
    from smearflow.errors import AnalysisError as AnalysisError
    from smearflow.errors import ImageError as ImageError
    from smearflow.errors import InputError as InputError
    from smearflow.errors import SmearflowError as SmearflowError
    from smearflow.errors import StoreError as StoreError
    from smearflow.experiments.promotion import promote as promote
    from smearflow.flows.analyze import analyze as analyze
    from smearflow.flows.analyze import reprocess as reprocess
    from smearflow.flows.compare import compare as compare
    from smearflow.flows.train import evaluate as evaluate
    from smearflow.flows.train import train as train
    from smearflow.flows.validate import validate as validate
    from smearflow.maintenance.backups import backup as backup
    from smearflow.maintenance.backups import restore as restore
    from smearflow.maintenance.opening import open_store as open_store
    from smearflow.maintenance.overview import status as status
    from smearflow.maintenance.removal import Removal as Removal
    from smearflow.maintenance.removal import remove as remove
    from smearflow.pipeline.single_image import analyze_image as analyze_image
    from smearflow.storage.store import Store as Store
    from smearflow.validation.healthy import calibrate as calibrate

    __version__: str

# Names load on first use, so that `import smearflow` costs nothing and `analyze_image` never imports Prefect.
_HOMES = {
    "analyze_image": "pipeline.single_image",
    "Result": "analysis.api",
    "measure": "analysis.api",
    "analyze": "flows.analyze",
    "reprocess": "flows.analyze",
    "open_store": "maintenance.opening",
    "Store": "storage.store",
    "status": "maintenance.overview",
    "remove": "maintenance.removal",
    "Removal": "maintenance.removal",
    "backup": "maintenance.backups",
    "restore": "maintenance.backups",
    "train": "flows.train",
    "evaluate": "flows.train",
    "compare": "flows.compare",
    "promote": "experiments.promotion",
    "validate": "flows.validate",
    "calibrate": "validation.healthy",
    "SmearflowError": "errors",
    "InputError": "errors",
    "ImageError": "errors",
    "StoreError": "errors",
    "AnalysisError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("smearflow")
    if name in _HOMES:
        return getattr(import_module(f"smearflow.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'smearflow' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
