"""Fit a laboratory's own false-call rates on samples that it knows to be healthy."""

import os
from collections.abc import Collection

import pandas as pd

from smearflow.differential import screen_fit
from smearflow.differential.counts import WHITE_LABELS
from smearflow.errors import InputError
from smearflow.report.publishing import publish
from smearflow.storage import laboratory, screening
from smearflow.storage.derived import Derived
from smearflow.storage.store import Store, open_store

LEAST_CELLS = 300
_MOST_SUSPECT = 0.15  # beyond which a sample is not healthy, or the classifier cannot serve the laboratory
_COLUMNS = ["model_version", "cells", "suspect_pct", "suspect_pct_before"]


def _cells_by_model(store: Store, healthy: Collection[str]) -> dict[str, pd.DataFrame]:
    """The samples' counted white cells as each model gave them, before any review."""
    samples = pd.concat([store.samples(name) for name in healthy]).drop_duplicates("sample_id")
    if (ill := samples["sample"][samples.n_confirmed_blast + samples.n_confirmed_promyelocyte > 0]).size:
        raise InputError(f"A person confirmed a blast or promyelocyte in {ill.iloc[0]}, so it is no healthy sample.")
    if samples.model_version.nunique() > 1 or samples.n_pending.any():
        raise InputError("These samples were not all analysed by one model. Run `smearflow reprocess` first.")
    snapshot = store.snapshot_of(samples.sample_id).without_work()
    version = screening.model_versions(snapshot)[samples.sample_id.iloc[0]]
    by_model = {version: Derived(snapshot).cells.to_pandas()}
    if screening.is_users_model(version):
        by_model[screening.network_of(version)] = screening.with_builtin_answers(snapshot, by_model[version])
    return {name: cells[cells.counted & cells.label.isin(WHITE_LABELS)] for name, cells in by_model.items()}


def _check(cells: pd.DataFrame, fit: screen_fit.ScreenFit) -> None:
    if len(cells) < LEAST_CELLS:
        raise InputError(f"These samples have {len(cells)} white cells, and {LEAST_CELLS} are needed. Name more.")
    shares = screen_fit.is_suspect(cells, fit.review_from).groupby(cells["sample"]).mean()
    if shares.max() > _MOST_SUSPECT:
        raise InputError(
            f"{shares.max():.0%} of the cells of {shares.idxmax()} look like blasts or promyelocytes, which is too "
            "many to put down to errors. If it is healthy, correct those cells and run `smearflow train`."
        )


def calibrate(store: str | os.PathLike[str], healthy: Collection[str]) -> pd.DataFrame:
    """Flag samples only beyond the false calls that this laboratory's healthy blood gives.

    The rates take the place of the model's own for every sample of the store that the same model classifies. They
    move samples between `flagged` and `inconclusive`, and clear none.

    Parameters
    ----------
    store : str or path
        Has the analysed samples, and keeps the rates.
    healthy : collection of str
        The names of analysed samples, with 300 white cells or more between them. If it is empty, the models' own
        rates hold again.

    Returns
    -------
    DataFrame
        For the model, and the built-in one too if that is another: `model_version`, `cells`, and the percentage of
        healthy cells that are taken for blasts or promyelocytes, as `suspect_pct` and `suspect_pct_before`.

    Examples
    --------
    >>> import smearflow
    >>> smearflow.calibrate("results", ["p7"])
    Traceback (most recent call last):
    smearflow.errors.InputError: These samples have 2 white cells, and 300 are needed. Name more.
    >>> smearflow.calibrate("results", []).empty  # back to the model's own rates
    True
    """
    opened = open_store(store)
    names = [healthy] if isinstance(healthy, str) else list(healthy)
    fits = laboratory.own_fits(opened.directory) if names else {}
    by_model = _cells_by_model(opened, names) if names else {}
    rows = []
    for version, cells in by_model.items():
        before = screening.fit_of(opened.directory, version)
        _check(cells, before)
        fits[version] = screen_fit.with_own_false_calls(before, cells)
        rows.append((version, len(cells), 100 * fits[version].suspect_rate, 100 * before.suspect_rate))
    laboratory.keep_own_fits(opened.directory, fits)
    publish(opened)
    return pd.DataFrame(rows, columns=_COLUMNS)
