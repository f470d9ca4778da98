"""Fit a method on each fold, and gather its answers on the rest."""

import warnings
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from smearflow.arrays import Array
from smearflow.classification.methods import Method
from smearflow.errors import InputError
from smearflow.evaluation import metrics
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.splits import Splits


def fit(method: Method, inputs: pd.DataFrame, labels: pd.Series, rows: Array) -> Any:
    """`inputs` lacks the rows whose cell was not found."""
    found = inputs.index.intersection(pd.Index(rows))
    if labels[found].nunique() < (1 if method.on_embedding else 2):
        raise InputError(
            f"The {method.segmenter} segmenter found cells of too few classes to learn from. "
            "Try another, or add images."
        )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return method.build().fit(inputs.loc[found], labels[found].to_numpy(str))


def ask(estimator: Any, inputs: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    classes = [str(name) for name in estimator.classes_]
    if not len(inputs):
        return pd.Series(dtype="str"), pd.DataFrame(columns=classes, dtype=float)
    return pd.Series(estimator.predict(inputs), inputs.index, "str"), pd.DataFrame(
        estimator.predict_proba(inputs), inputs.index, classes
    )


def cross_validate(
    method: Method, inputs: pd.DataFrame, labels: pd.Series, splits: Splits
) -> tuple[Answers, dict[str, float], Any]:
    """The answers on every tested row, the figures of a cascade's stages, and the last fold's estimator."""
    asked, stages = [], defaultdict(list)
    for train, test in splits.folds:
        estimator, cells = fit(method, inputs, labels, train), inputs.loc[inputs.index.intersection(pd.Index(test))]
        asked.append(ask(estimator, cells))
        if hasattr(estimator, "stages") and len(cells):
            for name, outcome in estimator.stages(cells, labels[cells.index].to_numpy(str)).items():
                stages[name].append(outcome)
    tested = np.sort(np.concatenate([test for _, test in splits.folds]))
    answers = Answers.align(
        labels[tested], pd.concat(part[0] for part in asked), pd.concat(part[1] for part in asked).fillna(0)
    )
    figures: dict[str, float] = {}
    for name, outcomes in stages.items():
        figures |= metrics.of_stage(name, *map(np.concatenate, zip(*outcomes, strict=True)))
    return answers, figures, estimator
