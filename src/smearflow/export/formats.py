"""Write one format into a folder, over nothing but an earlier export."""

from importlib import import_module
from pathlib import Path

from smearflow.errors import InputError, SmearflowError
from smearflow.storage.directory import EXPORT_MARKER
from smearflow.storage.store import Store

FORMATS = {
    "csv": ("tables", "write_csv"),
    "parquet": ("tables", "write_parquet"),
    "geojson": ("geojson", "write"),
    "ome-zarr": ("ome_zarr", "write"),
}


def export(store: Store, out: Path, form: str) -> list[str]:
    """Returns the images that could not be written, each with its cause."""
    if out.exists() and not (out / EXPORT_MARKER).exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} holds something other than an export. Name a new or empty folder.")
    module, function = FORMATS[form]
    try:
        out.mkdir(parents=True, exist_ok=True)
        (out / EXPORT_MARKER).touch()
        failures: list[str] = getattr(import_module(f"smearflow.export.{module}"), function)(store, out)
    except OSError as error:
        raise SmearflowError(f"Could not write to {out}: {error.strerror or error}.") from error
    return failures
