"""The commands that hold a store against what a laboratory knows."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError

if TYPE_CHECKING:
    from smearflow.validation.study import Study

commands = Typer()


def _summary(study: Study) -> Iterator[str]:
    from smearflow.report.rendering import number, words

    if study.groups:
        yield f"{'':21}{'n':>4}{'r':>7}{'slope':>7}{'intercept':>11}{'bias':>7}{'limits':>18}{'in envelope':>13}"
    for group, of in study.groups.items():
        limits = f"{number(of['lower_limit'])} to {number(of['upper_limit'])}"
        yield (
            f"{words(group):21}{of['n']:>4}{number(of['pearson_r'], 2):>7}{number(of['slope'], 2):>7}"
            f"{number(of['intercept']):>11}{number(of['bias']):>7}{limits:>18}"
            f"{number(100 * of['inside_envelope'], 0):>12}%"
        )
    if study.screen:
        yield f"The screen, against {study.screen['reference']}:"
        for truth in ("positive", "negative"):
            verdicts = ", ".join(f"{count} {words(verdict)}" for verdict, count in study.screen[truth].items())
            yield f"  {truth}: {verdicts}"
    if study.unmatched:
        yield f"In the table, but in no sample of the store: {', '.join(study.unmatched)}."
    if study.not_in_table:
        yield f"In the store, but not in the table: {len(study.not_in_table):,}. The report names them."
    yield from study.remarks
    yield f"Report: {study.report}"


@commands.command()
def validate(
    manual: Annotated[
        str,
        Argument(
            metavar="MANUAL",
            help="A CSV or Excel table with a row per sample: `sample`, counts or percentages by cell type, and if you "
            "have them a second reader's counts and a `diagnosis`.",
        ),
    ],
    store: o.Store,
    as_json: o.Json = False,
) -> None:
    """Compare the differentials and the screen with manual counts."""
    from smearflow.cli.running import started
    from smearflow.storage.store import open_store
    from smearflow.validation import manual as manual_counts

    open_store(store)
    manual_counts.read(manual)  # so that a faulty table is refused before the server starts
    with started(store, None, None, stderr=as_json) as (terminal, _):
        from smearflow.flows.validate import validate

        study = validate(manual, store)
        if as_json:
            print(json.dumps(study.as_json()))
            return
        for line in _summary(study):
            terminal.say(line)


@commands.command()
def calibrate(
    store: o.Store,
    healthy: Annotated[
        list[str] | None, Argument(metavar="HEALTHY", help="The names of analysed samples that you know to be healthy.")
    ] = None,
    reset: Annotated[bool, Option("--reset", help="Go back to the models' own rates.")] = False,
) -> None:
    """Fit the screen's false-call rate to your own healthy samples."""
    from smearflow.validation.healthy import calibrate

    if reset == bool(healthy):
        raise InputError("Name some healthy samples, or give --reset.")
    for row in calibrate(store, healthy or []).to_dict("records"):
        print(
            f"Model {row['model_version']}: {row['suspect_pct']:.2f}% of {row['cells']:,} healthy cells are taken for "
            f"blasts or promyelocytes. The screen allowed for {row['suspect_pct_before']:.2f}% until now."
        )
    print("The verdicts and reports are up to date.")
