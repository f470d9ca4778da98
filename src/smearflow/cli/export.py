"""The command that exports a store's results."""

from typing import Annotated, Literal

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options

Format = Literal["csv", "parquet", "pdf", "fhir", "crops", "geojson", "ome-zarr"]
_FORMAT_HELP = (
    "Tables (csv, parquet), a report per sample (pdf, fhir), cell pictures in class folders (crops), "
    "outlines for QuPath (geojson), or images with masks (ome-zarr)."
)

commands = Typer()


@commands.command()
def export(
    out: Annotated[str, Argument(metavar="OUT", help="A new or empty folder, or that of an earlier export.")],
    store: options.Store,
    form: Annotated[Format, Option("--format", metavar="FORMAT", help=_FORMAT_HELP)] = "csv",
    sample: Annotated[list[str] | None, Option(metavar="NAME", help="Write only this sample. May be repeated.")] = None,
    anonymous: Annotated[
        bool,
        Option("--anonymous", help="Replace names by codes, and leave out paths, reviewers and the sheet's columns."),
    ] = False,
    column: Annotated[
        list[str] | None,
        Option(
            metavar="NAME", help="A sheet's column to keep under --anonymous, or to print in a PDF. May be repeated."
        ),
    ] = None,
) -> None:
    """Write a store's results for filing, or for other tools."""
    from smearflow.export.formats import export
    from smearflow.storage.store import open_store

    failures = export(open_store(store), out, form, samples=sample or (), anonymous=anonymous, columns=column or ())
    print("\n".join([*failures, f"Wrote {out}"]))
    raise Exit(bool(failures))
