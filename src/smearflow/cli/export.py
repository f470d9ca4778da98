"""The command that exports a store's results."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o

Port = Annotated[int, Option(metavar="N", help="The review page's port; 0 for any that is free.")]
_REVIEW_PORT = 8765

commands = Typer()


@commands.command()
def export(
    out: Annotated[Path, Argument(metavar="OUT", help="A new or empty folder, or that of an earlier export.")],
    store: o.Store,
    form: Annotated[
        Literal["csv", "parquet", "geojson", "ome-zarr"],
        Option("--format", help="Tables, outlines for QuPath, or images with masks."),
    ] = "csv",
) -> None:
    """Write a store's results for other tools."""
    from smearflow.export.formats import export
    from smearflow.storage.store import open_store

    failures = export(open_store(store), out, form)
    print("\n".join([*failures, f"Wrote {out}"]))
    raise Exit(bool(failures))
