"""Figures from 0 to 1, with 95% intervals that count patients where they are known."""

import warnings

import numpy as np
import pandas as pd
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from smearflow.arrays import Array, Mask
from smearflow.cell_types import GROUP_OF, type_named
from smearflow.differential.intervals import exact_interval
from smearflow.evaluation.answers import MISSED, Answers

_RESAMPLES, _LEAST_UNITS = 2000, 5


def interval(right: pd.Series, unit: Array) -> tuple[float, float]:
    """Of a share: by resampling whole units, and never narrower than the exact interval of independent cells."""
    per_unit = right.groupby(unit).agg(["sum", "size"]).to_numpy()
    low, high = map(float, exact_interval(right.sum(), len(right)))
    if len(per_unit) < _LEAST_UNITS or right.nunique() == 1:  # resampling would find no spread to go by
        low, high = map(float, exact_interval(right.mean() * len(per_unit), len(per_unit)))
    elif len(per_unit) < len(right):
        rng = np.random.default_rng(0)
        hits, totals = np.array(
            [per_unit[rng.integers(len(per_unit), size=len(per_unit))].sum(axis=0) for _ in range(_RESAMPLES)]
        ).T
        low, high = (
            min(low, float(np.quantile(hits / totals, 0.025))),
            max(high, float(np.quantile(hits / totals, 0.975))),
        )
    return low, high


def _binary(truth: Mask, said: Mask) -> dict[str, float]:
    hits = np.count_nonzero(truth & said)
    shares = {
        "sensitivity": (hits, truth.sum()),
        "specificity": (np.count_nonzero(~truth & ~said), (~truth).sum()),
        "precision": (hits, said.sum()),
        "f1": (2 * hits, truth.sum() + said.sum()),
    }
    return {name: float(part / whole) for name, (part, whole) in shares.items() if whole}


def of_stage(name: str, truth: Array, said: Array) -> dict[str, float]:
    figures = {"accuracy": float((truth == said).mean())} if len(truth) else {}
    return {
        f"stage_{name}_{key}": value
        for key, value in (figures | (_binary(truth, said) if truth.dtype == bool else {})).items()
    }


def of_outline(found: Mask, truth: Mask) -> dict[str, float]:
    figures = _binary(truth, found)
    return {"dice": figures["f1"], "precision": figures.get("precision", 0.0), "recall": figures["sensitivity"]}


def per_class(answers: Answers, unit: Array) -> pd.DataFrame:
    rows = {}
    for name in answers.classes:
        truth = (answers.truth == name).to_numpy()
        low, high = interval(answers.right[truth], unit[truth])
        rows[name] = (
            {"cells": truth.sum()}
            | _binary(truth, (answers.answer == name).to_numpy())
            | {"sensitivity_low": low, "sensitivity_high": high}
        )
        if not truth.all() and name in answers.probabilities:
            rows[name]["auc"] = float(roc_auc_score(truth, answers.probabilities[name]))
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("class")


def per_patient(answers: Answers, patient: pd.Series) -> pd.DataFrame:
    known = patient[answers.truth.index].replace("", None)
    return answers.right.groupby(known).agg(cells="size", accuracy="mean").rename_axis("patient")


def overall(answers: Answers, unit: Array, classes: pd.DataFrame, patients: pd.DataFrame) -> dict[str, float]:
    low, high = interval(answers.right, unit)
    groups = [
        labels.map(lambda name: GROUP_OF.get(kind := type_named(name) or name, kind))
        for labels in (answers.truth, answers.answer)
    ]
    with warnings.catch_warnings(action="ignore"):  # kappa is undefined for one class
        kappa = cohen_kappa_score(answers.truth, answers.answer)
    figures = {
        "accuracy": answers.right.mean(),
        "accuracy_low": low,
        "accuracy_high": high,
        "group_accuracy": (groups[0] == groups[1]).mean(),
        "balanced_accuracy": classes.sensitivity.mean(),
        "kappa": kappa,
        "auc": classes.auc.mean() if "auc" in classes else np.nan,
        "found": (answers.answer != MISSED).mean(),
        "cells": len(answers.truth),
        "patients": len(patients) or np.nan,
        "patient_accuracy": patients.accuracy.mean(),
    }
    return {name: float(value) for name, value in figures.items() if np.isfinite(value)}
