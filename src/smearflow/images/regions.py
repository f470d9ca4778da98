"""How a slide is cut into regions."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from smearflow.arrays import Array

IMAGE, LARGE, SLIDE = "image", "large", "slide"  # the last two are cut into regions; a slide is a sample of its own
SIDE_UM = 200.0
MARGIN_UM = 20.0  # a cell centred in a region lies whole within its margin
SEAM_UM = 1.5  # two regions' centroids of one cell differ by less, so at least one of them claims it
_NEEDED_PX_PER_UM = 10.0
_CELLS_PER_REGION = 10_000


class Window(NamedTuple):
    """A rectangle of pixels. `right` and `bottom` lie just outside it.

    Examples
    --------
    >>> Window(10, 10, 30, 20).grown(15).clip(40, 40)
    Window(left=0, top=0, right=40, bottom=35)
    """

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        """In pixels."""
        return self.right - self.left

    @property
    def height(self) -> int:
        """In pixels."""
        return self.bottom - self.top

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of this window in an array."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def overlap(self, other: Window) -> Window:
        """What this window shares with another. If nothing, its width or height is not positive."""
        left, top = max(self.left, other.left), max(self.top, other.top)
        return Window(left, top, min(self.right, other.right), min(self.bottom, other.bottom))

    def clip(self, width: int, height: int) -> Window:
        """The part that lies in a picture of this size."""
        return self.overlap(Window(0, 0, width, height))

    def grown(self, margin: int) -> Window:
        """With `margin` more pixels on each side."""
        return Window(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, x: int, y: int) -> Window:
        """Shifted right by `x` pixels and down by `y`."""
        return Window(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def holds(self, x: Array, y: Array) -> Array:
        """Which points lie inside. Whole numbers are the middles of pixels."""
        inside: Array = (
            (x >= self.left - 0.5) & (x < self.right - 0.5) & (y >= self.top - 0.5) & (y < self.bottom - 0.5)
        )
        return inside


def blocks(width: int, height: int, side: int) -> list[Window]:
    """Squares of `side` pixels that cover a picture, row by row, cut at its edges.

    Parameters
    ----------
    width, height, side : int
        In pixels.

    Returns
    -------
    list of Window

    Examples
    --------
    >>> [tuple(window) for window in blocks(150, 80, 100)]
    [(0, 0, 100, 80), (100, 0, 150, 80)]
    """
    return [
        Window(x, y, x + side, y + side).clip(width, height)
        for y in range(0, height, side)
        for x in range(0, width, side)
    ]


def own_window(region: Mapping[Any, Any]) -> Window:
    """The part of a slide whose cells a region counts, from its `left`, `top`, `right` and `bottom`.

    Parameters
    ----------
    region : mapping
        A row of the index, in pixels of the slide's finest level.

    Returns
    -------
    Window

    Examples
    --------
    >>> own_window({"left": 2000, "top": 0, "right": 4000, "bottom": 2000}).width
    2000
    """
    return Window(*(int(region[side]) for side in Window._fields))


def read_window(region: Mapping[Any, Any]) -> tuple[Window, int]:
    """A region with its margin, and by how much it is shrunk: to the power of two nearest to what the networks need.

    Parameters
    ----------
    region : mapping
        As for `own_window`, and with the slide's `width` and `height` in pixels and its `pixel_size_um`.

    Returns
    -------
    window : Window
        In pixels of the finest level, grown by 20 µm where the slide allows. Its edges are multiples of `step`.
    step : int
        Pixels of the finest level along one pixel that is read.

    Examples
    --------
    >>> slide = {"width": 9000, "height": 9000, "pixel_size_um": 0.05}
    >>> read_window(slide | {"left": 0, "top": 0, "right": 4000, "bottom": 4000})
    (Window(left=0, top=0, right=4400, bottom=4400), 2)
    """
    step = 1
    while 1 / (region["pixel_size_um"] * step) > _NEEDED_PX_PER_UM * 2**0.5:
        step *= 2
    grown = (
        own_window(region)
        .grown(round(MARGIN_UM / region["pixel_size_um"]))
        .clip(int(region["width"]), int(region["height"]))
    )
    left, top = grown.left // step * step, grown.top // step * step
    return Window(left, top, grown.right // step * step, grown.bottom // step * step), step


def cell_numbers(region: int, numbers: Array) -> Array:
    """Numbers that no other region's cells have. An ordinary image is region 0.

    Parameters
    ----------
    region : int
        Its number within the slide.
    numbers : int array
        The cells' numbers within the region, below 10,000.

    Returns
    -------
    int array

    Examples
    --------
    >>> import numpy as np
    >>> cell_numbers(3, np.array([1, 2])).tolist()
    [30001, 30002]
    """
    unique: Array = numbers + region * _CELLS_PER_REGION
    return unique


def region_of(cell_number: int) -> int:
    """The region whose cell this is.

    Parameters
    ----------
    cell_number : int
        From `cell_numbers`.

    Returns
    -------
    int

    Examples
    --------
    >>> region_of(30_002), region_of(2)
    (3, 0)
    """
    return cell_number // _CELLS_PER_REGION
