"""The commands that fill a store."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError
from smearflow.runtime.loading import loading
from smearflow.signatures import spread

if TYPE_CHECKING:
    import pandas as pd

    from smearflow.cli.terminal import Terminal
    from smearflow.pipeline.outcome import Outcome

commands = Typer()


def _records(table: pd.DataFrame) -> Any:
    return json.loads(table.to_json(orient="records", date_format="iso"))


def _as_json(outcome: Outcome) -> str:
    changes = {"verdicts": _records(outcome.changes.verdicts), "labels": _records(outcome.changes.labels)}
    plain = {name: getattr(outcome, name) for name in ("analysed", "refused", "remarks", "report")}
    return json.dumps({"samples": _records(outcome.samples), **plain, "changes": changes})


def _conclude(terminal: Terminal, outcome: Outcome, *, as_json: bool) -> None:
    terminal.end_bar()
    if as_json:
        print(_as_json(outcome))
    else:
        terminal.samples(outcome.samples)
        terminal.changes(outcome.changes)
        terminal.refused(outcome.refused)
        for remark in outcome.remarks:
            terminal.say(remark)
        terminal.say(f"Report: {outcome.report}")
    if outcome.refused:
        raise Exit(1)


def _run(
    inputs: list[str] | None,
    store: str,
    options: o.RecipeOptions,
    workers: int | None,
    scheduler: str | None,
    *,
    only: list[str] | None = None,
    as_json: bool = False,
) -> None:
    """Run `analyze` on the inputs, or without inputs `reprocess`."""
    with loading():
        from prefect.settings import get_current_settings

        from smearflow.cli.running import started
        from smearflow.runtime.server import is_own_server

    has_a_server = bool(get_current_settings().api.url)

    def prepare() -> None:
        """Find what is wrong without waiting for the server. If that has yet to start, begin the work too."""
        with loading():
            from smearflow.flows.analyze import begin_analysis
            from smearflow.inputs import discovery
            from smearflow.pipeline import checks, head_start

        if inputs:
            discovery.check(inputs)
        checks.check(options.recipe(), store, create=bool(inputs))
        if inputs and not (has_a_server or is_own_server() or scheduler):
            stack.enter_context(head_start.handed_over(begin_analysis([*inputs], store, options.recipe(), workers)))

    running = started(store, workers, scheduler, most_workers=workers or 1, stderr=as_json, meanwhile=prepare)
    with ExitStack() as stack, running as (terminal, _):
        from smearflow.flows import analyze as flows

        parameters = options.recipe().parameters() | {"workers": workers, "scheduler": scheduler}
        outcome = flows.analyze(inputs, store, **parameters) if inputs else flows.reprocess(store, only, **parameters)
        _conclude(terminal, outcome, as_json=as_json)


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
    _run([str(folder / "images")], str(folder / "store"), o.RecipeOptions(), workers, None)
    print(f"To see and correct the cells: smearflow review --store {folder / 'store'}")


@commands.command()
@spread
def analyze(
    *,
    inputs: Annotated[list[str], Argument(metavar="INPUT", help="Images, slides, folders or s3:// URLs.")],
    store: o.Store,
    options: o.RecipeOptions,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Segment, measure, classify and count the cells in images.

    Only what is new or changed is done. An option that is left out stays as each sample last had it.
    """
    _run(inputs, store, options, workers, scheduler, as_json=as_json)


def _preview(store: str, only: list[str] | None, options: o.RecipeOptions, *, as_json: bool) -> None:
    from smearflow.cli.terminal import Terminal, counted
    from smearflow.pipeline import steps
    from smearflow.storage.directory import open_directory

    work = steps.preview(open_directory(store), only, options.recipe())
    work = work[work.todo > 0]
    if as_json:
        print(json.dumps({"samples": _records(work[["sample", "todo", *steps.STAGES]])}))
        return
    terminal = Terminal()
    for row in work.to_dict("records"):
        terminal.say(f"{row['sample']}: " + ", ".join(f"{stage} {row[stage]}" for stage in steps.STAGES))
    images, samples = counted(int(work.todo.sum()), "image"), counted(len(work), "sample")
    terminal.say(f"Would redo {images} in {samples}. Nothing was changed.")


@commands.command()
@spread
def reprocess(
    *,
    store: o.Store,
    only: Annotated[
        list[str] | None, Option("--sample", metavar="NAME", help="Only this sample. May be repeated.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be done, and do nothing.")] = False,
    options: o.RecipeOptions,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    as_json: o.Json = False,
) -> None:
    """Bring a store up to other options or a new model, and say what changed.

    Only the stale stages are done again. An option that is left out stays as each image last had it.
    """
    if dry_run:
        _preview(store, only, options, as_json=as_json)
    else:
        _run(None, store, options, workers, scheduler, only=only, as_json=as_json)
