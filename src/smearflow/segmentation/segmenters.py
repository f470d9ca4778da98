"""The segmenters that users ask for by name. Each module has `segment(rgb, maps) -> (cell_mask, nucleus_mask)`."""

from collections.abc import Callable
from importlib import import_module

from smearflow.arrays import Labels, Rgb
from smearflow.errors import InputError
from smearflow.networks import shipped
from smearflow.segmentation.maps import Maps

Segmenter = Callable[[Rgb, Maps], tuple[Labels, Labels]]
NAMES = ("network", "contour", "threshold", "spatial-fuzzy", "salp-fuzzy")
_VERSION = 2  # raise it when a change moves outlines, and stores will outline again


def check(name: str) -> None:
    if name not in NAMES:
        raise InputError(f"There is no segmenter {name!r}. Choose among {', '.join(NAMES)}.")


def get(name: str) -> Segmenter:
    check(name)
    segmenter: Segmenter = import_module(f"smearflow.segmentation.{name.replace('-', '_')}").segment
    return segmenter


def version() -> str:
    """Whichever segmenter outlines the white cells, the network gives the scale and the red cells."""
    return f"{_VERSION}-{shipped.digest(shipped.SEGMENTATION)}-{shipped.digest(shipped.RED_SHAPES)[:4]}"
