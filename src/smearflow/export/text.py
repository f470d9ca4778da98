"""CSV that a spreadsheet opens rightly and never runs."""

import pandas as pd

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n'])"


def as_text(values: pd.Series) -> pd.Series:
    """A leading apostrophe makes a spreadsheet take a cell for text."""
    return values.mask(values.str.contains(_FORMULA, na=False), "'" + values)


def to_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    safe = table.assign(**{name: as_text(table[name].astype("str")) for name in table.select_dtypes(["str", "object"])})
    names = as_text(pd.Series(table.columns, dtype="str")).tolist()
    return str(safe.to_csv(index=False, header=names if header else False, lineterminator="\r\n"))
