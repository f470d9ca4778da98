"""Train one method, or score one model, on a table of labels."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from smearflow.classification import builtin, columns, methods
from smearflow.classification.methods import Method
from smearflow.classification.model import Model
from smearflow.errors import InputError
from smearflow.evaluation import fitting, splits
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.score import Score
from smearflow.experiments import scoring
from smearflow.experiments.extraction import Extractor
from smearflow.images.regions import IMAGE
from smearflow.inputs import labels as label_tables
from smearflow.networks import shipped
from smearflow.storage import corrections
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import digest
from smearflow.storage.store import Store
from smearflow.tracking import registry
from smearflow.tracking.runs import Run, Tracker


def _corrected_cells(extractor: Extractor, method: Method) -> pd.DataFrame:
    """People's corrections as a label table. The default method learns from their crops, and needs no source image."""
    store = Store(extractor.directory)
    found = corrections.newest(store.corrections())
    found = found[found.label != corrections.NOT_A_CELL].merge(
        store.images().query("status == 'ok'")[["image_id", "path", "kind"]], how="left"
    )
    if not len(found):
        raise InputError("Give some labels, or first correct some cells with `smearflow review`.")
    attributes = store.snapshot().attributes
    table = found.assign(
        sample=found.image_id.str.partition("-")[0],
        patient=[attributes.get(key, {}).get("patient", "") for key in found.sample_id],
        split="",
        mask="",
    )
    if method.on_embedding:
        return table[[*label_tables.COLUMNS, "content_hash", columns.CROP]].reset_index(drop=True)
    usable = table[(table.kind == IMAGE) & table.path.map(lambda path: isinstance(path, str) and Path(path).exists())]
    if not len(usable):
        raise InputError(
            f"{method.name} needs the corrected cells' images, and none is at hand. The default method does without."
        )
    return extractor.fingerprinted(label_tables.tidy(usable))


def _patient_digests(labels: pd.DataFrame) -> pd.Series:
    return splits.patients(labels).map(lambda name: digest(name.casefold()) if name else None)


def _gain(before: float, after: float) -> str:
    if after > before:
        return f"The built-in model gets {before:.1%} of these cells right, and the adapted one {after:.1%}."
    return (
        f"There is no gain: the built-in model gets {before:.1%} of these cells right, and the adapted one {after:.1%}."
    )


def run_method(
    extractor: Extractor, run: Run, labels: pd.DataFrame, method: Method, parts: splits.Splits, name: str | None = None
) -> Score:
    """Test a method, log that, and register it if it has a name."""
    scoring.log_setting(run, method, labels, parts.protocol)
    found = extractor.inputs(labels, method)
    result, estimator = Score(parts.protocol, remarks=list(parts.remarks), refused=found.refused), None
    if parts.folds:
        answers, stages, estimator = fitting.cross_validate(method, found.inputs, labels.label, parts)
        result = replace(scoring.score(labels, found, answers, parts.protocol), remarks=result.remarks)
        result.figures |= stages
        if method.estimator == methods.ADAPT:
            before, _, _ = fitting.cross_validate(methods.method(builtin.NAME), found.inputs, labels.label, parts)
            # Of the user's classes that are one type to the built-in model, it can name only one.
            commonest = answers.truth.groupby(before.truth).transform(lambda names: names.mode()[0])
            result.figures["accuracy_before"] = float((before.right & (answers.truth == commonest)).mean())
            result.remarks.insert(0, _gain(result.figures["accuracy_before"], result.figures["accuracy"]))
        scoring.log_result(run, result, labels, found, answers)
    if name:
        if len(parts.folds) != 1:
            estimator = fitting.fit(method, found.inputs, labels.label, parts.final)
        learnt = labels.iloc[parts.final]
        trained_on = frozenset([*learnt.content_hash, *_patient_digests(learnt).dropna()])
        model = Model(
            method, estimator, tuple(extractor.backbones(method)), trained_on, shipped.digest(shipped.CLASSIFIER)
        )
        result.registered = f"{name}/{registry.register(run, name, model)}"
        if model.why_not_counted:
            result.remarks.append(
                f"Since {model.why_not_counted}, its answers go to `custom_label`, "
                "and the built-in model still counts and screens."
            )
    return result


def train(
    extractor: Extractor, given: pd.DataFrame | None, method: Method, folds: int | None, name: str | None
) -> Score:
    """On the `given` labels, or else on the store's corrections."""
    if given is None:
        table = _corrected_cells(extractor, method)
        parts = splits.divide(table, folds, lenient=method.on_embedding)
    else:
        table = extractor.fingerprinted(given)
        parts = splits.for_method(table, method, folds)
    with Tracker(extractor.directory.location).run("train", name or method.name) as run:
        return run_method(extractor, run, table, method, parts, name)


def _model(directory: StoreDirectory, name: str) -> Model:
    if name == builtin.NAME:
        return Model(methods.method(name), methods.method(name).build())
    return Model.from_files(registry.fetch(directory.location, name))


def _unseen(table: pd.DataFrame, model: Model) -> tuple[pd.DataFrame, list[str]]:
    seen, remarks = (
        table.content_hash.isin(model.trained_on),
        [splits.OPTIMISTIC] * bool((splits.patients(table) == "").any()),
    )
    if _patient_digests(table[~seen]).isin(model.trained_on).any():
        remarks.append(
            "The model was trained on patients or samples of the same names, so the figure may be optimistic."
        )
    if seen.all():
        return table, ["The model was trained on every one of these images, so the figure is optimistic."]
    return table[~seen].reset_index(drop=True), remarks + [
        f"{seen.sum()} images that the model was trained on were left out."
    ] * bool(seen.any())


def evaluate(extractor: Extractor, given: pd.DataFrame, model: str, segmenter: str | None, *, logged: bool) -> Score:
    tested, applied = given[given.split == label_tables.TEST], _model(extractor.directory, model)
    method = replace(applied.method, segmenter=segmenter or applied.method.segmenter)
    table, remarks = _unseen(extractor.fingerprinted(tested if len(tested) else given), applied)
    found = extractor.inputs(table, method, applied.backbones)
    answers = Answers.align(table.label, *fitting.ask(applied.estimator, found.inputs))
    result = scoring.score(table, found, answers, "the test split" if len(tested) else "all images")
    result.remarks = remarks
    if logged:
        with Tracker(extractor.directory.location).run("evaluate", model) as run:
            scoring.log_setting(run, method, table, result.protocol)
            scoring.log_result(run, result, table, found, answers)
    return result
