"""Figures from 0 to 1, with 95% intervals that count patients where they are known."""

import warnings

import numpy as np
import pandas as pd
from scipy.stats import bootstrap
from sklearn.metrics import cohen_kappa_score, precision_recall_fscore_support, roc_auc_score

from smearflow.arrays import Array, Mask
from smearflow.cell_types import GROUP_OF, type_named
from smearflow.differential.intervals import exact_interval
from smearflow.evaluation.answers import MISSED, Answers

_RESAMPLES, _LEAST_UNITS = 2000, 5


def _share(hits: Array, totals: Array, axis: int) -> Array:
    return np.asarray(hits.sum(axis=axis) / totals.sum(axis=axis))


def interval(right: pd.Series, unit: Array) -> tuple[float, float]:
    """The 95% interval of a share, by resampling whole units; never narrower than that of independent cells.

    Parameters
    ----------
    right : Series of bool
        For each cell.
    unit : array
        Each cell's patient.

    Returns
    -------
    low, high : float
        From 0 to 1.

    Examples
    --------
    >>> [round(end, 2) for end in interval(pd.Series([True] * 1000), np.arange(1000) // 100)]
    [0.69, 1.0]
    """
    hits, totals = right.groupby(unit).agg(["sum", "size"]).to_numpy().T
    if len(totals) < _LEAST_UNITS or right.nunique() == 1:  # resampling would find no spread to go by
        low, high = exact_interval(right.mean() * len(totals), len(totals))
        return float(low), float(high)
    low, high = exact_interval(right.sum(), len(right))
    if len(totals) < len(right):
        options = {"paired": True, "n_resamples": _RESAMPLES, "batch": 200, "method": "percentile", "rng": 0}
        resampled = bootstrap((hits, totals), _share, **options).confidence_interval
        low, high = np.minimum(low, resampled.low), np.maximum(high, resampled.high)
    return float(low), float(high)


def _binary(truth: Mask, said: Mask) -> dict[str, float]:
    """Those of the four figures that are defined."""
    if not len(truth):
        return {}
    # As the four cells of the confusion table, with their counts for weights: a mask has many pixels.
    counts = np.bincount(2 * truth.ravel() + said.ravel(), minlength=4)
    precision, recall, f1, _ = precision_recall_fscore_support(
        [0, 0, 1, 1], [0, 1, 0, 1], average=None, sample_weight=counts, zero_division=np.nan
    )
    figures = {"sensitivity": recall[1], "specificity": recall[0], "precision": precision[1], "f1": f1[1]}
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}


def of_stage(name: str, truth: Array, said: Array) -> dict[str, float]:
    """The figures of one stage of a cascade, named `stage_NAME_*`, from its true and given answers.

    Parameters
    ----------
    name : str
        The stage's.
    truth, said : (cells,) arrays
        Of bool for a stage that answers yes or no, and else of class names.

    Returns
    -------
    dict
        From 0 to 1: the accuracy, and for yes or no those that are defined of sensitivity, specificity, precision and
        F1.

    Examples
    --------
    >>> figures = of_stage("blast", np.array([True, True, False]), np.array([True, False, False]))
    >>> figures["stage_blast_sensitivity"], figures["stage_blast_specificity"]
    (0.5, 1.0)
    """
    figures = {"accuracy": float((truth == said).mean())} if len(truth) else {}
    if truth.dtype == bool:
        figures |= _binary(truth, said)
    return {f"stage_{name}_{key}": value for key, value in figures.items()}


def of_outline(found: Mask, truth: Mask) -> dict[str, float]:
    """The `dice`, `precision` and `recall` of a mask, against a true one that is not empty.

    Parameters
    ----------
    found, truth : (height, width) bool arrays

    Returns
    -------
    dict
        From 0 to 1.

    Examples
    --------
    >>> of_outline(np.array([[True, True, False]]), np.array([[False, True, True]]))
    {'dice': 0.5, 'precision': 0.5, 'recall': 0.5}
    """
    figures = _binary(truth, found)
    return {"dice": figures["f1"], "precision": figures.get("precision", 0.0), "recall": figures["sensitivity"]}


