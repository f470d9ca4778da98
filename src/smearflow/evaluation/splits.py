"""Divide labelled cells so that no patient, sample or image lies on both sides."""

import warnings
from dataclasses import dataclass, replace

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
ONE_PATIENT = (
    "All cells are of one patient, so the test is on others of that patient's cells: the figure is optimistic."
)
TWO_LABELS = "pictures stand under two labels"


@dataclass(frozen=True)
class Splits:
    """Which rows of a label table are learnt from, and which are tested."""

    folds: list[tuple[Array, Array]]  # rows to train on, rows to test on
    final: Array  # the rows that the model which is kept learns from
    protocol: str
    remarks: list[str]

    @property
    def tested(self) -> Array:
        """The rows that some fold tests, in order."""
        return np.sort(np.concatenate([np.arange(0), *(test for _, test in self.folds)]))


def units(table: pd.DataFrame) -> Array:
    """Number the sets of rows that a shared patient, sample or image content ties together.

    Parameters
    ----------
    table : DataFrame
        With `patient`, `sample` and `content_hash`, each "" where it is not known. Case is ignored.

    Returns
    -------
    (rows,) int array
        From 0.

    Examples
    --------
    >>> table = pd.DataFrame({"patient": ["A", "a", "", ""], "sample": ["", "s1", "s1", ""], "content_hash": ""})
    >>> units(table).tolist()
    [0, 0, 0, 1]
    """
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
    """Each row's patient, or else its sample; blank if neither is known.

    Parameters
    ----------
    table : DataFrame
        With `patient` and `sample`, each "" where it is not known.

    Returns
    -------
    Series of str

    Examples
    --------
    >>> patients(pd.DataFrame({"patient": ["A", ""], "sample": ["s1", "s2"]})).tolist()
    ['A', 's2']
    """
    return table.patient.where(table.patient != "", table["sample"])


def _given(table: pd.DataFrame, unit: Array) -> Splits:
    test = (table.split == "test").to_numpy()
    train = ~test & ~np.isin(unit, unit[test])
    if absent := sorted(set(table.label[~test]) - set(table.label[train])):
        raise InputError(
            f"Every training image of {absent[0]} shares a patient, sample or content with the test split."
        )
    remarks = []
    if dropped := np.count_nonzero(~test & ~train):
        remarks.append(
            f"{dropped} training rows share a patient, sample or image with the test split and were left out."
        )
    return Splits([(np.flatnonzero(train), np.flatnonzero(test))], np.flatnonzero(train), "the given split", remarks)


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

    Parameters
    ----------
    table : DataFrame
        With `label`, `split`, and the columns that `units` reads.
    folds : int or None
        At least 2; 5 if it is None. A small table may get fewer.
    lenient : bool
        For a method that starts from the built-in model, and so can do with one class or one sample.

    Returns
    -------
    Splits
        Of positions in the table.

    Examples
    --------
    >>> table = pd.DataFrame({"label": ["blast", "monocyte"] * 2, "patient": ["A", "A", "B", "B"]})
    >>> splits = divide(table.assign(sample="", content_hash="", split=""), folds=2)
    >>> sorted(test.tolist() for _, test in splits.folds)
    [[0, 1], [2, 3]]
    """
    if folds is not None and folds < 2:
        raise InputError("Cross-validation needs at least 2 folds.")
    if table.label.nunique() < 2 and not lenient:
        raise InputError(f"There is only the class {table.label.iloc[0]}, and this method needs two.")
    unit, remarks = units(table), []
    if (patients(table) == "").any():
        remarks.append(OPTIMISTIC)
    if folds is None and 0 < (table.split == "test").sum() < len(table):
        splits = _given(table, unit)
    elif lenient and not unit.any():
        remarks.append(ONE_PATIENT)
        splits = _folded(table, np.arange(len(table)), folds or 5, lenient)
    else:
        splits = _folded(table, unit, folds or 5, lenient)
    return replace(splits, remarks=splits.remarks + remarks)


def consistent(labels: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The labels without the cells that stand under two of them, as when a picture is in two folders, and a remark.

    Parameters
    ----------
    labels : DataFrame
        With `label`, `content_hash`, and `path` or `sample`. `x`, `y` and `mask` tell one picture's cells apart.

    Returns
    -------
    labels : DataFrame
    remarks : list of str
        Empty if nothing was left out.

    Examples
    --------
    >>> labels = pd.DataFrame({"path": ["a", "b", "c"], "content_hash": ["1", "1", "2"]})
    >>> consistent(labels.assign(label=["blast", "monocyte", "blast"]))[0].path.tolist()
    ['c']
    """
    cell = labels.filter(["content_hash", "x", "y", "mask"])
    cell_number = cell.groupby(list(cell), dropna=False).ngroup()
    contradicted = labels.label.groupby(cell_number).transform("nunique") > 1
    if not contradicted.any():
        return labels, []
    first = labels[cell_number == cell_number[contradicted].iloc[0]].drop_duplicates("label")
    where = first.path if "path" in first else first["sample"]
    example = ", and ".join(f"{place} is {label}" for place, label in zip(where, first.label, strict=True))
    problem = f"{cell_number[contradicted].nunique()} {TWO_LABELS}: {example}."
    if contradicted.all():
        raise InputError(problem)
    return labels[~contradicted].reset_index(drop=True), [f"{problem} They were left out."]


def learnable(labels: pd.DataFrame, method: Method) -> tuple[pd.DataFrame, list[str]]:
    """The labels without the classes that are too small to both learn from and test, and a remark that names those.

    That is a class with one example. Unless the method starts from the built-in classifier or the table has a split,
    it is also a class whose examples are all of one patient.

    Parameters
    ----------
    labels : DataFrame
        With `label`, `split`, and the columns that `units` reads.
    method : Method
        The one that is to learn from them.

    Returns
    -------
    labels : DataFrame
    remarks : list of str
        Empty if nothing was left out.

    Examples
    --------
    >>> labels = pd.DataFrame({"label": ["blast", "blast", "basophil"], "split": ""})
    >>> learnable(labels, Method("adapt", "adapt"))[1]
    ['basophil: too small to split, with one example, so left out.']
    """
    if method.estimator == builtin.NAME:
        return labels, []
    by_patient = not method.from_builtin and not (labels.split == "test").any()
    unit = pd.Series(units(labels) if by_patient else np.arange(len(labels)))
    sizes = unit.groupby(labels.label.to_numpy()).nunique()
    small = sizes.index[sizes < 2]
    if small.empty:
        return labels, []
    cause = f"{', '.join(small)}: too small to split, with {'one patient or image' if by_patient else 'one example'}"
    if len(sizes) - len(small) < (1 if method.from_builtin else 2):
        raise InputError(f"{cause}. Add more.")
    return labels[~labels.label.isin(small)].reset_index(drop=True), [f"{cause}, so left out."]


def only_tested(table: pd.DataFrame, protocol: str) -> Splits:
    """For a model that is already trained: every row is tested.

    Parameters
    ----------
    table : DataFrame
        Only its length is read.
    protocol : str
        Words for what is tested, such as "all images".

    Returns
    -------
    Splits
        One fold, with nothing to learn from.

    Examples
    --------
    >>> only_tested(pd.DataFrame({"label": ["blast"] * 3}), "all images").tested.tolist()
    [0, 1, 2]
    """
    nothing = np.arange(0)
    return Splits([(nothing, np.arange(len(table)))], nothing, protocol, [])
