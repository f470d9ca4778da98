"""Read a column of dates as people and spreadsheets write them, without guessing which number is the day."""

import re
from contextlib import suppress
from datetime import date, datetime

import pandas as pd

from smearflow.errors import InputError

_TIME = r"[T ,]+\d\d?:\d\d(:\d\d(\.\d+)?)?\s*([AaPp][Mm])?\s*(Z|UTC|[+-]\d\d:?\d\d)?$"
_DAY_FIRST, _MONTH_FIRST, _PLAIN = "day first", "month first", "plain"
_FORMATS = {
    _PLAIN: ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d"),
    _DAY_FIRST: ("%d %m %Y", "%d %m %y"),
    _MONTH_FIRST: ("%m %d %Y", "%m %d %y"),
}


def _meanings(written: str) -> dict[str, date]:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", re.sub(_TIME, "", written))
    words = " ".join(re.findall(r"\d+|[^\W\d_]{3,}", text))
    meanings = {}
    for order, formats in _FORMATS.items():
        for pattern in formats:
            with suppress(ValueError):
                meanings[order] = datetime.strptime(words, pattern).date()
    if (
        re.fullmatch(r"\d\d?\. ?\d\d?\. ?\d+", text) and _DAY_FIRST in meanings
    ):  # no country puts the month first with dots
        return {_PLAIN: meanings[_DAY_FIRST]}
    return meanings


def dates(values: pd.Series, location: str) -> dict[str, date]:
    """What each value of a column means. One such as 13/01/2026 settles the order for all.

    Parameters
    ----------
    values : Series of str
        Named for its column, and indexed by the row's number in the file.
    location : str
        What messages call the table.

    Returns
    -------
    dict
        The date of each distinct value.

    Raises
    ------
    InputError
        For a value that is no date, or that could be read in two ways.

    Examples
    --------
    >>> dates(pd.Series(["02/01/2026", "13/01/2026"]), "sheet.csv")["02/01/2026"]
    datetime.date(2026, 1, 2)
    """
    values = values.drop_duplicates()
    meanings = {text: _meanings(text) for text in values}
    orders = {order for own in meanings.values() if len(own) == 1 for order in own} - {_PLAIN}
    found = {}
    for line, text in values.items():
        own = meanings[text]
        if len(orders) == 1 and orders <= own.keys():
            own = {order: own[order] for order in orders}
        where = f"{location}, row {line}: {text!r} for {values.name}"
        if not own:
            raise InputError(f"{where} is no date. Write it as year-month-day, such as 2026-01-31.")
        if len(readings := sorted(set(own.values()))) > 1:
            raise InputError(
                f"{where} could be {readings[0]:%d %B %Y} or {readings[1]:%d %B %Y}. "
                f"Write the date as year-month-day, such as {readings[0]}."
            )
        found[text] = readings[0]
    return found
