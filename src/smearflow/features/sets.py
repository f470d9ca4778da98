"""The families of features, and the sets that users ask for by name."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.errors import InputError
from smearflow.features import cooccurrence, feature_matrix, granulometry, intensity, run_length, shape, wavelet
from smearflow.features.catalogue import Choice, Column
from smearflow.features.cell import CHANNELS, Cell

VERSION = 1  # raise it when a definition changes, and stores will measure again


class Family(Protocol):
    def columns(self, choice: Choice) -> list[Column]: ...
    def measure(self, cell: Cell, choice: Choice) -> Array: ...


FAMILIES: dict[str, Family] = {
    "shape": shape,
    "intensity": intensity,
    "cooccurrence": cooccurrence,
    "run_length": run_length,
    "feature_matrix": feature_matrix,
    "wavelet": wavelet,
    "granulometry": granulometry,
}
_LAB_AND_CMYK = tuple(name for name, channel in CHANNELS.items() if channel.space in ("lab", "cmyk"))
_COLOURS = tuple(name for name, channel in CHANNELS.items() if channel.space in ("rgb", "hsv", "lab"))
_WHOLE = {name: Choice(_LAB_AND_CMYK if name in ("wavelet", "granulometry") else tuple(CHANNELS)) for name in FAMILIES}
SETS: dict[str, list[tuple[str, Choice]]] = {
    "standard": [
        ("shape", Choice((), tuple(s.name for s in shape.STATISTICS if not s.name.startswith("hu")))),
        ("intensity", Choice(("grey",), ("mean", "sd", "skewness", "kurtosis", "entropy"))),
        ("intensity", Choice(_COLOURS, ("mean", "sd"))),
        ("cooccurrence", Choice(("grey",), cooccurrence.HARALICK_13)),
        ("run_length", Choice(("grey",), tuple(s.name for s in run_length.STATISTICS[:5]))),
        ("feature_matrix", Choice(("grey",))),
    ],
    "full": list(_WHOLE.items()),
} | {name: [(name, choice)] for name, choice in _WHOLE.items()}


@dataclass(frozen=True)
class FeatureSet:
    name: str
    parts: tuple[tuple[Family, Choice], ...]
    columns: tuple[Column, ...]
    kept: Array  # where each column lies among all that the parts give

    @cached_property
    def index(self) -> pd.Index:
        return pd.Index([column.name for column in self.columns])

    @cached_property
    def index_with_cell(self) -> pd.Index:
        return self.index.insert(0, "cell")

    def measure(self, cell: Cell) -> Array:
        return np.concatenate([family.measure(cell, choice) for family, choice in self.parts])[self.kept]


@cache
def feature_set(names: str) -> FeatureSet:
    """A set, a family, or several of them with commas between."""
    asked = {name.strip().lower().replace("-", "_") for name in names.split(",")}
    if unknown := sorted(asked - set(SETS)):
        raise InputError(f"There is no feature set or family {unknown[0]!r}. Choose among {', '.join(SETS)}.")
    chosen = ["full"] if "full" in asked else [name for name in SETS if name in asked]
    parts = tuple((FAMILIES[family], choice) for name in chosen for family, choice in SETS[name])
    given = [(column, choice) for family, choice in parts for column in family.columns(choice)]
    kept = {column.name: index for index, (column, choice) in enumerate(given) if choice.wants(column.statistic.name)}
    return FeatureSet(",".join(chosen), parts, tuple(given[i][0] for i in kept.values()), np.array(list(kept.values())))
