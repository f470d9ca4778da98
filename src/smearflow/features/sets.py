"""The families of features, and the sets that users ask for by name."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from smearflow import extensions
from smearflow.arrays import Array
from smearflow.errors import InputError
from smearflow.features import cooccurrence, feature_matrix, granulometry, intensity, run_length, shape, wavelet
from smearflow.features.catalogue import Choice, Column
from smearflow.features.cell import CHANNELS, Cell
from smearflow.features.users_family import UsersFamily

VERSION = 1  # raise it when a definition changes, and stores will measure again


class Family(Protocol):
    """A module, or any object, that names some columns and measures them."""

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
_TAKEN = ("cell", "cell_id", "image_id", "sample", "sample_id", "content_hash", "region", "row", "label", "group")


@dataclass(frozen=True)
class FeatureSet:
    """Some families' columns, in a fixed order."""

    name: str
    parts: tuple[tuple[Family, Choice], ...]
    columns: tuple[Column, ...]
    kept: Array  # where each column lies among all that the parts give

    @cached_property
    def index(self) -> pd.Index:
        """The columns' names."""
        return pd.Index([column.name for column in self.columns])

    @cached_property
    def index_with_cell(self) -> pd.Index:
        """`cell`, and then the columns' names."""
        return self.index.insert(0, "cell")

    @property
    def extensions(self) -> list[extensions.Extension]:
        """The users' families among the parts."""
        return [family.extension for family, _ in self.parts if isinstance(family, UsersFamily)]

    @property
    def version(self) -> str:
        """Changes when a feature's definition does."""
        return "+".join([str(VERSION), *(extension.version for extension in self.extensions)])

    def measure(self, cell: Cell) -> Array:
        """One cell's value for each column. NaN stands for null."""
        return np.concatenate([family.measure(cell, choice) for family, choice in self.parts])[self.kept]


def _spelling(name: str) -> str:
    """Our own names may be written in any case, and with dashes."""
    ours = name.strip().lower().replace("-", "_")
    return ours if ours in SETS else name.strip()


def _users_families(names: list[str]) -> list[UsersFamily]:
    families: list[UsersFamily] = []
    for name in names:
        found = extensions.find("features", name)
        if found is None:
            choices = ", ".join([*SETS, *extensions.installed("features")])
            raise InputError(f"There is no feature set or family {name!r}. Choose among {choices}.")
        family = UsersFamily(found)
        taken = {*_TAKEN, *feature_set("full").index, *(taken for other in families for taken in other.names)}
        if clashes := sorted(taken.intersection(family.names)):
            raise InputError(f"The feature family {name} returns {clashes[0]!r}, a name that is taken. Rename it.")
        families.append(family)
    return families


@cache
def feature_set(names: str) -> FeatureSet:
    """Look up features by name.

    Parameters
    ----------
    names : str
        A set, a family, a user's family as `package.module:callable`, or several of them with commas between.

    Returns
    -------
    FeatureSet
        With each column once. Its `name` is the same in whatever order they were asked for.

    Examples
    --------
    >>> feature_set("Wavelet, shape").name
    'shape,wavelet'
    """
    asked = {_spelling(name) for name in names.split(",")}
    ours = ["full"] if "full" in asked else [name for name in SETS if name in asked]
    theirs = sorted(asked - set(SETS))
    parts = [(FAMILIES[family], choice) for name in ours for family, choice in SETS[name]]
    parts += [(family, Choice()) for family in _users_families(theirs)]
    given = [(column, choice) for family, choice in parts for column in family.columns(choice)]
    kept = {column.name: index for index, (column, choice) in enumerate(given) if choice.wants(column.statistic.name)}
    columns = tuple(given[index][0] for index in kept.values())
    return FeatureSet(",".join(ours + theirs), tuple(parts), columns, np.array(list(kept.values())))
