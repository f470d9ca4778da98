"""The commands that train, score and promote classifiers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option, Typer

from smearflow.cli import options as o
from smearflow.errors import InputError

if TYPE_CHECKING:
    from smearflow.cli.terminal import Terminal
    from smearflow.evaluation.score import Score

_LABELS = "Tables with the columns path and label, or folders with one folder per class."
_PER_CLASS = ["class", "cells", "samples", "sensitivity", "specificity", "precision", "f1", "auc"]
_RANKED = ["run", "cells", "found", "accuracy", "accuracy_low", "accuracy_high", "balanced_accuracy", "kappa"]
PixelSize = Annotated[
    float | None,
    Option("--pixel-size", metavar="UM", help="One pixel's width in µm. Default: from metadata, else estimated."),
]
Segmenter = Annotated[
    str | None,
    Option(metavar="NAME", help="network, contour, threshold, spatial-fuzzy or salp-fuzzy. Default: the method's own."),
]
Label = Annotated[
    str | None,
    Option(metavar="COLUMN", help="The column of the table, or of the store's sample sheet, that holds the labels."),
]

commands = Typer()


def _show(terminal: Terminal, score: Score) -> None:
    terminal.end_bar()
    if figures := score.figures:
        table = score.classes.reset_index().filter(_PER_CLASS)
        terminal.figures(table.astype({"samples": int}).astype({"samples": "str"}) if "samples" in table else table)
        tested = f"{figures['samples']:.0f} samples" if "samples" in figures else f"{figures['cells']:.0f} labels"
        patients = f" of {figures['patients']:.0f} patients" if "patients" in figures else ""
        auc = f", AUC {figures['auc']:.3f}" if "auc" in figures else ""
        terminal.say(
            f"Accuracy {figures['accuracy']:.1%} ({figures['accuracy_low']:.1%} to {figures['accuracy_high']:.1%}), "
            f"balanced {figures['balanced_accuracy']:.1%}{auc}, on {tested}{patients}: {score.protocol}."
        )
    else:
        terminal.say(f"Trained with {score.protocol}.")
    for remark in score.remarks:
        terminal.say(remark)
    terminal.refused(score.refused)


def _next_step(score: Score, name: str | None) -> str:
    if not name:
        return "Not registered: give --name to keep it."
    if not score.champion:
        return (
            f"Registered as {score.registered}. Try it with --model {score.registered}, "
            f"or make it the champion with `smearflow promote {score.registered}`."
        )
    if "samples" in score.figures:
        return f"Registered as {score.registered}. The store's samples now have its score."
    return f"Registered as {score.registered}. Use it with --model {name}."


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
    per: Annotated[
        str | None, Option(metavar="WHAT", help="What the labels describe: cell (the default), or sample.")
    ] = None,
    label: Label = None,
    segmenter: Segmenter = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="KEY=VALUE",
            help="Change a part of the method: features, backbones, selector, select, estimator, "
            "specificity, epochs or cells.",
        ),
    ] = None,
    folds: Annotated[
        int | None, Option(metavar="N", help="Cross-validate. Default: the labels' own split, else 5 folds.")
    ] = None,
    pixel_size: PixelSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Train and test a classifier of cells or of samples, and log it to MLflow."""
    from smearflow.cli.running import started

    if any("=" not in setting for setting in settings or []):
        raise InputError("--set takes KEY=VALUE, such as select=100.")
    changes = dict(setting.split("=", 1) for setting in settings or [])

    def check() -> None:
        from smearflow.experiments import labelled, method_runs

        chosen = labelled.chosen_method(method, per, segmenter, changes)
        table = labelled.read(labels or [], chosen, label, per)
        if table is not None and not chosen.per_sample:  # labels that cannot be split need no store and no server
            method_runs.prepared(table.assign(content_hash=table.path), chosen, folds)

    with started(store, workers, scheduler, meanwhile=check) as (terminal, _):
        from smearflow.flows.train import train

        score = train(
            labels,
            store,
            method=method,
            name=name,
            segmenter=segmenter,
            settings=changes,
            folds=folds,
            pixel_size_um=pixel_size,
            workers=workers,
            scheduler=scheduler,
            per=per,
            label=label,
        )
        _show(terminal, score)
        terminal.say(_next_step(score, name))
    raise Exit(bool(score.refused))


@commands.command()
def evaluate(
    labels: Annotated[list[str] | None, Argument(metavar="LABELS", help=_LABELS)] = None,
    store: Annotated[
        str | None,
        Option(metavar="DIR", envvar="SMEARFLOW_STORE", help="The store that has the model, and takes the MLflow run."),
    ] = None,
    model: o.Model = None,
    label: Label = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object, with figures from 0 to 1.")] = False,
    segmenter: Segmenter = None,
    pixel_size: PixelSize = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score a model on labelled images or samples.

    Where the labels have a split, only the val or test rows are used.
    """
    from smearflow.cli.running import started

    with started(store, workers, scheduler, stderr=as_json) as (terminal, _):
        from smearflow.flows.train import evaluate

        score = evaluate(
            labels,
            store,
            model=model or "builtin",
            segmenter=segmenter,
            pixel_size_um=pixel_size,
            workers=workers,
            scheduler=scheduler,
            label=label,
        )
        if not as_json:
            _show(terminal, score)
    if as_json:
        print(json.dumps(score.as_json()))
    raise Exit(bool(score.refused))


@commands.command()
def promote(
    model: Annotated[str, Argument(metavar="NAME/VERSION", help="A version that `train` registered.")], store: o.Store
) -> None:
    """Make a version of a model its champion, which `--model NAME` stands for."""
    from smearflow.experiments.promotion import promote

    print(f"{promote(model, store)} is the champion. `smearflow reprocess` brings stored results up to date.")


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
        terminal.figures(ranking.filter([*_RANKED, "cell_dice", "nucleus_dice"]))
        terminal.refused(ranking.attrs["refused"])
    raise Exit(bool(ranking.attrs["refused"]))


@commands.command()
def build_apl(
    labels: Annotated[str, Argument(metavar="LABELS", help="A table with path, sample and diagnosis (APL or AML).")],
    out: Annotated[Path, Option(metavar="FILE", help="The shipped file is src/smearflow/classification/apl.json.")],
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Build the model behind `apl_score`, with `train --per sample` on all of the table's patients."""
    from smearflow.classification import sample_fitting, sample_model
    from smearflow.cli.running import started

    with TemporaryDirectory(prefix="smearflow-") as store, started(None, workers, scheduler) as (terminal, _):
        from smearflow.flows.train import train
        from smearflow.tracking import registry

        options: dict[str, Any] = {
            "settings": {"cells": sample_fitting.IMMATURE},
            "folds": 5,
            "per": "sample",
            "label": "diagnosis",
        }
        score = train(labels, store, name="apl", workers=workers, scheduler=scheduler, **options)
        _show(terminal, score)
        out.write_bytes(registry.fetch(store, str(score.registered))[sample_model.FILE])
        terminal.say(f"Wrote {out}. The figures are optimistic if the classifier learnt from these patients' cells.")
    raise Exit(bool(score.refused))
