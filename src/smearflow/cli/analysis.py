"""The commands that fill a store."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError

if TYPE_CHECKING:
    from smearflow.cli.terminal import Terminal
    from smearflow.pipeline.outcome import Outcome

_RECIPE = ("segmenter", "features", "model", "pixel_size_um", "count", "max_cells")

commands = Typer()


def _conclude(terminal: Terminal, outcome: Outcome) -> None:
    terminal.end_bar()
    terminal.samples(outcome.samples)
    terminal.refused(outcome.refused)
    for remark in outcome.remarks:
        terminal.say(remark)
    terminal.say(f"Report: {outcome.report}")
    if outcome.refused:
        raise Exit(1)


def _analyze(inputs: list[str], store: str, workers: int | None, scheduler: str | None, **settings: Any) -> None:
    # All that can be found wrong without a server is found before one starts.
    from smearflow.inputs import discovery

    files = discovery.find(inputs)
    from smearflow.cli import argument_checks
    from smearflow.cli.running import started

    todo = argument_checks.likely_work(
        files, store, [settings.get(name) for name in _RECIPE], settings.get("sample_from"), settings.get("samples")
    )
    del files
    with started(store, workers, scheduler, most_workers=todo) as (terminal, address):
        from smearflow.flows.analyze import analyze

        _conclude(
            terminal,
            analyze(
                list[str | Path](inputs), store, workers=None if address else workers, scheduler=address, **settings
            ),
        )


@commands.command()
def demo(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Where the images and the store go.")] = Path(
        "smearflow-demo"
    ),
    workers: o.Workers = None,
) -> None:
    """Draw a normal and a leukaemic sample, and analyse them."""
    from smearflow.simulator import samples

    print("These images are drawn by smearflow's simulator. They show how it works, not how well.", flush=True)
    try:
        samples.write(folder / "images")
    except OSError as error:
        raise InputError(f"Could not write to {folder}: {error.strerror}. Name another folder.") from error
    _analyze([str(folder / "images")], str(folder / "store"), workers, None)
    print(f"To see and correct the cells: smearflow review --store {folder / 'store'}")


@commands.command()
def analyze(
    inputs: Annotated[list[str], Argument(metavar="INPUT", help="Images, slides, folders or s3:// URLs.")],
    store: o.Store,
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
    """Outline, measure, type and count the cells in images.

    Only what is new or changed is done. An option that is left out stays as each sample last had it.
    """
    recipe = dict(
        zip(_RECIPE, (segmenter, features, model, o.pixel_size_um(pixel_size), count, max_cells), strict=True)
    )
    _analyze(inputs, store, workers, scheduler, samples=samples, sample_from=sample_from, **recipe)


@commands.command()
def reprocess(
    store: o.Store,
    only: Annotated[
        list[str] | None, Option("--sample", metavar="NAME", help="Only this sample. May be repeated.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done, and do nothing.")] = False,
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
    """Bring a store up to other options or a new model.

    Only the stages that changed are done again. An option that is left out stays as each image last had it.
    """
    from smearflow.cli.running import started
    from smearflow.cli.terminal import Terminal, counted
    from smearflow.flows import analyze as flows
    from smearflow.inputs.grouping import Rules
    from smearflow.pipeline.staleness import Options
    from smearflow.storage.directory import open_directory

    size_um = o.pixel_size_um(pixel_size)
    options, rules = Options(segmenter, features, model, size_um, count, max_cells), Rules.parse(sample_from, samples)
    work = flows.overview(*flows.plan_reprocessing(open_directory(store), options, only, rules, dry_run=True))
    if dry_run:
        terminal = Terminal()
        for row in work[work.todo > 0].to_dict("records"):
            terminal.say(f"{row['sample']}: outline {row['outline']}, measure {row['feature']}, type {row['type']}")
        terminal.say(
            f"Would redo {counted(int(work.todo.sum()), 'image')} in "
            f"{counted(int((work.todo > 0).sum()), 'sample')}. Nothing was changed."
        )
        return
    with started(store, workers, scheduler, most_workers=int(work.todo.sum())) as (terminal, address):
        settings = (size_um, samples, features, model, segmenter, sample_from, count, max_cells)
        _conclude(terminal, flows.reprocess(store, only, *settings, None if address else workers, address))
