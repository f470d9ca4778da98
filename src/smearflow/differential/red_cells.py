"""Each sample's red cell and platelet figures, from per-image tallies."""

import numpy as np
import pandas as pd

from smearflow.arrays import Columns
from smearflow.differential.intervals import share_columns
from smearflow.red_cells import BY_SIZE, SHAPES

LEAST_FREE_CELLS = 200
LEAST_FOR_SCHISTOCYTES = 1000
TALLIES = (
    "n_red_cells",
    "n_platelets",
    "n_clumped_platelets",
    "red_um_sum",
    "red_um2_sum",
    *(f"n_{s}" for s in SHAPES),
)
# The share, in percent, that the lower end of a shape's interval must pass to be remarked on.
_REMARK_PCT = dict.fromkeys(SHAPES[1:], 10.0) | {
    "ovalocyte": 20.0,
    "hypochromic": 20.0,
    "teardrop": 3.0,
    "schistocyte": 1.0,
}
_LEAST_CLUMPED = 0.2


def tally(red: Columns, platelets: Columns) -> list[float]:
    """TALLIES of one image. Shapes and sizes are those of the cells that lie free."""
    diameters, shapes = red["diameter_um"][red["free"]].astype(float), red["counted_as"][red["free"]]
    totals = [len(red["x"]), len(platelets["x"]), platelets["in_clump"].sum(), diameters.sum(), diameters @ diameters]
    return [float(value) for value in (*totals, *(shapes[:, None] == SHAPES).sum(axis=0))]


def _findings(row: dict[str, float], estimated: bool, clumped: bool) -> str:
    if row["n_free_red_cells"] < LEAST_FREE_CELLS:
        notes = [
            f"Only {row['n_free_red_cells']:.0f} red cells lie free, of the {LEAST_FREE_CELLS} needed for a figure."
        ]
    else:
        notes = [
            f"Raised: {shape.replace('_', ' ')}, {row[f'red_{shape}_pct']:.1f}%."
            for shape, limit in _REMARK_PCT.items()
            if row[f"red_{shape}_low"] > limit
        ] or ["No red cell shape is raised."]
        if row["n_free_red_cells"] < LEAST_FOR_SCHISTOCYTES:
            notes.append(f"Schistocytes need {LEAST_FOR_SCHISTOCYTES:,} free red cells.")
        if estimated:
            notes.append(
                "Size, macrocytes and microcytes are left out: the scale was estimated from the cells themselves."
            )
    return " ".join(notes + ["Platelets clump, so their count is too low."] * clumped)


def summary(tallies: pd.DataFrame, estimated: pd.Series) -> pd.DataFrame:
    """From TALLIES summed per sample, and whether any of a sample's pixel sizes was estimated."""
    free = tallies[[f"n_{shape}" for shape in SHAPES]].sum(axis=1).to_numpy()
    enough = np.where(free >= LEAST_FREE_CELLS, 1, np.nan)
    sized = np.where(estimated, np.nan, enough)
    mean = tallies.red_um_sum.to_numpy() / np.maximum(free, 1)
    spread = np.sqrt(np.maximum(tallies.red_um2_sum.to_numpy() / np.maximum(free, 1) - mean**2, 0))
    red = tallies.n_red_cells.to_numpy()
    columns = {
        "n_red_cells": red.astype(int),
        "n_free_red_cells": free.astype(int),
        "red_diameter_um": mean * sized,
        "red_diameter_cv_pct": 100 * spread / np.maximum(mean, 1e-9) * enough,
        "platelets_per_1000_red": 1000
        * tallies.n_platelets.to_numpy()
        / np.where(red >= LEAST_FREE_CELLS, red, np.nan),
    }
    for shape in SHAPES:
        hits = tallies[f"n_{shape}"].to_numpy()
        if shape == "normal":
            hits = hits + estimated.to_numpy() * tallies[[f"n_{size}" for size in BY_SIZE]].sum(axis=1).to_numpy()
        shown = sized if shape in BY_SIZE else enough
        if shape == "schistocyte":
            shown = np.where(free >= LEAST_FOR_SCHISTOCYTES, 1, np.nan)
        columns |= {name: values * shown for name, values in share_columns(f"red_{shape}", hits, free).items()}
    table = pd.DataFrame(columns, index=tallies.index)
    clumped = tallies.n_clumped_platelets > np.maximum(_LEAST_CLUMPED * tallies.n_platelets, 5)
    rows = zip(table.to_dict("records"), estimated, clumped, strict=True)
    return table.assign(red_findings=pd.array([_findings(*row) for row in rows], "str"))
