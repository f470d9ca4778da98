"""The screen's thresholds and error rates, which belong to a classifier and are fitted on its out-of-fold answers."""

import json
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Self

import numpy as np
import pandas as pd

from smearflow.cell_types import GROUP_OF, IMMATURE
from smearflow.networks import shipped

FILE = "screen.json"  # among a user's model's files
METADATA_KEY = "screen"  # in the shipped classifier
HEALTHY_BLOOD = {"neutrophil": 0.60, "lymphocyte": 0.30, "monocyte": 0.06, "eosinophil": 0.03, "basophil": 0.01}

# What is asked of every classifier. The thresholds and rates that meet it are fitted.
_REVIEW_THRESHOLDS = np.arange(10, 51) / 100  # a cell that is likelier immature than not is always reviewed
_REVIEWED_IN_HEALTH = 0.001  # one cell in every fifth healthy sample of 200
_REVIEWED_IN_NEW_LABORATORY = 0.01
_FULL_LABORATORY = 1000  # cells, below which a laboratory weighs less
_SURE_THRESHOLDS = np.arange(50, 100) / 100
_SURE_IN_HEALTH = 0.0015  # so that three such cells in 200 are beyond chance
_LEAST_CELLS_OF_LABORATORY = 100
_HARD_PATIENT_QUANTILE = 0.05
_LEAST_CELLS_OF_PATIENT = 10
_WEIGHT_OF_FALLBACK = 500  # in cells


