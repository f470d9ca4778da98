"""Read a laboratory's manual counts, as shares of the white cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from smearflow.cell_types import COARSE, GROUP_OF, IMMATURE, NOT_WHITE, spelling
from smearflow.differential.counts import WHITE_GROUPS
from smearflow.errors import InputError
from smearflow.inputs import tables
from smearflow.validation.columns import TOTAL, Column, is_leukaemia, understand

ASSUMED_CELLS = 100  # behind percentages, where the table does not say
_ROUNDING = 3  # points by which a whole differential may miss 100
_IN_EVERY_DIFFERENTIAL = {"neutrophil", "lymphocyte", "monocyte"}
_NONE_SEEN = ("", "-", "–", "—")
_READER_COLUMNS = ("reader", "observer", "rater")
_DIAGNOSIS_COLUMNS = ("diagnosis", "dx", "final_diagnosis")


@dataclass(frozen=True)
class Manual:
    """A table of manual counts. Each attribute is indexed by the sample's name in that table.

    Attributes
    ----------
    first, second : DataFrame
        Each reader's percentage of every group that the table has, `n_counted`, and `immature`: the percentage of
        blasts and promyelocytes, which is null if it has neither. `second` may be empty.
    leukaemia : Series of float, or None
        1 or 0 by the diagnosis, null where that says neither; None without diagnoses.
    samples : Index
        Every name.
    remarks : list of str
        What was assumed or left out.
    """

    first: pd.DataFrame
    second: pd.DataFrame
    leukaemia: pd.Series | None
    samples: pd.Index
    remarks: list[str]


def _one_unit(columns: list[Column], location: str) -> list[Column]:
    """Where a table has both counts and percentages of its white cells, the columns of one of the two."""
    white = [column for column in columns if column.meaning not in (*NOT_WHITE, TOTAL)]
    in_percent = {column.meaning for column in white if column.is_percent}
    plain = {column.meaning for column in white if not column.is_percent}
    if not (in_percent >= plain or plain >= in_percent):
        raise InputError(
            f"{location} gives {min(in_percent - plain)} in percent and {min(plain - in_percent)} as a count. "
            "Give all the white cells in one way."
        )
    return [column for column in columns if column not in white or column.is_percent == (in_percent >= plain)]


def _rows(lines: pd.Index) -> str:
    return f"{'Row' if len(lines) == 1 else 'Rows'} {', '.join(map(str, lines))}"


def _values(table: pd.DataFrame, columns: list[Column], location: str, remarks: list[str]) -> pd.DataFrame:
    """A column for each meaning, and a row for each sample that this reader counted."""
    found = pd.DataFrame({column.name: tables.numbers(table, column.name, location) for column in columns})
    if (negative := found.columns[(found < 0).any()]).size:
        raise InputError(f"{location}, row {found[negative[0]].idxmin()}: {negative[0]} is below zero.")
    white = [column.name for column in columns if column.meaning not in (TOTAL, *NOT_WHITE)]
    counted = found[white].notna().any(axis=1)
    unknown = counted & (found[white].isna() & ~table[white].isin(_NONE_SEEN)).any(axis=1)
    if unknown.any():
        remarks.append(f"{_rows(table.index[unknown])}: a count is marked as not known, so no share is compared.")

    values = found[counted & ~unknown].T.groupby([column.meaning for column in columns]).sum(min_count=1).T
    for coarse, members in COARSE.items():
        parts = values.filter(members)
        if coarse in values and parts.shape[1] and np.allclose(values[coarse].fillna(0), parts.sum(axis=1), atol=0.15):
            values = values.drop(columns=coarse)  # a subtotal
    return values


@dataclass(frozen=True)
class _Sums:
    """One reader's numbers, by row of the table."""

    white: pd.DataFrame  # by label or coarse label
    beside: pd.Series  # erythroblasts, smudge cells and platelets
    stated: pd.Series  # the `total`, or null

    @property
    def groups(self) -> pd.DataFrame:
        return self.white.T.groupby(lambda name: GROUP_OF.get(name, name)).sum().T

    @property
    def listed(self) -> pd.Series:
        return self.white.sum(axis=1)

    @property
    def is_whole_differential(self) -> bool:
        return set(self.groups) >= _IN_EVERY_DIFFERENTIAL

    @property
    def makes_100(self) -> pd.Series:
        return ((self.listed - 100).abs() <= _ROUNDING) | ((self.listed + self.beside - 100).abs() <= _ROUNDING)


def _whole_of_percentages(sums: _Sums, marked: bool, location: str, remarks: list[str]) -> pd.Series:
    """What stands for all the white cells. Without a % sign, a whole differential may be in any unit."""
    scalable = sums.is_whole_differential and not marked
    if not scalable and (too_high := sums.listed[sums.listed > 100 + _ROUNDING]).size:
        raise InputError(
            f"{location}, row {too_high.index[0]}: the white cells' percentages add up to {too_high.iloc[0]:g}."
        )
    odd = ~sums.makes_100
    if sums.is_whole_differential and odd.any() and (marked or not odd.all()):
        remarks.append(f"{_rows(odd.index[odd])}: the percentages do not add up to 100. Is a value missing?")
    if sums.stated.isna().any():
        remarks.append(f"Percentages are taken to be of {ASSUMED_CELLS} cells. A column `total` can say otherwise.")
    return sums.listed.where(sums.makes_100 | scalable, 100)


