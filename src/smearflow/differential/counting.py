"""Which of an image's cells are counted."""

import numpy as np

from smearflow.arrays import Array
from smearflow.errors import InputError

SINGLE_CELL, FIELD = "single_cell", "field"
RULES = ("auto", "central", "all")
_MOST_SIDE_UM = 46.0
_MOST_ASPECT = 1.15
_MOST_CELL_UM = 28.0
_CENTRAL_SHARE, _CENTRAL_UM = 0.2, (6.5, 7.5)


def check(rule: str) -> None:
    """Raise `InputError` unless `rule` is one of `RULES`.

    Parameters
    ----------
    rule : str
        "auto", "central" or "all".

    Examples
    --------
    >>> check("most")
    Traceback (most recent call last):
    smearflow.errors.InputError: There is no way to count called 'most'. Choose among auto, central, all.
    """
    if rule not in RULES:
        raise InputError(f"There is no way to count called {rule!r}. Choose among {', '.join(RULES)}.")


def is_analyser_sized(width: int, height: int, px_per_um: float) -> bool:
    """Whether a picture, of a size in pixels, can be meant to show one cell.

    Analysers save squares a few cells wide, and data sets cut a cell to its box. A camera's field is wider, or oblong.

    Parameters
    ----------
    width, height : int
        In pixels.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    bool
        True up to 28 µm a side, and up to 46 µm if the picture is nearly square.

    Examples
    --------
    >>> is_analyser_sized(360, 363, 10), is_analyser_sized(140, 210, 10), is_analyser_sized(400, 300, 10)
    (True, True, False)
    """
    if max(width, height) <= _MOST_CELL_UM * px_per_um:
        return True
    return max(width, height) <= min(_MOST_SIDE_UM * px_per_um, _MOST_ASPECT * min(width, height))


def central(x: Array, y: Array, width: int, height: int, px_per_um: float) -> Array:
    """True for the one cell, if any, that sits at the image's centre.

    Parameters
    ----------
    x, y : (n,) float arrays
        The cells' centres, in pixels.
    width, height : int
        The image's size in pixels.
    px_per_um : float
        The image's scale, in px/µm.

    Returns
    -------
    (n,) bool array
        The nearest cell is central only within 6.5 to 7.5 µm, by the image's size.

    Examples
    --------
    >>> central(np.array([40, 185]), np.array([40, 175]), 360, 360, px_per_um=10).tolist()
    [False, True]
    """
    distance = np.hypot(x - width / 2, y - height / 2)
    near = distance / px_per_um < np.clip(_CENTRAL_SHARE * min(width, height) / px_per_um, *_CENTRAL_UM)
    chosen: Array = near & (np.arange(len(x)) == (distance.argmin() if len(x) else 0))
    return chosen


def counted(rule: str | Array, layout: str | Array, central: Array, whole: Array) -> Array:
    """Which cells count. An analyser's neighbours have images of their own, so there only the central cell does.

    Parameters
    ----------
    rule : str or (n,) array
        One of `RULES`.
    layout : str or (n,) array
        `SINGLE_CELL` or `FIELD`.
    central, whole : (n,) bool arrays
        Whether each cell is at its image's centre, and whether the edge leaves it uncut.

    Returns
    -------
    (n,) bool array

    Examples
    --------
    >>> counted("auto", SINGLE_CELL, np.array([True, False]), np.array([True, True])).tolist()
    [True, False]
    """
    return np.where((rule == "central") | ((rule == "auto") & (layout == SINGLE_CELL)), central, whole)
