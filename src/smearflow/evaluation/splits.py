"""Divide labelled cells so that no patient, sample or image lies on both sides."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import StratifiedGroupKFold

from smearflow.arrays import Array
from smearflow.classification import builtin
from smearflow.classification.methods import Method
from smearflow.errors import InputError

OPTIMISTIC = (
    "Some or all images have no sample or patient, so one person's cells may lie on both sides: "
    "the figure may be optimistic."
)


@dataclass(frozen=True)
class Splits:
    folds: list[tuple[Array, Array]]  # rows to train on, rows to test on
    final: Array  # the rows that the model which is kept learns from
    protocol: str
    remarks: list[str]


def units(table: pd.DataFrame) -> Array:
    """Number the sets of rows that a shared patient, sample or image content ties together."""
    rows, firsts = [], []
    for column in ("patient", "sample", "content_hash"):
        names = table[column].str.casefold().reset_index(drop=True)
        named = pd.Series(np.arange(len(table)))[names != ""]
        rows.append(named)
        firsts.append(named.groupby(names).transform("first"))
    ties = np.concatenate(rows), np.concatenate(firsts).astype(int)
    return np.asarray(
        connected_components(coo_array((np.ones(len(ties[0])), ties), (len(table),) * 2), directed=False)[1]
    )


def patients(table: pd.DataFrame) -> pd.Series:
    """Each row's patient, or else its sample; blank if neither is known."""
    return table.patient.where(table.patient != "", table["sample"])


def _given(table: pd.DataFrame, unit: Array) -> Splits:
    test = (table.split == "test").to_numpy()
    train = ~test & ~np.isin(unit, unit[test])
    if absent := sorted(set(table.label[~test]) - set(table.label[train])):
        raise InputError(
            f"Every training image of {absent[0]} shares a patient, sample or content with the test split."
        )
    dropped = np.count_nonzero(~test & ~train)
    remarks = [f"{dropped} training images share a patient, sample or content with the test split and were left out."]
    return Splits(
        [(np.flatnonzero(train), np.flatnonzero(test))],
        np.flatnonzero(train),
        "the given split",
        remarks * bool(dropped),
    )


def _folded(table: pd.DataFrame, unit: Array, folds: int, lenient: bool) -> Splits:
    everything, remarks = np.arange(len(table)), []
    spread = pd.Series(unit).groupby(table.label.to_numpy()).nunique()
    if len(narrow := spread.index[spread < 2]):
        problem = f"{', '.join(narrow)}: too small to split, since all of such a class is one image or one sample."
        if not lenient:
            raise InputError(f"{problem} Add more, or leave it out.")
        remarks.append(f"{problem} The figure cannot show what was learnt of it.")
    count = min(folds, len(set(unit)), int(table.label.value_counts().max()))
    if count < 2:
        return Splits([], everything, "no test, since there is nothing to hold out", remarks)
    with warnings.catch_warnings(action="ignore"):  # of classes with fewer members than there are folds
        parts = list(StratifiedGroupKFold(count, shuffle=True, random_state=0).split(everything, table.label, unit))
    return Splits(
        [part for part in parts if len(part[0]) and len(part[1])], everything, f"{count}-fold cross-validation", remarks
    )


def divide(table: pd.DataFrame, folds: int | None, *, lenient: bool = False) -> Splits:
    """The table's own split, if it has one and `folds` is not given, or else cross-validation.

    `lenient` is for a method that starts from the built-in model, and so can do with one class or one sample.
    """
    if folds is not None and folds < 2:
        raise InputError("Cross-validation needs at least 2 folds.")
    if table.label.nunique() < 2 and not lenient:
        raise InputError(f"There is only the class {table.label.iloc[0]}, and this method needs two.")
    unit = units(table)
    given = folds is None and 0 < (table.split == "test").sum() < len(table)
    splits = _given(table, unit) if given else _folded(table, unit, folds or 5, lenient)
    if (patients(table) == "").any():
        splits.remarks.append(OPTIMISTIC)
    return splits


def for_method(labels: pd.DataFrame, method: Method, folds: int | None) -> Splits:
    if len(alone := labels.label.value_counts().loc[lambda counts: counts < 2]) and method.estimator != builtin.NAME:
        raise InputError(f"{', '.join(alone.index)}: too small to split, with one image. Add more, or leave it out.")
    return divide(labels, folds, lenient=method.on_embedding)
