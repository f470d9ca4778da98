"""A user's function as a family of features."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from smearflow.arrays import Array
from smearflow.errors import InputError
from smearflow.extensions import Extension
from smearflow.features.catalogue import Choice, Column, Statistic
from smearflow.features.cell import NUCLEUS, OUTSIDE, Cell


def _drawn_cell() -> Cell:
    """A round cell 12 µm across, with a grainy nucleus."""
    radius_px = np.hypot(*(np.indices((121, 121)) - 60))
    colours = np.where((radius_px < 40)[..., None], (90, 50, 140), (180, 170, 215))
    grain = np.random.default_rng(0).integers(-20, 20, colours.shape)
    return Cell.cut((colours + grain).astype(np.uint8), radius_px < 60, radius_px < 40, px_per_um=10)


@dataclass(frozen=True)
class UsersFamily:
    """Calls `function(rgb, cell_mask, nucleus_mask, pixel_size_um) -> {name: number}` on each cell's cut-out."""

    extension: Extension

    def _call(self, cell: Cell) -> Mapping[str, Any]:
        in_cell, in_nucleus = cell.regions != OUTSIDE, cell.regions == NUCLEUS
        values = self.extension.function(cell.rgb.copy(), in_cell, in_nucleus, 1 / cell.px_per_um)
        if not isinstance(values, Mapping):
            raise TypeError(f"{self.extension.name} must return a dict of numbers, not a {type(values).__name__}")
        return values

    @cached_property
    def names(self) -> list[str]:
        """The features' names, found by measuring a drawn cell."""
        try:
            values = {name: float(value) for name, value in self._call(_drawn_cell()).items()}
        except Exception as error:  # the user's code can raise anything
            raise InputError(f"The feature family {self.extension.name} fails on a drawn cell: {error!r}.") from error
        if not values or not all(isinstance(name, str) for name in values):
            raise InputError(f"The feature family {self.extension.name} must return a dict from names to numbers.")
        return list(values)

    def columns(self, choice: Choice) -> list[Column]:
        """A column for each name that the function returns."""
        family = self.extension.name
        source = f"{family}, version {self.extension.version}"
        return [Column(name, family, "cell", "", Statistic(name, "", name, source)) for name in self.names]

    def measure(self, cell: Cell, choice: Choice) -> Array:
        """The values in the order of `columns`. One that the function leaves out is NaN."""
        values = self._call(cell)
        if unknown := values.keys() - set(self.names):
            raise KeyError(f"{self.extension.name} must return the same names for every cell, but added {unknown}")
        return np.array([values.get(name) for name in self.names], float)