def per_class(answers: Answers, unit: Array) -> pd.DataFrame:
    """A row for each true class: `cells`, sensitivity with its interval, specificity, precision, F1 and AUC.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    unit : (cells,) int array
        Each cell's patient, as `splits.units` numbers them.

    Returns
    -------
    DataFrame
        Indexed by class. Each figure is of that class against the rest, from 0 to 1.

    Examples
    --------
    >>> truth, said = pd.Series(["blast", "blast", "monocyte"]), pd.Series(["blast", "monocyte", "monocyte"])
    >>> answers = Answers(truth, said, pd.get_dummies(said, dtype=float))
    >>> per_class(answers, np.arange(3)).sensitivity.to_dict()
    {'blast': 0.5, 'monocyte': 1.0}
    """
    rows = {}
    for name in answers.classes:
        truth = (answers.truth == name).to_numpy()
        low, high = interval(answers.right[truth], unit[truth])
        rows[name] = {"cells": truth.sum(), **_binary(truth, (answers.answer == name).to_numpy())}
        rows[name] |= {"sensitivity_low": low, "sensitivity_high": high}
        if not truth.all() and name in answers.probabilities:
            rows[name]["auc"] = float(roc_auc_score(truth, answers.probabilities[name]))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")


def per_patient(answers: Answers, patient: pd.Series) -> pd.DataFrame:
    """A row for each patient that is not blank: `cells` and `accuracy`.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    patient : Series of str
        By row of the label table, from `splits.patients`.

    Returns
    -------
    DataFrame
        Indexed by patient. The accuracy is from 0 to 1.

    Examples
    --------
    >>> truth, said = pd.Series(["blast", "blast", "monocyte"]), pd.Series(["blast", "monocyte", "monocyte"])
    >>> answers = Answers(truth, said, pd.get_dummies(said, dtype=float))
    >>> per_patient(answers, pd.Series(["p7", "p7", ""])).accuracy.to_dict()
    {'p7': 0.5}
    """
    known = patient[answers.truth.index].replace("", None)
    return answers.right.groupby(known).agg(cells="size", accuracy="mean").rename_axis("patient")


def _group(name: str) -> str:
    kind = type_named(name) or name
    return GROUP_OF.get(kind, kind)


def overall(answers: Answers, unit: Array, classes: pd.DataFrame, patients: pd.DataFrame) -> dict[str, float]:
    """The figures over all classes, given the tables of `per_class` and `per_patient`. Undefined ones are left out.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    unit : (cells,) int array
        Each cell's patient, as `splits.units` numbers them.
    classes, patients : DataFrame
        From `per_class` and `per_patient`.

    Returns
    -------
    dict
        `accuracy` with `accuracy_low` and `accuracy_high`, `group_accuracy`, `balanced_accuracy`, `patient_accuracy`,
        `auc` and the share `found`, from 0 to 1; Cohen's `kappa`; and the numbers of `cells` and `patients`.

    Examples
    --------
    >>> truth, said = pd.Series(["blast", "blast", "monocyte"]), pd.Series(["blast", "monocyte", "monocyte"])
    >>> answers = Answers(truth, said, pd.get_dummies(said, dtype=float))
    >>> tables = per_class(answers, np.arange(3)), per_patient(answers, pd.Series(["a", "b", "c"]))
    >>> overall(answers, np.arange(3), *tables)["balanced_accuracy"]
    0.75
    """
    low, high = interval(answers.right, unit)
    with warnings.catch_warnings(action="ignore"):  # kappa is undefined for one class
        kappa = cohen_kappa_score(answers.truth, answers.answer)
    figures = {
        "accuracy": answers.right.mean(),
        "accuracy_low": low,
        "accuracy_high": high,
        "group_accuracy": (answers.truth.map(_group) == answers.answer.map(_group)).mean(),
        "balanced_accuracy": classes.sensitivity.mean(),
        "kappa": kappa,
        "auc": classes.auc.mean() if "auc" in classes else np.nan,
        "found": (answers.answer != MISSED).mean(),
        "cells": len(answers.truth),
        "patients": len(patients) or np.nan,
        "patient_accuracy": patients.accuracy.mean(),
    }
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}
