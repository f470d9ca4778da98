"""The differential count of each sample."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.cell_types import GROUP_OF, GROUPS, NOT_WHITE
from smearflow.differential import screen
from smearflow.differential.intervals import share_columns

WHITE_GROUPS = tuple(group for group in GROUPS if group not in NOT_WHITE)
SHARES = (*WHITE_GROUPS, "band_neutrophil", "promyelocyte")


def differential(cells: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """A row for each of `samples`, from cells with `sample_id`, `label`, `counted` and the screen's probabilities."""
    cells = cells[cells.counted]
    sample = samples.get_indexer(cells.sample_id)

    def tally(chosen: pd.Series) -> Array:
        return np.bincount(sample[chosen.to_numpy(bool)], minlength=len(samples))

    group = cells.label.map(GROUP_OF)
    white = group.isin(WHITE_GROUPS)
    total = tally(white)
    columns = {"n_counted": total}
    for name in SHARES:
        hits = tally((group == name) | (cells.label == name))
        columns |= {f"n_{name}": hits} | share_columns(name, hits, total)
    for name in NOT_WHITE:
        columns[f"n_{name}"] = tally(group == name)
    for name in ("erythroblast", "smudge"):
        columns[f"{name}_per_100"] = 100 * columns[f"n_{name}"] / np.where(total > 0, total, np.nan)
    columns["n_unfamiliar"] = tally(white & cells.unfamiliar)
    for name, values in screen.evidence(cells).items():
        columns[name] = np.bincount(sample, values * white, minlength=len(samples)).round(2)
    return pd.DataFrame(columns, index=samples)
