"""The values of a sample sheet that the screen uses, as people write them."""

import math
import re
from collections.abc import Mapping
from typing import Any

from smearflow.errors import InputError

_YEARS_PER_UNIT = {"y": 1.0, "m": 1 / 12, "w": 7 / 365.25, "d": 1 / 365.25}
_AGE_PART = r"(\d+(?:[.,]\d+)?)\s*(years?|yrs?|y|months?|mos?|m|weeks?|wks?|w|days?|d)?[\s,]*"
_MOST_YEARS = 125
_MOST_WBC = 1000  # 10⁹/L; a count per µL is a thousand times larger
_WBC = r"(\d+(?:[.,]\d+)?)\s*(?:[x×*]?\s*10(?:\^|e|\*)?[9⁹]/l|[x×*]?\s*10(?:\^|e|\*)?[3³]/[uμ]l|g/l|/nl|k/[uμ]l)?"
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "1.0", "x"), True) | dict.fromkeys(
    ("no", "n", "false", "0", "0.0"), False
)


def age_years(value: object) -> float:
    """An age in years.

    Parameters
    ----------
    value : str or float
        Years, or numbers with the units years, months, weeks or days.

    Returns
    -------
    float
        From 0 to 125. Anything else raises `InputError`.

    Examples
    --------
    >>> age_years("2,5"), age_years("18 months"), age_years("1y 6m")
    (2.5, 1.5, 1.5)
    """
    text = str(value).strip().casefold()
    parts = re.findall(_AGE_PART, text)
    is_clear = len(parts) == 1 or all(unit for _, unit in parts)
    if parts and is_clear and not re.sub(_AGE_PART, "", text):
        years: float = sum(float(number.replace(",", ".")) * _YEARS_PER_UNIT[unit[:1] or "y"] for number, unit in parts)
        if years <= _MOST_YEARS:
            return years
    raise InputError(f"{value!r} is no age. Give years, or a number with its unit, such as '18 months'.")


def wbc(value: object) -> float:
    """A white cell count in 10⁹/L, which is the same as thousands per µL.

    Parameters
    ----------
    value : str or float
        With a decimal point or comma, and with or without its unit.

    Returns
    -------
    float
        Above 0 and below 1,000. Anything else raises `InputError`.

    Examples
    --------
    >>> wbc("7,5"), wbc("7.5 x10^9/L")
    (7.5, 7.5)
    """
    found = re.fullmatch(_WBC, str(value).strip().casefold())
    count = float(found[1].replace(",", ".")) if found else 0
    if not 0 < count < _MOST_WBC:
        raise InputError(f"{value!r} is no white cell count in 10⁹/L. Write 7,500 per µL as 7.5.")
    return count


def yes_or_no(value: object) -> bool:
    """The meaning of `yes`, `no`, `true`, `false`, `1` or `0`.

    Parameters
    ----------
    value : str, number or bool
        In any case. `y`, `x` and `n` are understood too, and anything else raises `InputError`.

    Returns
    -------
    bool

    Examples
    --------
    >>> yes_or_no("Yes"), yes_or_no(0)
    (True, False)
    """
    try:
        return _ANSWERS[str(value).strip().casefold()]
    except KeyError:
        raise InputError(f"{value!r} is neither yes nor no.") from None


READERS = {"age": age_years, "wbc": wbc, "wbc_includes_nrbc": yes_or_no}


def known(said: Mapping[Any, Any], column: str) -> float:
    """One of `READERS`' columns of a stored row, or NaN. A store of format 1 may hold any text there.

    Parameters
    ----------
    said : mapping
        A sample's row of the sample sheet.
    column : {"age", "wbc", "wbc_includes_nrbc"}

    Returns
    -------
    float
        Years, 10⁹/L, or 1 for yes and 0 for no.

    Examples
    --------
    >>> known({"age": "6 months"}, "age"), known({"age": "adult"}, "age"), known({}, "wbc")
    (0.5, nan, nan)
    """
    try:
        return float(READERS[column](said.get(column)))
    except InputError:
        return math.nan
