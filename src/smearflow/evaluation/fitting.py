"""Fit a method on each fold, and gather its answers on the rest."""

import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from smearflow.arrays import Array
from smearflow.classification.class_types import OwnClasses
from smearflow.classification.methods import Method
from smearflow.errors import InputError
from smearflow.evaluation import metrics
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.splits import Splits


@dataclass(frozen=True)
class OutOfFold:
    """A method's answers on cells that it did not learn from."""

    answers: Answers  # for every tested row, in the vocabulary of the labels
    said: pd.Series  # for the cells that were found, in the model's own vocabulary
    probabilities: pd.DataFrame
    stage_figures: dict[str, float]  # of a cascade
    last_estimator: Any


def fit(
    method: Method, inputs: pd.DataFrame, labels: pd.Series, rows: Array, own_classes: OwnClasses | None = None
) -> Any:
    """The method's estimator, fitted on some rows. `inputs` lacks the rows whose cell was not found.

    Parameters
    ----------
    method : Method
        From `methods.method`.
    inputs : DataFrame
        The columns that the method reads, indexed by the rows of the label table.
    labels : Series of str
        The class of every row of the label table.
    rows : int array
        The rows to learn from.
    own_classes : dict, optional
        The laboratory's own classes, each with its built-in type or None.

    Returns
    -------
    estimator
        With scikit-learn's `predict`, `predict_proba` and `classes_`.

    Raises
    ------
    InputError
        If the cells that were found are of too few classes.
    """
    found = inputs.index.intersection(pd.Index(rows))
    if labels[found].nunique() < (1 if method.from_builtin else 2):
        raise InputError(
            f"The {method.segmenter} segmenter found cells of too few classes to learn from. "
            "Try another, or add images."
        )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return method.build(own_classes).fit(inputs.loc[found], labels[found].to_numpy(str))


def ask(estimator: Any, inputs: pd.DataFrame) -> tuple[pd.Series, pd.DataFrame]:
    """An estimator's answer for each row, and its probability of each class.

    Parameters
    ----------
    estimator : estimator
        A fitted scikit-learn classifier.
    inputs : DataFrame
        With the columns that it was fitted on. It may have no rows.

    Returns
    -------
    said : Series of str
        Indexed as `inputs`.
    probabilities : DataFrame
        A column for each class, from 0 to 1.

    Examples
    --------
    >>> from sklearn.dummy import DummyClassifier
    >>> inputs = pd.DataFrame({"cell_area_um2": [150, 160, 170, 70]})
    >>> said, probabilities = ask(DummyClassifier().fit(inputs, ["blast"] * 3 + ["lymphocyte"]), inputs[:1])
    >>> said[0], probabilities.blast.tolist()
    ('blast', [0.75])
    """
    classes = [str(name) for name in estimator.classes_]
    if not len(inputs):
        return pd.Series(dtype="str"), pd.DataFrame(columns=classes, dtype=float)
    said = pd.Series(estimator.predict(inputs), inputs.index, "str")
    return said, pd.DataFrame(estimator.predict_proba(inputs), inputs.index, classes)


def cross_validate(
    method: Method, inputs: pd.DataFrame, labels: pd.Series, splits: Splits, own_classes: OwnClasses | None = None
) -> OutOfFold:
    """Fit and ask on each fold. `inputs` lacks the rows whose cell was not found, and those count as wrong.

    Parameters
    ----------
    method : Method
        From `methods.method`.
    inputs : DataFrame
        The columns that the method reads, indexed by the rows of the label table.
    labels : Series of str
        The class of every row of the label table.
    splits : Splits
        From `splits.divide`, with at least one fold.
    own_classes : dict, optional
        The laboratory's own classes, each with its built-in type or None.

    Returns
    -------
    OutOfFold
    """
    asked, stages = [], defaultdict(list)
    for train, test in splits.folds:
        estimator = fit(method, inputs, labels, train, own_classes)
        cells = inputs.loc[inputs.index.intersection(pd.Index(test))]
        asked.append(ask(estimator, cells))
        if hasattr(estimator, "stages") and len(cells):
            for name, outcome in estimator.stages(cells, labels[cells.index].to_numpy(str)).items():
                stages[name].append(outcome)
    said, probabilities = (pd.concat(parts) for parts in zip(*asked, strict=True))
    probabilities = probabilities.fillna(0)
    figures: dict[str, float] = {}
    for name, outcomes in stages.items():
        figures |= metrics.of_stage(name, *map(np.concatenate, zip(*outcomes, strict=True)))
    return OutOfFold(Answers.align(labels[splits.tested], said, probabilities), said, probabilities, figures, estimator)
