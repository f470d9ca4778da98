"""The commands that train and score classifiers."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError

if TYPE_CHECKING:
    from smearflow.cli.terminal import Terminal
    from smearflow.evaluation.score import Score

_LABELS = "Tables with the columns path and label, or folders with one folder per class."
PixelSize = Annotated[
    float | None,
    Option("--pixel-size", metavar="UM", help="One pixel's width in µm. Default: from metadata, else estimated."),
]
Segmenter = Annotated[
    str | None,
    Option(metavar="NAME", help="network, contour, threshold, spatial-fuzzy or salp-fuzzy. Default: the method's own."),
]

commands = Typer()


def _show(terminal: Terminal, score: Score) -> None:
    terminal.end_bar()
    if figures := score.figures:
        terminal.figures(
            score.classes.reset_index().filter(
                ["class", "cells", "sensitivity", "specificity", "precision", "f1", "auc"]
            )
        )
        patients = f" of {figures['patients']:.0f} patients" if "patients" in figures else ""
        terminal.say(
            f"Accuracy {figures['accuracy']:.1%} ({figures['accuracy_low']:.1%} to {figures['accuracy_high']:.1%}), "
            f"balanced {figures['balanced_accuracy']:.1%}, "
            f"on {figures['cells']:.0f} images{patients}: {score.protocol}."
        )
    else:
        terminal.say(f"Trained with {score.protocol}.")
    for remark in score.remarks:
        terminal.say(remark)
    terminal.refused(score.refused)


@commands.command()
def train(
    store: o.Store,
    labels: Annotated[
        list[str] | None, Argument(metavar="LABELS", help=f"{_LABELS} Default: the store's corrections.")
    ] = None,
    method: Annotated[
        str, Option(metavar="NAME", help="adapt, cascade, texture-svm, selected-svm, fine-tune or transfer-svm.")
    ] = "adapt",
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Register the model, for `analyze --model NAME`.")
    ] = None,
    segmenter: Segmenter = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a part of the method: features, backbones, selector, select, estimator, "
            "specificity or epochs.",
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Cross-validate. Default: the labels' own split, else 5 folds.")
    ] = None,
    pixel_size: PixelSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Train and test a classifier, and log it to MLflow."""
    from smearflow.classification import methods
    from smearflow.cli import argument_checks
    from smearflow.cli.running import started

    if any("=" not in setting for setting in settings or []):
        raise InputError("--set takes KEY=VALUE, such as select=100.")
    changes = dict(setting.split("=", 1) for setting in settings or [])
    chosen = methods.method(method, changes | ({"segmenter": segmenter} if segmenter else {}))
    todo = argument_checks.labelled_work(labels or [], store, chosen, folds)
    with started(store, workers, scheduler, most_workers=todo) as (terminal, address):
        from smearflow.flows.train import train

        score = train(
            list[str | Path](labels or []),
            store,
            method,
            name,
            segmenter,
            changes,
            folds,
            pixel_size,
            None if address else workers,
            address,
        )
        _show(terminal, score)
        terminal.say(
            f"Registered as {score.registered}. Use it with --model {name}."
            if name
            else "Not registered: give --name to keep it."
        )
    raise Exit(bool(score.refused))


@commands.command()
def evaluate(
    labels: Annotated[list[str], Argument(metavar="LABELS", help=_LABELS)],
    store: Annotated[
        str | None, Option(metavar="DIR", help="The store that has the model, and takes the MLflow run.")
    ] = None,
    model: o.Model = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, with figures from 0 to 1.")] = False,
    segmenter: Segmenter = None,
    pixel_size: PixelSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score a model on labelled images.

    Where the labels have a split, only the val or test rows are used.
    """
    from smearflow.cli import argument_checks
    from smearflow.cli.running import started

    with started(
        store, workers, scheduler, most_workers=argument_checks.labelled_work(labels, store), stderr=as_json
    ) as (
        terminal,
        address,
    ):
        from smearflow.flows.train import evaluate

        score = evaluate(
            list[str | Path](labels),
            store,
            model or "builtin",
            segmenter,
            pixel_size,
            None if address else workers,
            address,
        )
        if not as_json:
            _show(terminal, score)
    if as_json:
        print(json.dumps(score.as_json()))
    raise Exit(bool(score.refused))


@commands.command()
def compare(
    experiment: Annotated[Path, Argument(metavar="EXPERIMENT.yaml", help="Which methods to run on which labels.")],
    store: o.Store,
    data: Annotated[
        Path | None,
        Option(metavar="DIR", envvar="SMEARFLOW_DATA", help="Where its label paths start. Default: its own folder."),
    ] = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Run an experiment's methods side by side in MLflow."""
    from smearflow.cli.running import started
    from smearflow.experiments import definition

    definition.read(experiment, data)
    with started(store, workers, scheduler) as (terminal, _):
        from smearflow.flows.compare import compare

        ranking = compare(experiment, store, data, workers, scheduler)
        terminal.end_bar()
        shown = [
            "run",
            "cells",
            "found",
            "accuracy",
            "accuracy_low",
            "accuracy_high",
            "balanced_accuracy",
            "kappa",
            "cell_dice",
            "nucleus_dice",
        ]
        terminal.figures(ranking.filter(shown))
