"""Each sample's red cell and platelet figures, from per-image tallies."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array, Columns
from smearflow.differential import red_grades
from smearflow.differential.intervals import share_columns
from smearflow.differential.red_grades import LEAST_FREE_CELLS as LEAST_FREE_CELLS
from smearflow.differential.red_grades import Share
from smearflow.red_cells import BY_SIZE, SHAPES

TALLIES = (
    "n_red_cells",
    "n_platelets",
    "n_clumped_platelets",
    "red_um_sum",
    "red_um2_sum",
    *(f"n_{shape}" for shape in SHAPES),
)
_CLUMPED_SHARE, _CLUMPED_NUMBER = 0.2, 5  # of platelets, above both of which the count is remarked on


def tally(red: Columns, platelets: Columns) -> list[float]:
    """The `TALLIES` of one image, from its red cells and platelets. Shapes and sizes are those of the free cells.

    Parameters
    ----------
    red : dict of arrays
        With `x`, `diameter_um`, `counted_as` and `free`, as `red_cells.tables.red_cells` gives them.
    platelets : dict of arrays
        With `x` and `in_clump`.

    Returns
    -------
    list of float
        Counts, but for the sum of the diameters in µm and that of their squares in µm².

    Examples
    --------
    >>> red = {"x": [5, 90], "diameter_um": [7, 8], "counted_as": ["normal"] * 2, "free": [True, False]}
    >>> platelets = {"x": np.array([40]), "in_clump": np.array([False])}
    >>> tally({name: np.array(values) for name, values in red.items()}, platelets)[:6]
    [2.0, 1.0, 0.0, 7.0, 49.0, 1.0]
    """
    diameters, shapes = red["diameter_um"][red["free"]].astype(float), red["counted_as"][red["free"]]
    totals = [len(red["x"]), len(platelets["x"]), platelets["in_clump"].sum(), diameters.sum(), diameters @ diameters]
    return [float(value) for value in (*totals, *(shapes[:, None] == SHAPES).sum(axis=0))]


def _sizes(sums: Columns, free: Array, estimated: Array) -> dict[str, Array]:
    enough = np.where(free >= LEAST_FREE_CELLS, free, np.nan)
    mean_um = sums["red_um_sum"] / enough
    spread_um = np.sqrt(np.maximum(sums["red_um2_sum"] / enough - mean_um**2, 0))
    red = sums["n_red_cells"]
    return {
        "n_red_cells": red.astype(int),
        "n_free_red_cells": free,
        "red_diameter_um": np.where(estimated, np.nan, mean_um),
        "red_diameter_cv_pct": 100 * spread_um / np.maximum(mean_um, 1e-9),
        "platelets_per_1000_red": 1000 * sums["n_platelets"] / np.where(red >= LEAST_FREE_CELLS, red, np.nan),
    }


def summary(tallies: pd.DataFrame, estimated: pd.Series) -> pd.DataFrame:
    """Sizes, shapes and their grades.

    Parameters
    ----------
    tallies : DataFrame
        `TALLIES`, summed per sample.
    estimated : Series of bool
        Whether any of a sample's pixel sizes was estimated from its cells, which then cannot be measured by it.

    Returns
    -------
    DataFrame
        For each shape a percentage and its interval, which are null with too few cells unless the shape is raised;
        `red_SHAPE_grade`, which is empty unless it is; and `red_findings`, in words.

    Examples
    --------
    >>> tallies = pd.DataFrame(0, ["p7"], TALLIES).assign(n_red_cells=1000, n_normal=900, n_teardrop=100)
    >>> summary(tallies, pd.Series([False])).red_teardrop_pct.tolist()
    [10.0]
    """
    sums = {str(name): values.to_numpy() for name, values in tallies.items()}
    unscaled = estimated.to_numpy(bool)
    free = np.sum([sums[f"n_{shape}"] for shape in SHAPES], axis=0).astype(int)
    sums["n_normal"] = sums["n_normal"] + unscaled * sum(sums[f"n_{size}"] for size in BY_SIZE)
    columns = _sizes(sums, free, unscaled)

    measured: list[dict[str, Share]] = [{} for _ in free]
    grades = {}
    for shape in SHAPES:
        shares = share_columns(f"red_{shape}", sums[f"n_{shape}"], free)
        measurable = ~unscaled if shape in BY_SIZE else np.ones(len(free), bool)
        shown = measurable & (free >= red_grades.least_cells(shape))
        if shape != "normal":
            graded = [""] * len(free)
            for sample in np.flatnonzero(measurable).tolist():
                share = measured[sample][shape] = Share(*(values[sample] for values in shares.values()))
                if red_grades.state(shape, share, free[sample]) == red_grades.RAISED:
                    graded[sample], shown[sample] = red_grades.grade(shape, share.pct), True
            grades[f"red_{shape}_grade"] = pd.array(graded, "str")
        columns |= {name: np.where(shown, values, np.nan) for name, values in shares.items()}

    clumped = sums["n_clumped_platelets"] > np.maximum(_CLUMPED_SHARE * sums["n_platelets"], _CLUMPED_NUMBER)
    texts = []
    for sample, of_sample in enumerate(measured):
        notes = red_grades.findings(of_sample, free[sample])
        if unscaled[sample] and free[sample] >= LEAST_FREE_CELLS:
            notes.append("Size, macrocytes and microcytes are not judged: the scale was estimated from the cells.")
        if clumped[sample]:
            notes.append("Platelets clump, so their count is too low.")
        texts.append(" ".join(notes))
    return pd.DataFrame({**columns, **grades, "red_findings": pd.array(texts, "str")}, index=tallies.index)
