"""The validation report's pictures."""

import io

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from smearflow.validation import statistics
from smearflow.validation.study import Figures

_INK, _SOFT, _LINE, _OUTSIDE, _ENVELOPE = "#1c2330", "#5b6576", "#2456a6", "#b3261e", "#dcebe0"
_LEAST_SPAN_PCT = 5
_STEPS = 101


def _points(axes: Axes, x: pd.Series, y: pd.Series, inside: pd.Series) -> None:
    axes.scatter(x[inside], y[inside], s=16, color=_INK, alpha=0.75, linewidths=0, zorder=3, clip_on=False)
    axes.scatter(x[~inside], y[~inside], s=24, color=_OUTSIDE, marker="x", linewidths=1.2, zorder=3, clip_on=False)


def _envelope(axes: Axes, n_manual: int, n_smearflow: int) -> None:
    manual, own = (np.unique(np.linspace(0, total, _STEPS).round()) for total in (n_manual, n_smearflow))
    inside = statistics.inside_envelope(manual[:, None], n_manual, own, n_smearflow)
    allowed = np.where(inside, 100 * own / n_smearflow, np.nan)[inside.any(axis=1)]
    x = 100 * manual[inside.any(axis=1)] / n_manual
    axes.fill_between(x, np.nanmin(allowed, axis=1), np.nanmax(allowed, axis=1), color=_ENVELOPE, linewidth=0)


def _regression(axes: Axes, pairs: pd.DataFrame, figures: Figures) -> None:
    top = min(max(pairs.manual.max(), pairs.smearflow.max(), _LEAST_SPAN_PCT) * 1.08, 100)
    ends = np.array([0, top])
    _envelope(axes, int(pairs.n_manual.median()), int(pairs.n_smearflow.median()))
    axes.plot(ends, ends, color=_SOFT, linestyle=":", linewidth=1)
    axes.plot(ends, figures["intercept"] + figures["slope"] * ends, color=_LINE, linewidth=1.4)
    _points(axes, pairs.manual, pairs.smearflow, pairs.inside_envelope)
    axes.set(xlim=ends, ylim=ends, xlabel="manual, %", ylabel="smearflow, %")


def _differences(axes: Axes, pairs: pd.DataFrame, figures: Figures) -> None:
    axes.axhline(0, color=_SOFT, linestyle=":", linewidth=1)
    for name, style in (("bias", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
        if np.isfinite(figures[name]):
            axes.axhline(figures[name], color=_LINE, linestyle=style, linewidth=1.2)
    _points(axes, (pairs.manual + pairs.smearflow) / 2, pairs.difference, pairs.inside_envelope)
    axes.set(xlabel="mean of the two, %", ylabel="smearflow − manual, points")
    axes.set_xlim(left=0)


def agreement(pairs: pd.DataFrame, figures: Figures) -> bytes:
    """One group's regression in its envelope, beside its Bland-Altman plot.

    Parameters
    ----------
    pairs : DataFrame
        The group's rows of `Study.pairs`.
    figures : dict
        Its entry in `Study.groups`.

    Returns
    -------
    bytes
        A PNG file.
    """
    figure = Figure((6.4, 3.0), dpi=150)
    figure.subplots_adjust(left=0.1, right=0.985, bottom=0.16, top=0.96, wspace=0.3)
    left, right = figure.subplots(1, 2)
    _regression(left, pairs, figures)
    _differences(right, pairs, figures)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    file = io.BytesIO()
    figure.savefig(file, format="png")
    return file.getvalue()
