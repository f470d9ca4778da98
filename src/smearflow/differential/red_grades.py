"""Grade red cell shapes as the ICSH does, as far as the number of cells allows.

The grades are those of "ICSH recommendations for the standardization of nomenclature and grading of peripheral blood
cell morphological features" (2015).
"""

from collections.abc import Mapping
from typing import NamedTuple

from smearflow.red_cells import BY_SIZE, SHAPES

LEAST_FREE_CELLS = 200
LEAST_FOR_SCHISTOCYTES = 1000
MODERATE, MANY = "2+", "3+"
RAISED, POSSIBLY_RAISED, TOO_FEW, NOT_RAISED = "raised", "possibly raised", "too few", "not raised"


class _Steps(NamedTuple):
    moderate_from_pct: float
    many_above_pct: float


_STEPS = dict.fromkeys(SHAPES[1:], _Steps(5, 20))
_STEPS |= dict.fromkeys((*BY_SIZE, "hypochromic"), _Steps(11, 20))
_STEPS["schistocyte"] = _Steps(1, 2)
# Normal cells lose their pallor where the smear is thin, and pass for spherocytes.
_CERTAIN_FROM_PCT = {"spherocyte": 8}
_PLURALS = {"hypochromic": "hypochromic cells", "teardrop": "teardrop cells"}
_GRADE_WORDS = {MODERATE: "moderate", MANY: "many"}


class Share(NamedTuple):
    """A shape's percentage of the free red cells, and its 95% interval."""

    pct: float
    low: float
    high: float


def least_cells(shape: str) -> int:
    """The free red cells without which a shape is not said to be absent.

    Parameters
    ----------
    shape : str
        One of `red_cells.SHAPES`, other than "normal".

    Returns
    -------
    int

    Examples
    --------
    >>> least_cells("schistocyte"), least_cells("teardrop")
    (1000, 200)
    """
    return LEAST_FOR_SCHISTOCYTES if shape == "schistocyte" else LEAST_FREE_CELLS


def state(shape: str, share: Share, n_free: int) -> str:
    """What can be said of one shape among `n_free` cells. A finding needs no least number; its absence does.

    Parameters
    ----------
    shape : str
        One of `red_cells.SHAPES`, other than "normal".
    share : Share
        Its percentage of the free red cells, and the ends of the 95% interval.
    n_free : int
        The red cells that lie free.

    Returns
    -------
    str
        RAISED, POSSIBLY_RAISED, NOT_RAISED or TOO_FEW.

    Examples
    --------
    >>> state("schistocyte", Share(30, 27, 33), 900), state("schistocyte", Share(0, 0, 0.4), 900)
    ('raised', 'too few')
    """
    limit = _STEPS[shape].moderate_from_pct
    if share.low >= _CERTAIN_FROM_PCT.get(shape, limit):
        return RAISED
    if n_free < least_cells(shape):
        return POSSIBLY_RAISED if share.pct >= limit and n_free >= LEAST_FREE_CELLS else TOO_FEW
    if share.pct >= limit:
        return POSSIBLY_RAISED
    return TOO_FEW if share.high >= limit else NOT_RAISED


def grade(shape: str, pct: float) -> str:
    """The grade of a raised shape at a percentage.

    Parameters
    ----------
    shape : str
        One of `red_cells.SHAPES`, other than "normal".
    pct : float
        Of the free red cells, from 0 to 100.

    Returns
    -------
    {"2+", "3+"}
        Moderate, or many.

    Examples
    --------
    >>> grade("spherocyte", 14), grade("schistocyte", 14)
    ('2+', '3+')
    """
    return MANY if pct > _STEPS[shape].many_above_pct else MODERATE


def _plural(shape: str) -> str:
    return _PLURALS.get(shape, shape.replace("_", " ") + "s")


def findings(shares: Mapping[str, Share], n_free: int) -> list[str]:
    """Sentences on a sample's red cells.

    Parameters
    ----------
    shares : mapping
        By abnormal shape, for those that were measured.
    n_free : int
        The red cells that lie free.

    Returns
    -------
    list of str
        The raised shapes, the possibly raised ones, and then what could not be judged.

    Examples
    --------
    >>> findings({"schistocyte": Share(0, 0, 0.2)}, 2000)
    ['No red cell shape is raised.']
    """
    states = {shape: state(shape, share, n_free) for shape, share in shares.items()}
    notes = []
    for wanted in (RAISED, POSSIBLY_RAISED):
        for shape in (shape for shape, found in states.items() if found == wanted):
            pct, low, high = shares[shape]
            note = f"{wanted.capitalize()}: {_plural(shape)}, {pct:.1f}% ({low:.1f} to {high:.1f})"
            if wanted == RAISED:
                note += f", {_GRADE_WORDS[grade(shape, pct)]} ({grade(shape, pct)})"
            elif shape == "spherocyte":
                note += ", which the thin end of a healthy smear can also give"
            notes.append(f"{note}.")

    unjudged = [_plural(shape) for shape, found in states.items() if found == TOO_FEW]
    if n_free < LEAST_FREE_CELLS:
        which = "the other shapes" if notes else "their shapes"
        notes.append(f"Only {n_free} red cells lie free, too few to judge {which}: {LEAST_FREE_CELLS} are needed.")
    elif unjudged:
        notes.append(f"{n_free:,} free red cells are too few to judge {', '.join(unjudged)}.")
        if n_free < LEAST_FOR_SCHISTOCYTES and states["schistocyte"] == TOO_FEW:
            notes.append(f"Schistocytes need {LEAST_FOR_SCHISTOCYTES:,}.")
        if NOT_RAISED in states.values():
            notes.append("The other shapes are below the moderate grade.")
    return notes or ["No red cell shape is raised."]
