"""Train or score a model of samples, such as one that tells a diagnosis from a smear's cells."""

from dataclasses import replace
from functools import partial

import pandas as pd

from smearflow.arrays import Array
from smearflow.classification import columns, sample_fitting
from smearflow.classification.methods import Method
from smearflow.classification.model import Model
from smearflow.classification.sample_model import SampleCells, SampleModel, vote_weights
from smearflow.evaluation import champion, splits
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.score import Score
from smearflow.experiments import labelled_samples, method_runs, promotion, scoring
from smearflow.experiments.extraction import Extractor
from smearflow.experiments.labelled import patient_digests
from smearflow.experiments.labelled_samples import LabelledSamples
from smearflow.networks import shipped
from smearflow.storage.examples import Examples
from smearflow.tracking.runs import Run, Tracker


def _fit(method: Method, cells: SampleCells, table: pd.DataFrame, rows: Array) -> SampleModel:
    labels, patients = table.iloc[rows].set_index("key").label, splits.units(table)[rows]
    return sample_fitting.fit(cells, labels, patients, method.cells, shipped.digest(shipped.CLASSIFIER))


def _probabilities(model: SampleModel, cells: SampleCells, table: pd.DataFrame) -> pd.DataFrame:
    """For the rows of a table of samples that get a score."""
    weights = vote_weights(cells.probabilities, model.cell_types)
    of_sample = (cells.sample == key for key in table.key)
    scored = table.loc[[not model.why_no_score(weights[own], cells.unfamiliar[own]) for own in of_sample]]
    return sample_fitting.predict(model, cells, pd.Index(scored.key)).set_axis(scored.index).astype(float)


def _answers(labels: pd.Series, probabilities: pd.DataFrame) -> Answers:
    """A sample without a score counts as wrong."""
    probabilities = probabilities.fillna(0)
    return Answers.align(labels, probabilities.idxmax(axis=1).astype("str"), probabilities)


def _learnt_by(model: Model, table: pd.DataFrame) -> pd.Series:
    return table.images.map(lambda images: len(images & model.trained_on) > len(images) / 2).astype(bool)


def _compare(found: LabelledSamples, table: pd.DataFrame, tested: Answers, present: Model) -> list[champion.Figure]:
    rows = table.loc[tested.truth.index]
    rows = rows[~_learnt_by(present, rows) & ~patient_digests(rows).isin(present.trained_on)]
    if rows.empty:
        return []
    theirs = _answers(rows.label, _probabilities(present.estimator, found.cells_for(present), rows))
    return champion.on_samples(tested.of(rows.index), theirs)


def _scored(found: LabelledSamples, table: pd.DataFrame, answers: Answers, protocol: str) -> tuple[Score, Examples]:
    means = pd.DataFrame(found.cells.embeddings, columns=columns.EMBEDDING).groupby(found.cells.sample).mean()
    shown = Examples(means.reindex(table.key).set_axis(table.index).dropna(), refused=found.refused)
    result = scoring.score(table, shown, answers, protocol)
    tested_cells = pd.Series(found.cells.sample).isin(table.key[answers.truth.index]).sum()
    result.figures |= {"samples": len(answers.truth), "cells": float(tested_cells)}
    result.classes = result.classes.rename(columns={"cells": "samples"})
    result.patients = result.patients.rename(columns={"cells": "samples"})
    result.remarks += found.remarks
    return result, shown


def train(
    extractor: Extractor,
    given: pd.DataFrame | None,
    data_name: str,
    method: Method,
    folds: int | None,
    name: str | None,
    column: str | None,
) -> Score:
    """Test the method patient by patient, log that, and register the model if it has a `name`."""
    found = labelled_samples.read(extractor, given, column, method)
    table, parts = method_runs.prepared(found.table, method, folds)
    with Tracker(extractor.directory.location).run("train", name or method.name) as run:
        scoring.log_setting(run, method, table, parts, data_name)
        asked = [
            _probabilities(_fit(method, found.cells, table, train), found.cells, table.iloc[test])
            for train, test in parts.folds
        ]
        answers = _answers(table.label[parts.tested], pd.concat(asked))
        result, shown = _scored(found, table, answers, parts.protocol)
        result.remarks += parts.remarks
        fitted, learnt = _fit(method, found.cells, table, parts.final), table.iloc[parts.final]
        run.log_params({"voting_cells": fitted.cell_types})
        scored = repr(fitted.classes[1]) if len(fitted.classes) == 2 else "the likeliest label"
        result.remarks.append(f"A sample's score is the probability of {scored}.")
        if name:
            trained_on = frozenset(patient_digests(learnt).dropna()).union(*learnt.images)
            model = Model(method, fitted, trained_on=trained_on, label_column=column or "label")
            compare = partial(_compare, found, table, answers)
            promotion.register(extractor.directory.location, run, name, model, result, compare)
        scoring.log_result(run, result, table, shown, answers)
    return result


def evaluate(
    extractor: Extractor, given: pd.DataFrame | None, data_name: str, model: Model, run: Run | None, column: str | None
) -> Score:
    """Score a trained model on the test split of some labelled samples, or on all of them, and log that to a `run`."""
    rows = None if given is None else method_runs.rows_to_test(given)
    found = labelled_samples.read(extractor, rows, column, model.method)
    protocol = "the test split" if (found.table.split != "").any() else "all samples"
    table, remarks = method_runs.unseen(found.table, _learnt_by(model, found.table), model, "samples")
    spelt = {name.casefold(): name for name in model.estimator.classes}
    table = table.assign(label=[spelt.get(label.casefold(), label) for label in table.label]).reset_index(drop=True)
    answers = _answers(table.label, _probabilities(model.estimator, found.cells_for(model), table))
    method_runs.check_answerable(answers, model)
    result, shown = _scored(found, table, answers, protocol)
    result = replace(result, remarks=result.remarks + remarks)
    if run:
        scoring.log_setting(run, model.method, table, splits.only_tested(table, protocol), data_name)
        scoring.log_result(run, result, table, shown, answers)
    return result
