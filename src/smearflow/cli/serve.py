"""The command that keeps a store up to date."""

from typing import Annotated

from typer import Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError

Port = Annotated[int, Option(metavar="N", help="The review page's port; 0 for any that is free.")]
_REVIEW_PORT = 8765

commands = Typer()


@commands.command()
def serve(
    store: o.Store,
    watch: Annotated[
        str | None, Option(metavar="INBOX", help="Analyse what arrives in this folder or s3:// URL.")
    ] = None,
    cron: Annotated[
        str | None, Option(metavar="EXPR", help="When to look, in local time. Default: every five minutes.")
    ] = None,
    port: Port = 0,
    pixel_size: o.PixelSize = None,
    samples: o.Samples = None,
    features: o.Features = None,
    model: o.Model = None,
    segmenter: o.Segmenter = None,
    sample_from: o.SampleFrom = None,
    count: o.Count = None,
    max_cells: o.MaxCells = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Watch an inbox, and serve Prefect, MLflow and review."""
    from smearflow.cli import argument_checks
    from smearflow.inputs import discovery
    from smearflow.paths import locate
    from smearflow.review.app import serving
    from smearflow.runtime import cluster, services
    from smearflow.storage.store import open_store

    if cron and not watch:
        raise InputError("--cron says when to look at an inbox. Name that with --watch.")
    services.check_cron(cron := cron or "*/5 * * * *")
    cluster.worker_count(workers, scheduler)
    recipe = {
        "segmenter": segmenter,
        "features": features,
        "model": model,
        "pixel_size_um": o.pixel_size_um(pixel_size),
        "count": count,
        "max_cells": max_cells,
    }
    argument_checks.likely_work(
        discovery.find([watch] if watch else [], may_be_empty=True), store, list(recipe.values()), sample_from, samples
    )
    ingestion = {
        "inbox": watch and locate(watch),
        "store": locate(store),
        "samples": samples and locate(samples),
        "sample_from": sample_from,
    }
    ingestion_and_recipe = {**ingestion, **recipe, "workers": workers, "scheduler": scheduler}
    opened = open_store(store)
    with (
        serving(opened, port) as address,
        services.running(opened.directory, cron, ingestion_and_recipe if watch else None) as running,
    ):
        for name, url in (running.addresses | {"Review": address}).items():
            print(f"{name}: {url}")
        if watch:
            print(f"Watching {ingestion['inbox']} on the schedule '{cron}'.")
        _until_stopped(lambda: [child.check() for child in running.children])  # type: ignore[func-returns-value]
