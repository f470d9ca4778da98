"""How reports write names, numbers and times, and the sentences that all their forms share."""

import re
from datetime import date, datetime
from typing import Any

import pandas as pd

from smearflow.differential import screen

NOTICE = "For research use only, not for diagnosis."
LIMITS = (
    f"{NOTICE} “Not flagged” does not exclude leukaemia. The built-in classifier is untested on lymphoblasts in "
    "blood smears; the model card lists its other limits."
)
VERDICT_MEANING = {
    screen.FLAGGED: "The findings are beyond the classifier's errors, or a person confirmed them.",
    screen.INCONCLUSIVE: "The screen cannot tell yet.",
    screen.NOT_FLAGGED: "Enough cells, nothing left to review, and no evidence missing.",
}
_FULL_NAMES = {"smudge": "smudge cell", "platelet": "giant platelet"}


def words(name: str) -> str:
    """One of smearflow's own names, such as a cell type, as it stands in a sentence.

    Examples
    --------
    >>> words("band_neutrophil"), words("smudge")
    ('band neutrophil', 'smudge cell')
    """
    return _FULL_NAMES.get(name, name.replace("_", " "))


def number(value: float | None, digits: int = 1) -> str:
    """A number with `digits` decimals, or a dash if it is missing.

    Examples
    --------
    >>> number(1234.56), number(float("nan"))
    ('1,234.6', '–')
    """
    return "–" if value is None or pd.isna(value) else f"{value:z,.{digits}f}"


def span(low: float, high: float, digits: int = 1) -> str:
    """An interval with `digits` decimals, or a dash if it is missing.

    Examples
    --------
    >>> span(0, 1.83)
    '0.0–1.8'
    """
    return "–" if pd.isna(low) else f"{number(low, digits)}–{number(high, digits)}"


def counted(total: int, noun: str) -> str:
    """A number with its noun.

    Examples
    --------
    >>> counted(1, "image"), counted(1200, "image")
    ('1 image', '1,200 images')
    """
    return f"1 {noun}" if total == 1 else f"{total:,} {noun}s"


def without_path(tool: str) -> str:
    """The name of a segmenter, feature set or model, unless the user gave a path or an address for it.

    Examples
    --------
    >>> without_path("ourlab/2"), without_path("masks:/data/Smith")
    ('ourlab/2', 'path left out')
    """
    return tool if re.fullmatch(r"[^/\\]*(/\d+)?", tool) else "path left out"


def as_written(value: Any) -> str:
    """A value of a table as text. Dates are written year first, which has only one reading.

    Examples
    --------
    >>> as_written(date(2026, 1, 5)), as_written(pd.Timestamp("2026-01-05 09:30Z")), as_written(7.0), as_written(None)
    ('2026-01-05', '2026-01-05 09:30 UTC', '7', '')
    """
    if pd.isna(value):
        return ""
    if isinstance(value, datetime) and value.tzinfo:
        return f"{value:%Y-%m-%d %H:%M %Z}"
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}"
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value)
