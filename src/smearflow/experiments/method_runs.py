"""Train one method, or score one model, on labelled cells or images."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from smearflow.cell_types import names_a_type
from smearflow.classification import methods
from smearflow.classification.class_types import OwnClasses
from smearflow.classification.methods import Method
from smearflow.classification.model import Model
from smearflow.errors import InputError
from smearflow.evaluation import champion, fitting, screen_rates, splits
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.score import Score
from smearflow.experiments import cell_comparison, promotion, scoring
from smearflow.experiments.extraction import Extractor
from smearflow.experiments.labelled import patient_digests
from smearflow.inputs import labels as label_tables
from smearflow.runtime.progress import watcher
from smearflow.storage import examples, own_classes
from smearflow.storage.examples import Examples
from smearflow.tracking.runs import Run, Tracker


def _corrected_cells(extractor: Extractor, method: Method) -> pd.DataFrame:
    """People's corrections as a label table. The default method learns from their crops, and needs no source image."""
    table = examples.corrected_cells(extractor.directory)
    if table.empty:
        raise InputError("Give some labels, or first correct some cells with `smearflow review`.")
    if method.from_builtin:
        return table.reset_index(drop=True)
    usable = extractor.at_hand(table)
    if usable.empty:
        raise InputError(
            f"{method.name} needs the corrected cells' images, and none is at hand. The default method does without."
        )
    if missing := len(table) - len(usable):
        watcher().remarked(
            f"{missing} corrected cells are left out: they lie on slides, or their images are not at hand."
        )
    return usable.reset_index(drop=True)


def prepared(labels: pd.DataFrame, method: Method, folds: int | None) -> tuple[pd.DataFrame, splits.Splits]:
    """The rows of a fingerprinted label table that a method can learn from, and how they are split."""
    table, contradictions = splits.consistent(labels)
    table, remarks = splits.learnable(table, method)
    parts = splits.divide(table, folds, lenient=method.from_builtin)
    return table, replace(parts, remarks=contradictions + remarks + parts.remarks)


def _check_found(found: Examples, count: int) -> None:
    if not len(found.inputs):
        cause = next((f" {path}: {cause}" for path, cause in found.refused.items()), "")
        raise InputError(
            f"None of the {count} labels speaks of a cell that was found. Where an image shows several cells, give "
            f"each label a point, a box or a mask.{cause}"
        )


def _add_gain(result: Score, labels: pd.DataFrame, found: Examples, answers: Answers) -> None:
    """Say how the built-in model does on the cells that the adapted one was tested on."""
    truth = labels.label[answers.truth.index]
    inputs = found.inputs.loc[found.inputs.index.intersection(truth.index)]
    before = champion.accuracy(Answers.align(truth, *fitting.ask(promotion.builtin_model().estimator, inputs)), truth)
    after = result.figures["accuracy"]
    gain = f"built-in model gets {before:.1%} of these cells right, and the adapted one {after:.1%}."
    result.remarks.insert(0, f"The {gain}" if after > before else f"There is no gain: the {gain}")
    result.figures["accuracy_before"] = before


def _final_model(
    extractor: Extractor,
    method: Method,
    labels: pd.DataFrame,
    parts: splits.Splits,
    found: Examples,
    tested: fitting.OutOfFold | None,
    classes: OwnClasses,
) -> Model:
    held_out = labels.iloc[np.setdiff1d(parts.tested, parts.final)]
    model = Model(
        method,
        tested.last_estimator
        if tested and len(held_out)
        else fitting.fit(method, found.inputs, labels.label, parts.final, classes),
        tuple(extractor.backbones(method)),
        cell_comparison.learnt_digests(labels.iloc[parts.final]),
        cell_comparison.held_out_rows(held_out),
        classes,
    )
    if tested and len(tested.said) and not model.why_not_counted:
        return replace(model, screen=screen_rates.fit(tested, labels, found.classifier_outputs, classes))
    return model