def _whole_of_counts(sums: _Sums, location: str, remarks: list[str]) -> pd.Series:
    """The white cells counted. A `total` above the table's sums has cells of types that it does not list."""
    if sums.stated.isna().any() and not sums.is_whole_differential:
        if sums.groups.shape[1] < 2:
            raise InputError(
                f"{location} counts only {sums.white.columns[0]}, which makes no share. Add the other types, or a "
                "column `total`, or put % in the header."
            )
        remarks.append(f"Shares are of the types that the table lists: {', '.join(sums.white.columns)}.")
    return sums.stated.where(sums.stated > sums.listed + sums.beside, sums.listed)


def _shares(table: pd.DataFrame, columns: list[Column], location: str, remarks: list[str]) -> pd.DataFrame:
    columns = [each._replace(is_percent=each.is_percent or tables.is_percent(table, each.name)) for each in columns]
    columns = _one_unit(columns, location)
    values = _values(table, columns, location, remarks)
    stated = values.reindex(columns=[TOTAL])[TOTAL]
    sums = _Sums(
        white=values.drop(columns=[TOTAL, *NOT_WHITE], errors="ignore").fillna(0),
        beside=values.filter(NOT_WHITE).sum(axis=1),
        stated=stated.where(stated > 0),
    )

    marked = any(column.is_percent for column in columns if column.meaning in sums.white)
    has_decimals = bool((sums.white % 1 != 0).any(axis=None))
    only_total_differs = sums.is_whole_differential and sums.makes_100.all() and sums.stated.notna().all()
    if marked or has_decimals or only_total_differs:
        whole, counted = _whole_of_percentages(sums, marked, location, remarks), sums.stated.fillna(ASSUMED_CELLS)
    else:
        whole = counted = _whole_of_counts(sums, location, remarks)
    shares = sums.groups.filter(WHITE_GROUPS).assign(immature=sums.white.filter(IMMATURE).sum(axis=1, min_count=1))
    shares = shares.div(whole, axis=0).mul(100).assign(n_counted=counted.round())[whole > 0]
    return shares.set_axis(table.loc[shares.index, "sample"])


def _by_reader(table: pd.DataFrame, location: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The first row of each sample, and its second where a column names another reader."""
    reader = next((name for name in _READER_COLUMNS if name in table), None)
    again = table.duplicated(["sample", reader] if reader else "sample")
    turn = table.groupby("sample").cumcount()
    if (extra := table["sample"][again | (turn > 1)]).size:
        raise InputError(
            f"{location}, row {extra.index[0]}: the sample {extra.iloc[0]} comes again. Give it one row, or one for "
            "each of two readers, with a column `reader`."
        )
    return table[turn == 0], table[turn == 1]


def _diagnoses(table: pd.DataFrame, remarks: list[str]) -> pd.Series | None:
    column = next((name for name in _DIAGNOSIS_COLUMNS if name in table), None)
    if column is None:
        return None
    said = table[table[column] != ""].drop_duplicates("sample").set_index("sample")[column]
    leukaemia = said.map(lambda text: is_leukaemia(spelling(text))).astype(float)
    if unknown := sorted(set(said[leukaemia.isna()])):
        remarks.append(
            f"The screen is not judged on these diagnoses, which say neither leukaemia nor healthy: "
            f"{', '.join(unknown)}. Write `positive` or `negative` for them."
        )
    return leukaemia if leukaemia.notna().any() else None


def read(location: str) -> Manual:
    """Read a table with a row per sample.

    Parameters
    ----------
    location : str
        A CSV or Excel file with the column `sample`, and counts or percentages, a second reader's, or a diagnosis.

    Returns
    -------
    Manual

    Raises
    ------
    InputError
        If a value is no number, or the table can be read in two ways.

    Examples
    --------
    >>> pd.DataFrame({"sample": ["p7"], "neutrophils": 120, "lymphocytes": 70, "monocytes": 10}).to_csv("manual.csv")
    >>> float(read("manual.csv").first.lymphocyte["p7"])  # 70 of 200
    35.0
    """
    table = tables.read_table(location, ["sample"])
    if (blank := table.index[table["sample"] == ""]).size:
        raise InputError(f"{location}, row {blank[0]}: the sample is blank.")
    understood = {name: understand(name) for name in table.columns}
    columns = [column for column in understood.values() if column]
    remarks: list[str] = []
    if unused := [
        name
        for name, column in understood.items()
        if not column and name not in ("sample", *_READER_COLUMNS, *_DIAGNOSIS_COLUMNS)
    ]:
        remarks.append(f"These columns name no cell type, and are not used: {', '.join(unused)}.")

    def count_of(rows: pd.DataFrame, reader: int) -> pd.DataFrame:
        own = [column for column in columns if column.reader == reader]
        if rows.empty or all(column.meaning in (TOTAL, *NOT_WHITE) for column in own):
            return pd.DataFrame({"immature": [], "n_counted": []}, pd.Index([], dtype="str"))
        return _shares(rows, own, location, remarks)

    first_rows, second_rows = _by_reader(table, location)
    first = count_of(first_rows, 1)
    second = count_of(second_rows, 1) if len(second_rows) else count_of(first_rows, 2)
    leukaemia = _diagnoses(table, remarks)
    if first.empty and leukaemia is None:
        raise InputError(
            f"{location} has no counts and no diagnosis. Name its columns as the cells are named: neutrophils, "
            f"lymphocytes, blasts and so on. It has: {', '.join(table.columns)}."
        )
    return Manual(first, second, leukaemia, pd.Index(first_rows["sample"]), list(dict.fromkeys(remarks)))
