"""The segmenters that users ask for by name: ours, each a module with `segment(rgb, maps)`, and their own."""

from collections.abc import Callable
from importlib import import_module

from smearflow import extensions
from smearflow.arrays import Labels, Rgb
from smearflow.errors import InputError
from smearflow.networks import shipped
from smearflow.segmentation.maps import Maps

Segmenter = Callable[[Rgb, Maps], tuple[Labels, Labels]]
NAMES = ("network", "contour", "threshold", "spatial-fuzzy", "salp-fuzzy")
_VERSION = 6  # raise it when a change moves outlines, and stores will segment again


def extension(name: str) -> extensions.Extension | None:
    """The user's segmenter of this name, or None for one of ours. Raises InputError if it is neither.

    Parameters
    ----------
    name : str
        One of NAMES, an entry point, or `package.module:callable`.

    Returns
    -------
    Extension or None

    Examples
    --------
    >>> extension("network") is None
    True
    """
    if name in NAMES:
        return None
    if found := extensions.find("segmenters", name):
        return found
    choices = ", ".join([*NAMES, *extensions.installed("segmenters")])
    raise InputError(f"There is no segmenter {name!r}. Choose among {choices}, or name your own as module:function.")


def check(name: str) -> None:
    """Raise InputError unless there is a segmenter of this name.

    Parameters
    ----------
    name : str
        One of NAMES, an entry point, or `package.module:callable`.

    Examples
    --------
    >>> check("otsu")
    Traceback (most recent call last):
    smearflow.errors.InputError: There is no segmenter 'otsu'. Choose among network, ...
    """
    extension(name)


def get(name: str) -> Segmenter:
    """One of the segmenters in NAMES.

    Parameters
    ----------
    name : str
        It is not checked, and cannot be a user's.

    Returns
    -------
    callable
        Takes an RGB image and its `Maps`, and gives the numbered masks of cells and nuclei.

    Examples
    --------
    >>> get("salp-fuzzy").__module__
    'smearflow.segmentation.salp_fuzzy'
    """
    segmenter: Segmenter = import_module(f"smearflow.segmentation.{name.replace('-', '_')}").segment
    return segmenter


def version(name: str = "network") -> str:
    """Changes when a segmenter's results would. With any segmenter, the network gives the scale and the red cells.

    Parameters
    ----------
    name : str
        One of NAMES, an entry point, or `package.module:callable`.

    Returns
    -------
    str
        The code's version and the digests of two networks. A user's segmenter adds its own version after a `+`.

    Examples
    --------
    >>> version("threshold") == version("network")
    True
    """
    ours = f"{_VERSION}-{shipped.digest(shipped.SEGMENTATION)}-{shipped.digest(shipped.RED_SHAPES)[:4]}"
    theirs = extension(name)
    return f"{ours}+{theirs.version}" if theirs else ours
