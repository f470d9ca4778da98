"""What the classifier's answers say about blasts: which cells a person must see, and each sample's tallies."""

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.differential.counts import WHITE_LABELS
from smearflow.differential.intervals import exact_interval
from smearflow.differential.screen_fit import ScreenFit, immaturity, is_suspect


def to_review(cells: pd.DataFrame, fit: ScreenFit) -> pd.Series:
    """Whether each cell is unreviewed, and may well be a blast or a promyelocyte.

    A cell that is not counted, being cut by the picture's edge or beside an analyser's own cell, is often misjudged,
    so it must be almost surely immature. A second picture of one cell is not asked about again.

    Parameters
    ----------
    cells : DataFrame
        With `label`, `p_blast`, `p_promyelocyte`, `counted`, `repeat` and `corrected_by`.
    fit : ScreenFit

    Returns
    -------
    Series of bool

    Examples
    --------
    >>> fit = ScreenFit(0.2, 0.9, suspect_rate=0.01, sure_rate=0.001, promyelocyte_rate=0.01, sensitivity=0.9)
    >>> cells = pd.DataFrame({"label": "lymphocyte", "p_blast": [0.1, 0.3, 0.3], "counted": [True, True, False]})
    >>> to_review(cells.assign(p_promyelocyte=0.0, repeat=False, corrected_by=None), fit).tolist()
    [False, True, False]
    """
    counted_suspect = cells.counted & is_suspect(cells, fit.review_from)
    sure = ~cells["repeat"] & (immaturity(cells) >= fit.sure_from)
    return cells.corrected_by.isna() & (counted_suspect | sure)


def tally(cells: pd.DataFrame, samples: pd.Index, fit: ScreenFit) -> pd.DataFrame:
    """Count the evidence of blasts in each sample. A person's label overrules the probabilities.

    Parameters
    ----------
    cells : DataFrame
        As for `to_review`, and with `sample_id`, `unfamiliar` and `to_review`.
    samples : Index
        The samples' ids.
    fit : ScreenFit

    Returns
    -------
    DataFrame
        A row for each of `samples`. `n_suspect`, `n_sure`, `n_unfamiliar` and `n_unreviewed_monocyte` are of the
        counted white cells that no person has classified. `blast_bound` is the highest percentage of blasts and
        promyelocytes that is not ruled out, at 97.5%: it counts unreviewed monocytes with them, and allows for those
        that the classifier misses in a hard patient.

    Examples
    --------
    >>> fit = ScreenFit(0.2, 0.9, suspect_rate=0.01, sure_rate=0.001, promyelocyte_rate=0.01, sensitivity=1.0)
    >>> cell = {"sample_id": "a", "label": "lymphocyte", "p_blast": 0.0, "p_promyelocyte": 0.0, "counted": True}
    >>> cells = pd.DataFrame([cell] * 200).assign(corrected_by=None, unfamiliar=False, to_review=False)
    >>> tally(cells, pd.Index(["a"]), fit).blast_bound.round(2).tolist()  # Clopper and Pearson's, for 0 of 200
    [1.83]
    """
    sample = samples.get_indexer(cells.sample_id)

    def count(chosen: pd.Series | Array) -> Array:
        return np.bincount(sample[np.asarray(chosen, bool)], minlength=len(samples))

    white = cells.counted.to_numpy(bool) & cells.label.isin(WHITE_LABELS).to_numpy()
    unreviewed = cells.corrected_by.isna().to_numpy()
    suspect = is_suspect(cells, fit.review_from).to_numpy()
    monocyte = (cells.label == "monocyte").to_numpy()
    columns = {
        "n_to_review": count(cells.to_review),
        "n_suspect": count(white & unreviewed & suspect),
        "n_sure": count(white & unreviewed & (immaturity(cells).to_numpy() >= fit.sure_from)),
        "n_unfamiliar": count(white & unreviewed & cells.unfamiliar.to_numpy(bool, na_value=False)),
        "n_unreviewed_monocyte": count(white & unreviewed & monocyte),
    }

    total = count(white)
    confirmed = is_suspect(cells, review_from=np.inf).to_numpy()
    possible = count(white & np.where(unreviewed, suspect | monocyte, confirmed))
    unreviewed_share = count(white & unreviewed) / np.maximum(total, 1)
    sensitivity = 1 - (1 - fit.sensitivity) * unreviewed_share
    columns["blast_bound"] = 100 * np.minimum(exact_interval(possible, total)[1] / sensitivity, 1)
    return pd.DataFrame(columns, index=samples)
