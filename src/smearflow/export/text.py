"""CSV that a spreadsheet opens rightly and never runs."""

import pandas as pd
import pyarrow as pa
import pyarrow.csv

_FORMULA = r"^(?:\s*[=+\-@＝＋－＠]|[\t\r\n'])"


def as_text(values: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Parameters
    ----------
    values : Series of str

    Returns
    -------
    Series of str
        Nulls stay null.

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

    Returns
    -------
    str
        With CR LF after each row.

    Examples
    --------
    >>> to_csv(pd.DataFrame({"sample": ["=p7"], "n_blast": [3]})).splitlines()
    ['sample,n_blast', "'=p7,3"]
    """
    safe = table.assign(**{name: as_text(table[name].astype("str")) for name in table.select_dtypes(["str", "object"])})
    names = as_text(pd.Series(table.columns, dtype="str")).tolist()
    return str(safe.to_csv(index=False, header=names if header else False, lineterminator="\r\n"))


def measurements_to_csv(table: pd.DataFrame, *, header: bool = True) -> str:
    r"""Write a table of smearflow's own ids and of numbers as `to_csv` would, several times faster.

    Parameters
    ----------
    table : DataFrame
        It must hold no text of a user's, except in the columns' names.
    header : bool
        Whether to begin with the columns' names.

    Returns
    -------
    str
        With CR LF after each row.

    Examples
    --------
    >>> measurements_to_csv(pd.DataFrame({"cell_id": ["a-1", "a-2"], "area": [1.5, None]}))
    'cell_id,area\r\na-1,1.5\r\na-2,\r\n'
    """
    sink, options = pa.BufferOutputStream(), pyarrow.csv.WriteOptions(include_header=False, quoting_style="none")
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), sink, options)
    lines: str = sink.getvalue().to_pybytes().decode().replace("\n", "\r\n")
    return to_csv(table.head(0)) + lines if header else lines