@dataclass(frozen=True)
class ScreenFit:
    """What the screen must know about one classifier.

    A cell's *immaturity* is its `p_blast` plus its `p_promyelocyte`. It is *suspect* if it is classified as either, or
    if its immaturity reaches `review_from`.

    Attributes
    ----------
    review_from, sure_from : float
        The immaturity from which a cell is suspect, and from which it is almost surely immature.
    suspect_rate, sure_rate : float
        The shares of a healthy person's white cells that are suspect, and that reach `sure_from`.
    promyelocyte_rate : float
        The share of leukaemia patients' other cells that are classified as promyelocytes.
    sensitivity : float
        The share of a hard patient's blasts and promyelocytes that are suspect, or are classified as monocytes.
    """

    review_from: float
    sure_from: float
    suspect_rate: float
    sure_rate: float
    promyelocyte_rate: float
    sensitivity: float

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read what `to_json` wrote."""
        return cls(**json.loads(text))

    def to_json(self) -> str:
        """The fit as a JSON object."""
        return json.dumps({name: round(value, 6) for name, value in asdict(self).items()})


@cache
def builtin_fit() -> ScreenFit:
    """The fit that is stored in the shipped classifier.

    Returns
    -------
    ScreenFit

    Examples
    --------
    >>> 0 < builtin_fit().review_from <= builtin_fit().sure_from < 1
    True
    """
    return ScreenFit.from_json(shipped.load(shipped.CLASSIFIER).metadata[METADATA_KEY])


def immaturity(cells: pd.DataFrame) -> pd.Series:
    """Each cell's probability of being a blast or a promyelocyte, from `p_blast` and `p_promyelocyte`.

    Parameters
    ----------
    cells : DataFrame
        With those two columns.

    Returns
    -------
    Series of float
        From 0 to 1.

    Examples
    --------
    >>> immaturity(pd.DataFrame({"p_blast": [0.5], "p_promyelocyte": [0.25]})).tolist()
    [0.75]
    """
    return cells.p_blast + cells.p_promyelocyte


def is_suspect(cells: pd.DataFrame, review_from: float) -> pd.Series:
    """Whether each cell's `label` is blast or promyelocyte, or its immaturity reaches `review_from`.

    Parameters
    ----------
    cells : DataFrame
        With `label`, `p_blast` and `p_promyelocyte`.
    review_from : float
        From 0 to 1. With infinity, the label alone decides.

    Returns
    -------
    Series of bool

    Examples
    --------
    >>> cells = pd.DataFrame({"label": "monocyte", "p_blast": [0.1, 0.3], "p_promyelocyte": 0.0})
    >>> is_suspect(cells, review_from=0.2).tolist()
    [False, True]
    """
    return cells.label.isin(IMMATURE) | (immaturity(cells) >= review_from)


def _with_defaults(predictions: pd.DataFrame) -> pd.DataFrame:
    table = predictions.reset_index(drop=True)
    for name in ("lab", "sample", "label", "held_out"):
        table[name] = table[name].fillna("") if name in table else ""
    table["group"] = table.truth.map(GROUP_OF).fillna(table.truth)
    table["in_leukaemia_lab"] = table.lab.isin(table.lab[table.truth == "blast"])
    return table


def _healthy(table: pd.DataFrame) -> pd.DataFrame:
    """Mature cells, with a `weight` that puts their types in the proportions of blood, and laboratories on a par.

    Those of leukaemia patients are often atypical, and a set without neutrophils is not blood, so such laboratories
    are used only if there is no other.
    """
    mature = table[table.group.isin(list(HEALTHY_BLOOD)) & immaturity(table).notna()]
    of_healthy_blood = ~mature.in_leukaemia_lab & mature.lab.isin(mature.lab[mature.group == "neutrophil"])
    if of_healthy_blood.any():
        mature = mature[of_healthy_blood]
    laboratory = [mature.lab, mature.held_out]
    of_type = mature.group.groupby([*laboratory, mature.group]).transform("size")
    in_all = mature.group.groupby(laboratory).transform("size")
    share_in_blood = mature.group.map(HEALTHY_BLOOD).astype(float)
    return mature.assign(weight=share_in_blood / of_type * in_all.clip(upper=_FULL_LABORATORY))


def _share(hits: pd.Series, weights: pd.Series | None) -> float:
    return float(np.average(hits, weights=weights)) if len(hits) else 0.0


def _rate(hits: pd.Series, weights: pd.Series | None, fallback: float | None) -> float:
    """A weighted share that is never zero, and that leans on the fallback where there are few cells."""
    count = _share(hits, weights) * len(hits)
    if fallback is None:
        return (count + 1) / (len(hits) + 2)
    return (count + _WEIGHT_OF_FALLBACK * fallback) / (len(hits) + _WEIGHT_OF_FALLBACK)


def _review_threshold(healthy: pd.DataFrame) -> float:
    """The lowest that asks little enough of a person, in laboratories that the classifier knows and in new ones."""
    is_new = healthy.held_out == "lab"
    asked = [(healthy[~is_new], _REVIEWED_IN_HEALTH), (healthy[is_new], _REVIEWED_IN_NEW_LABORATORY)]
    for threshold in _REVIEW_THRESHOLDS:
        if all(_share(immaturity(cells) >= threshold, cells.weight) <= most for cells, most in asked):
            break
    return float(threshold)


def _sure_threshold(healthy: pd.DataFrame) -> float:
    for threshold in _SURE_THRESHOLDS:
        if _share(immaturity(healthy) >= threshold, healthy.weight) <= _SURE_IN_HEALTH:
            break
    return float(threshold)


def _suspect_rate(healthy: pd.DataFrame, review_from: float, fallback: float | None) -> float:
    """That of the worst laboratory, since doubtful calls vary far more between laboratories than sure ones do."""
    laboratories = [cells for _, cells in healthy.groupby(["lab", "held_out"])]
    large = [cells for cells in laboratories if len(cells) >= _LEAST_CELLS_OF_LABORATORY]
    return max(_rate(is_suspect(cells, review_from), cells.weight, fallback) for cells in large or [healthy])


def _sensitivity(immature: pd.DataFrame, review_from: float) -> float | None:
    """Patient by patient, since pooling hides the patients whose blasts are missed."""
    caught = is_suspect(immature, review_from) | (immature.label == "monocyte")
    patients = caught.groupby([immature.lab, immature["sample"]]).agg(["sum", "size"])
    patients = patients[patients["size"] >= _LEAST_CELLS_OF_PATIENT]
    if patients.empty:
        return None
    return float(((patients["sum"] + 0.5) / (patients["size"] + 1)).quantile(_HARD_PATIENT_QUANTILE))


def fit(predictions: pd.DataFrame, fallback: ScreenFit | None = None) -> ScreenFit:
    """Fit the screen to a classifier's answers on cells that it did not learn from.

    Parameters
    ----------
    predictions : DataFrame
        A row per cell, with `truth` (a label or a coarse label), `p_blast` and `p_promyelocyte` (null if the cell was
        not found), and where known the classifier's `label`, `lab`, `sample`, and `held_out`, which is `lab` for a
        cell of a laboratory that the classifier never saw.
    fallback : ScreenFit, optional
        What holds where the table has too few cells to say. Without it the table needs mature cells, and ten blasts
        of one patient.

    Returns
    -------
    ScreenFit

    Examples
    --------
    >>> cells = pd.DataFrame({"truth": ["lymphocyte"] * 998 + ["blast"] * 20, "p_promyelocyte": 0.0})
    >>> cells["p_blast"] = [0.01] * 998 + [0.9] * 20
    >>> fitted = fit(cells)
    >>> fitted.review_from, fitted.suspect_rate
    (0.1, 0.001)
    """
    table = _with_defaults(predictions)
    healthy = _healthy(table)
    immature = table[table.truth.isin(IMMATURE)]
    others = table[table.in_leukaemia_lab & ~table.truth.isin(["promyelocyte", "immature_granulocyte"])]

    if fallback is None:
        review_from = _review_threshold(healthy)
        sure_from = _sure_threshold(healthy)
    else:
        review_from, sure_from = fallback.review_from, fallback.sure_from
        if len(healthy) * _REVIEWED_IN_HEALTH >= 1:
            review_from = min(_review_threshold(healthy), sure_from)
    sensitivity = _sensitivity(immature, review_from)
    if sensitivity is None:
        if fallback is None:
            raise ValueError(f"The screen's fit needs {_LEAST_CELLS_OF_PATIENT} blasts of one patient.")
        sensitivity = fallback.sensitivity
    known = asdict(fallback) if fallback else {}
    return ScreenFit(
        review_from=review_from,
        sure_from=sure_from,
        suspect_rate=_suspect_rate(healthy, review_from, known.get("suspect_rate")),
        sure_rate=_rate(immaturity(healthy) >= sure_from, healthy.weight, known.get("sure_rate")),
        promyelocyte_rate=_rate(others.label == "promyelocyte", None, known.get("promyelocyte_rate")),
        sensitivity=sensitivity,
    )


def with_own_false_calls(fitted: ScreenFit, healthy_cells: pd.DataFrame) -> ScreenFit:
    """The same thresholds, with the false-call rates of one laboratory's healthy samples.

    Parameters
    ----------
    fitted : ScreenFit
    healthy_cells : DataFrame
        The samples' counted white cells, with the classifier's own `label`, `p_blast` and `p_promyelocyte`.

    Returns
    -------
    ScreenFit

    Examples
    --------
    >>> cells = pd.DataFrame({"label": "lymphocyte", "p_blast": [0.0] * 494 + [0.6] * 4, "p_promyelocyte": 0.0})
    >>> with_own_false_calls(builtin_fit(), cells).suspect_rate  # Laplace's rule: (4 + 1) / (498 + 2)
    0.01
    """
    return replace(
        fitted,
        suspect_rate=_rate(is_suspect(healthy_cells, fitted.review_from), None, None),
        sure_rate=_rate(immaturity(healthy_cells) >= fitted.sure_from, None, None),
    )
