"""Lay drawn cells out on glass, and photograph them."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from smearflow.arrays import Array, Labels, Rgb
from smearflow.scale import RED_CELL_UM
from smearflow.simulator import cells
from smearflow.simulator.patch import PX_PER_UM, Patch

_GLASS = np.array([253, 229, 205], np.float32)
_BORDER_PX = 100
_RED_CELL_DESIGNS = 24


@dataclass(frozen=True)
class Smear:
    """At PX_PER_UM. Points are x + iy in pixels, and white cells are numbered from 1 in the order given."""

    rgb: Rgb
    cell_mask: Labels
    nucleus_mask: Labels
    labels: Sequence[str]
    white_cells: Array
    red_cells: Array
    platelets: Array


class _Glass:
    def __init__(self, rng: Generator, width: int, height: int) -> None:
        self.rng, self.size = rng, np.array([width, height])
        self.density = np.zeros((height + 2 * _BORDER_PX, width + 2 * _BORDER_PX, 3), np.float32)
        self.taken = np.zeros(self.density.shape[:2], np.uint8)

    def window(self, patch: Patch, at: complex) -> tuple[slice, slice]:
        half = len(patch.density) // 2
        top, left = (int(value) + _BORDER_PX - half for value in (at.imag, at.real))
        return slice(top, top + 2 * half + 1), slice(left, left + 2 * half + 1)

    def lay(self, patch: Patch, at: complex, radius_um: float) -> None:
        self.density[self.window(patch, at)] += patch.density
        cv2.circle(
            self.taken, (int(at.real) + _BORDER_PX, int(at.imag) + _BORDER_PX), round(radius_um * PX_PER_UM), 1, -1
        )

    def free_place(self, radius_um: float, margin_px: float, tries: int) -> complex | None:
        probes = np.r_[0, radius_um * PX_PER_UM * np.exp(2j * np.pi * np.arange(16) / 16)]
        places = self.rng.uniform(margin_px, self.size - margin_px, (tries, 2)).round() @ np.array([1, 1j])
        around = places[:, None] + probes + _BORDER_PX * (1 + 1j)
        free = ~self.taken[around.imag.astype(int), around.real.astype(int)].any(axis=1)
        return complex(places[free.argmax()]) if free.any() else None


def draw(
    rng: Generator,
    labels: Sequence[str],
    width: int = 960,
    height: int = 720,
    *,
    places: Sequence[complex] = (),
    red_cover: float = 0.38,
) -> Smear:
    """A field with these white cells: the first at `places`, the rest clear of each other and of the edge.

    Parameters
    ----------
    rng : numpy.random.Generator
        The same state gives the same drawing.
    labels : sequence of str
        A key of `cells.WHITE_CELLS` for each white cell.
    width, height : int
        In pixels, at 10 px/µm.
    places : sequence of complex
        The centres of the first cells as x + iy, in pixels.
    red_cover : float
        The share of the field, from 0 to 1, that red cells are to cover. Those that find no room are left out.

    Returns
    -------
    Smear
        The picture, with its true masks and the cells' centres.

    Examples
    --------
    >>> drawn = draw(np.random.default_rng(0), ["blast"], 300, 200, places=[80 + 100j], red_cover=0)
    >>> drawn.rgb.shape, int(drawn.cell_mask[100, 80])
    ((200, 300, 3), 1)
    """
    glass = _Glass(rng, width, height)
    cell_mask, nucleus_mask = np.zeros((2, *glass.taken.shape), np.uint16)
    whites = list(places)
    for number, label in enumerate(labels, 1):
        if number > len(whites):
            if (place := glass.free_place(9.0, 10 * PX_PER_UM, 500)) is None:
                raise ValueError(f"{len(labels)} white cells do not fit in {width} × {height} pixels.")
            whites.append(place)
        patch = cells.white_cell(rng, label)
        window = glass.window(patch, whites[number - 1])
        glass.density[window][patch.cell] = 0
        glass.lay(patch, whites[number - 1], np.sqrt(patch.cell.sum() / np.pi) / PX_PER_UM + 0.2)
        cell_mask[window][patch.cell], nucleus_mask[window][patch.cell] = number, number * patch.nucleus[patch.cell]
    red_count = round(red_cover * width * height / (np.pi * (RED_CELL_UM * PX_PER_UM / 2) ** 2))
    designs, found = [cells.red_cell(rng) for _ in range(min(red_count, _RED_CELL_DESIGNS))], []
    for count, radius_um, make in (
        (red_count, 3.65, lambda: designs[rng.integers(len(designs))]),
        (red_count // 18, 2.0, lambda: cells.platelet(rng)),
    ):
        laid = []
        for _ in range(count):
            if (place := glass.free_place(radius_um, 0, 60)) is not None:
                glass.lay(make(), place, radius_um)
                laid.append(place)
        found.append(np.array(laid, complex))
    inside = (slice(_BORDER_PX, -_BORDER_PX),) * 2
    light = cv2.transform(cv2.GaussianBlur(cv2.exp(-glass.density[inside]), (0, 0), 0.7), np.diag(_GLASS))
    rgb = cv2.convertScaleAbs(light + 1.3 * rng.standard_normal((height, width, 1), np.float32))
    return Smear(rgb, cell_mask[inside], nucleus_mask[inside], labels, np.array(whites, complex), *found)


def single_cell(rng: Generator, label: str) -> Smear:
    """One white cell among red cells, as an analyser saves it.

    Parameters
    ----------
    rng : numpy.random.Generator
        The same state gives the same drawing.
    label : str
        A key of `cells.WHITE_CELLS`, such as "blast".

    Returns
    -------
    Smear
        360 × 360 pixels at 10 px/µm, with the cell in the middle.

    Examples
    --------
    >>> single_cell(np.random.default_rng(0), "monocyte").white_cells.tolist()
    [(180+180j)]
    """
    return draw(rng, [label], 360, 360, places=[180 + 180j])