def run_method(
    extractor: Extractor,
    run: Run,
    labels: pd.DataFrame,
    method: Method,
    parts: splits.Splits,
    name: str | None = None,
    classes: OwnClasses | None = None,
) -> Score:
    """Test a method, log that, and register it if it has a `name`. `classes` are the laboratory's own."""
    classes, found = classes or {}, extractor.inputs(labels, method)
    _check_found(found, len(labels))
    result, tested = Score(parts.protocol, refused=found.refused), None
    if parts.folds:
        tested = fitting.cross_validate(method, found.inputs, labels.label, parts, classes)
        result = scoring.score(labels, found, tested.answers, parts.protocol)
        result.figures |= tested.stage_figures
    result.remarks += parts.remarks
    if not (method.whole_image or classes or any(map(names_a_type, set(labels.label)))):
        result.remarks.append("None of these labels is a cell type. If they describe samples, train with --per sample.")
    elif tested and method.estimator == methods.ADAPT:
        _add_gain(result, labels, found, tested.answers)
    if name:
        model = _final_model(extractor, method, labels, parts, found, tested, classes)
        compare = partial(cell_comparison.compare, extractor, labels, tested.answers if tested else None, model)
        promotion.register(extractor.directory.location, run, name, model, result, compare)
        if model.why_not_counted:
            result.remarks.append(
                f"Since {model.why_not_counted}, its answers go to `custom_label`, "
                "and the built-in model still counts and screens."
            )
    if tested:
        scoring.log_result(run, result, labels, found, tested.answers)
    return result


def train(
    extractor: Extractor,
    given: pd.DataFrame | None,
    data_name: str,
    method: Method,
    folds: int | None,
    name: str | None,
) -> Score:
    """Train on the `given` labels, or else on the store's corrections."""
    table = _corrected_cells(extractor, method) if given is None else extractor.fingerprinted(given)
    # A label table spells "Plasma cell" as plasma_cell.
    known = own_classes.read(extractor.directory)
    table = table.assign(label=table.label.replace({label_tables.class_name(own): own for own in known}))
    table, parts = prepared(table, method, folds)
    classes = {own: kind for own, kind in known.items() if own in set(table.label)}
    with Tracker(extractor.directory.location).run("train", name or method.name) as run:
        scoring.log_setting(run, method, table, parts, data_name)
        return run_method(extractor, run, table, method, parts, name, classes)


def unseen(table: pd.DataFrame, seen: pd.Series, model: Model, what: str) -> tuple[pd.DataFrame, list[str]]:
    """The rows that are not `seen`, or all if none is left, and remarks on what makes the figure optimistic."""
    if seen.all():
        return table, [f"The model was trained on every one of these {what}, so the figure is optimistic."]
    remarks = []
    if model.trained_on and (splits.patients(table) == "").any():
        remarks.append(splits.OPTIMISTIC)
    if patient_digests(table[~seen]).isin(model.trained_on).any():
        remarks.append(
            "The model was trained on patients or samples of the same names, so the figure may be optimistic."
        )
    if seen.any():
        remarks.append(f"{seen.sum()} {what} that the model was trained on were left out.")
    return table[~seen], remarks


def rows_to_test(given: pd.DataFrame) -> pd.DataFrame:
    """The rows of a label table that `evaluate` uses: its test split, if it has one."""
    tested = given[given.split == label_tables.TEST]
    return tested if len(tested) else given


def check_answerable(answers: Answers, model: Model) -> None:
    """Raise `InputError` if no answer of the model could have been right, since 0% would then mislead."""
    if set(answers.truth).isdisjoint(answers.probabilities.columns) and not answers.right.any():
        raise InputError(
            f"The model has none of the classes {', '.join(answers.classes[:6])}. "
            f"Its own are {', '.join(model.classes)}."
        )


def evaluate(extractor: Extractor, given: pd.DataFrame, data_name: str, model: Model, run: Run | None) -> Score:
    """Score a trained model on the test split of the `given` labels, or on all of them, and log that to a `run`."""
    table = extractor.fingerprinted(rows_to_test(given))
    protocol = "the test split" if (table.split == label_tables.TEST).any() else "all images"
    table, contradictions = splits.consistent(table)
    table, remarks = unseen(table, table.content_hash.isin(model.trained_on), model, "images")
    table = table.assign(label=table.label.replace({label_tables.class_name(own): own for own in model.own_classes}))
    table = table.reset_index(drop=True)
    found = extractor.inputs_of(table, model)
    _check_found(found, len(table))
    answers = Answers.align(table.label, *fitting.ask(model.estimator, found.inputs))
    check_answerable(answers, model)
    result = replace(scoring.score(table, found, answers, protocol), remarks=contradictions + remarks)
    if run:
        scoring.log_setting(run, model.method, table, splits.only_tested(table, protocol), data_name)
        scoring.log_result(run, result, table, found, answers)
    return result
