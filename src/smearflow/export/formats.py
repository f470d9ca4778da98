"""Write one format into a folder, over nothing but an earlier export."""

import os
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from smearflow.errors import InputError, SmearflowError
from smearflow.export.folder import ExportFolder
from smearflow.export.selection import Selection
from smearflow.storage.store import Store

# A format's module is imported only when it is used, since some take seconds.
FORMATS = {
    "csv": ("tables", "write_csv"),
    "parquet": ("tables", "write_parquet"),
    "pdf": ("pdf", "write"),
    "fhir": ("fhir", "write"),
    "crops": ("crops", "write"),
    "geojson": ("geojson", "write"),
    "ome-zarr": ("ome_zarr", "write"),
}


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def export(
    store: Store,
    out: str | os.PathLike[str],
    form: str,
    *,
    samples: str | Sequence[str] = (),
    anonymous: bool = False,
    columns: str | Sequence[str] = (),
) -> list[str]:
    """Write a store's results for filing, or for other tools.

    Parameters
    ----------
    store : Store
        From `smearflow.open_store`.
    out : path
        A new or empty folder, or that of an earlier export.
    form : {"csv", "parquet", "pdf", "fhir", "crops", "geojson", "ome-zarr"}
    samples : str or sequence of str
        The names of the samples to write. All are written if none is named.
    anonymous : bool
        Replace names by codes, and leave out paths, reviewers, free text and the sample sheet's columns.
    columns : str or sequence of str
        Columns of the sample sheet to keep in an anonymous export, or to print in a PDF.

    Returns
    -------
    list of str
        What could not be written, each with its cause.

    Examples
    --------
    >>> import smearflow
    >>> export(smearflow.open_store("results"), "tables", "csv", samples="p7")
    []
    """
    if form not in FORMATS:
        raise InputError(f"There is no format {form!r}. Choose among {', '.join(FORMATS)}.")
    if "://" in os.fspath(out):
        raise InputError(f"{out} is no local folder. Export to one, and copy it from there.")
    selection = Selection(store, _listed(samples), anonymous, _listed(columns))
    module, function = FORMATS[form]
    write = getattr(import_module(f"smearflow.export.{module}"), function)
    try:
        failures: list[str] = write(selection, ExportFolder(Path(out), anonymous=anonymous))
    except OSError as error:
        raise SmearflowError(f"Could not write to {out}: {error.strerror or error}.") from error
    return failures
