"""What sample sheets said, with its types. The index holds it as JSON, in which a date is text such as 2026-01-05."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

import pandas as pd

type Value = str | int | float | date
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_IDENTIFIER = re.compile(r"patient|mrn|accession|barcode|(.*_)?(id|no|nr|number|code|name)")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,8})(\.\d+)?")


def is_identifier(column: str) -> bool:
    """Whether a column's name says that its values are text, even if they are all digits.

    Examples
    --------
    >>> is_identifier("patient"), is_identifier("lab_no"), is_identifier("wbc")
    (True, True, False)
    """
    return bool(_IDENTIFIER.fullmatch(column))


def _typed(column: str, value: Value) -> Value:
    if not isinstance(value, str) or is_identifier(column):
        return value
    if _ISO_DATE.fullmatch(value):
        with suppress(ValueError):
            return date.fromisoformat(value)
    return value


def parse(attributes: str) -> dict[str, Value]:
    """One sample's values.

    Examples
    --------
    >>> parse('{"patient": "007", "wbc": 7.5, "date": "2026-01-05"}')
    {'patient': '007', 'wbc': 7.5, 'date': datetime.date(2026, 1, 5)}
    """
    return {column: _typed(column, value) for column, value in json.loads(attributes).items()}


def _column(name: str, values: list[Value | None]) -> pd.Series:
    given = [value for value in values if value is not None]
    if all(isinstance(value, date) for value in given):
        return pd.Series(values, dtype="datetime64[us]")
    # Format 1 stored numbers as text.
    numeric = (not isinstance(value, date) and _PLAIN_NUMBER.fullmatch(str(value)) for value in given)
    if not is_identifier(name) and (all(isinstance(value, int | float) for value in given) or all(numeric)):
        return pd.to_numeric(pd.Series(values, dtype=object))
    return pd.Series([None if value is None else str(value) for value in values], dtype="str")


def table(attributes: Mapping[str, Mapping[str, Value]], sample_ids: pd.Series) -> pd.DataFrame:
    """The sheets' columns for some samples. A column has numbers or dates if all its values are such, else text.

    Parameters
    ----------
    attributes : mapping
        By `sample_id`, as `parse` gives them.
    sample_ids : Series
        The result has its index.
    """
    rows = [attributes.get(key, {}) for key in sample_ids.tolist()]
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _column(name, [row.get(name) for row in rows]) for name in names}
    return pd.DataFrame(columns, range(len(rows))).set_axis(sample_ids.index)
