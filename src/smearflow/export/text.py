"""CSV that a spreadsheet opens rightly and never runs."""

import pandas as pd

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n'])"


def as_text(values: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Parameters
    ----------
    values : Series of str

    Examples
    --------
    >>> as_text(pd.Series(["=1+1", "blast"])).tolist()
    ["'=1+1", 'blast']
    """
    return values.mask(values.str.contains(_FORMULA, na=False), "'" + values)


def to_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    """Write a table as CSV text in which no cell is a formula.

    Parameters
    ----------
    table : DataFrame
        Its index is left out.
    header : bool
        Whether to begin with the columns' names.
    """
    safe = table.assign(**{name: as_text(table[name].astype("str")) for name in table.select_dtypes(["str", "object"])})
    names = as_text(pd.Series(table.columns, dtype="str")).tolist()
    return str(safe.to_csv(index=False, header=names if header else False, lineterminator="\r\n"))
