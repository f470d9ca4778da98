"""The differential count of each sample, as shares and as absolute counts."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.cell_types import GROUP_OF, GROUPS, NOT_WHITE, OTHER
from smearflow.differential.intervals import share_columns

WHITE_GROUPS = tuple(group for group in GROUPS if group not in NOT_WHITE)
SHARES = (*WHITE_GROUPS, "band_neutrophil", "promyelocyte", OTHER)
WHITE_LABELS = (*(label for label, group in GROUP_OF.items() if group in WHITE_GROUPS), OTHER)


def differential(cells: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """Count each sample's cells.

    Parameters
    ----------
    cells : DataFrame
        With `sample_id`, `label` and `counted`.
    samples : Index
        The ids of the samples, which need not have cells.

    Returns
    -------
    DataFrame
        A row for each of `samples`. `n_counted` is its white cells: erythroblasts, smudge cells and platelets are
        outside it. Each of `SHARES` has a count, a percentage and an exact 95% interval.

    Examples
    --------
    >>> cells = pd.DataFrame({"sample_id": "a", "label": ["blast", "monocyte", "smudge"], "counted": True})
    >>> differential(cells, pd.Index(["a"]))[["n_counted", "blast_pct", "smudge_per_100"]]
       n_counted  blast_pct  smudge_per_100
    a          2       50.0            50.0
    """
    counted = cells.counted.to_numpy(bool)
    sample = samples.get_indexer(cells.sample_id)[counted]
    names = [*WHITE_LABELS, *NOT_WHITE]
    label = pd.Index(names).get_indexer(cells.label)[counted]
    per_label = np.zeros((len(samples), len(names)), int)
    np.add.at(per_label, (sample[label >= 0], label[label >= 0]), 1)

    def count(name: str) -> Array:
        return np.asarray(per_label[:, [name in (each, GROUP_OF.get(each)) for each in names]].sum(axis=1))

    total = per_label[:, : len(WHITE_LABELS)].sum(axis=1)
    columns = {"n_counted": total}
    for name in SHARES:
        columns |= {f"n_{name}": count(name)} | share_columns(name, count(name), total)
    for name in NOT_WHITE:
        columns[f"n_{name}"] = count(name)
    for name in ("erythroblast", "smudge"):
        columns[f"{name}_per_100"] = 100 * count(name) / np.where(total > 0, total, np.nan)
    return pd.DataFrame(columns, index=samples)


def absolute(shares: pd.DataFrame, wbc: Array, includes_nrbc: Array) -> pd.DataFrame:
    """Absolute counts, in 10⁹/L.

    Parameters
    ----------
    shares : DataFrame
        From `differential`.
    wbc : array of float
        Each sample's white cell count in 10⁹/L, or NaN.
    includes_nrbc : array of bool
        Whether that count took erythroblasts for white cells. They are then taken out of it.

    Returns
    -------
    DataFrame
        `wbc_corrected`, and `GROUP_abs` for each group.

    Examples
    --------
    >>> cells = pd.DataFrame({"sample_id": "a", "label": ["lymphocyte"] * 4 + ["erythroblast"], "counted": True})
    >>> absolute(differential(cells, pd.Index(["a"])), np.array([10.0]), np.array([True])).lymphocyte_abs.item()
    8.0
    """
    corrected = np.where(includes_nrbc, wbc * 100 / (100 + shares.erythroblast_per_100.to_numpy()), wbc)
    columns = {f"{name}_abs": corrected * shares[f"{name}_pct"].to_numpy() / 100 for name in SHARES}
    columns["erythroblast_abs"] = corrected * shares.erythroblast_per_100.to_numpy() / 100
    return pd.DataFrame({"wbc_corrected": corrected} | columns, index=shares.index)
