"""The pictures that each run logs."""

import math
from collections.abc import Callable
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import kruskal
from sklearn.decomposition import PCA
from sklearn.metrics import roc_curve

from smearflow.arrays import Rgb
from smearflow.classification.estimators import scaled
from smearflow.evaluation.answers import Answers

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_COLOURS = [*matplotlib.color_sequences["tab10"], *matplotlib.color_sequences["tab20b"]]
_LEADING, _MISTAKES = 6, 18


def _figure(width: float, height: float) -> Figure:
    return Figure((width, height), layout="constrained")


def confusion(answers: Answers) -> Figure:
    """The confusion matrix, shaded by each label's shares.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.

    Returns
    -------
    matplotlib.figure.Figure
        With the labels down and the answers across, and the numbers of cells written in.
    """
    counts = pd.crosstab(answers.truth, answers.answer)
    counts = counts.reindex(columns=[*counts.index, *counts.columns.difference(counts.index)], fill_value=0)
    shares = counts.div(counts.sum(axis=1), axis=0).to_numpy()
    figure = _figure(3.2 + 0.42 * counts.shape[1], 2.4 + 0.42 * len(counts))
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts.to_numpy()):
        axes.text(
            column,
            row,
            str(counts.iat[row, column]),
            ha="center",
            va="center",
            color="white" if shares[row, column] > 0.5 else "black",
        )
    axes.set_xticks(range(counts.shape[1]), counts.columns, rotation=45, ha="right")
    axes.set_yticks(range(len(counts)), counts.index)
    axes.set(xlabel="answer", ylabel="label")
    return figure


def roc(answers: Answers, classes: pd.DataFrame) -> Figure:
    """A ROC curve for each class against the rest.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    classes : DataFrame
        From `metrics.per_class`. A class without an `auc` has no curve.

    Returns
    -------
    matplotlib.figure.Figure
    """
    figure = _figure(7.5, 4.5)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.8", label="chance")
    for index, (name, auc) in enumerate(classes.get("auc", pd.Series(dtype=float)).dropna().items()):
        curve = roc_curve(answers.truth == name, answers.probabilities[name])
        axes.plot(*curve[:2], color=_COLOURS[index % len(_COLOURS)], label=f"{name}, AUC {auc:.3f}")
    axes.set(xlabel="1 − specificity", ylabel="sensitivity")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def principal_components(values: pd.DataFrame, labels: pd.Series) -> Figure:
    """The cells in the first two principal components of their standardised inputs.

    Parameters
    ----------
    values : DataFrame
        A row for each cell and a numeric column for each input, with at least two of each.
    labels : Series of str
        The cells' true classes, indexed as `values`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    projection = scaled(PCA(2, random_state=0))
    points, figure = projection.fit_transform(values), _figure(7.5, 4.5)
    axes = figure.subplots()
    for index, name in enumerate(sorted(set(labels))):
        x, y = points[labels == name].T
        axes.scatter(x, y, s=9, alpha=0.7, linewidths=0, color=_COLOURS[index % len(_COLOURS)], label=name)
    first, second = projection[-1].explained_variance_ratio_
    axes.set(xlabel=f"first component, {first:.0%} of the variance", ylabel=f"second component, {second:.0%}")
    figure.legend(loc="outside right upper", frameon=False, markerscale=2)
    return figure


def leading_features(values: pd.DataFrame, labels: pd.Series, unit: pd.Series) -> Figure:
    """Box plots of the six features whose ranks differ most between the classes.

    The Kruskal-Wallis tests take one median per patient and class, since a patient's cells are alike.

    Parameters
    ----------
    values : DataFrame
        A row for each cell and a numeric column for each input, with at least two of each.
    labels : Series of str
        The cells' true classes, indexed as `values`.
    unit : Series of int
        Each cell's patient, indexed as `values`.

    Returns
    -------
    matplotlib.figure.Figure
    """
    ranks = values.rank(pct=True)
    between = (ranks.groupby(labels).mean() - ranks.mean()).pow(2).mul(labels.value_counts(), axis=0).sum()
    classes = sorted(set(labels))
    figure = _figure(11, 3.5 + 0.35 * len(classes))
    figure.suptitle(f"The features that differ most among {values.shape[1]}; p is not corrected for that choice")
    for axes, name in zip(
        figure.subplots(2, _LEADING // 2, sharey=True).flat, between.nlargest(_LEADING).index, strict=False
    ):
        medians = values[name].groupby([labels, unit]).median().dropna()
        groups = [part for _, part in medians.groupby(level=0)]
        test = (
            f"Kruskal-Wallis p = {kruskal(*groups).pvalue:.2g}, n = {len(medians)}"
            if len(groups) > 1 and medians.nunique() > 1
            else ""
        )
        axes.boxplot(
            [values[name][labels == label].dropna() for label in classes], orientation="horizontal", showfliers=False
        )
        axes.set_yticks(range(1, len(classes) + 1), classes)
        axes.set_title(f"{name}\n{test}", fontsize=9)
    return figure


def worst_mistakes(answers: Answers, picture: Callable[[int], Rgb | None]) -> Figure:
    """The pictures of the 18 surest wrong answers.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    picture : callable
        Takes a row of the label table, and gives a (height, width, 3) uint8 array or None.

    Returns
    -------
    matplotlib.figure.Figure
    """
    wrong = answers.truth.index[~answers.right]
    sureness = answers.probabilities.loc[wrong].max(axis=1).nlargest(_MISTAKES)
    lines = math.ceil(len(sureness) / 6)
    figure = _figure(11, 0.4 + 2.2 * max(1, lines))
    figure.suptitle(f"The surest {len(sureness)} of {len(wrong)} mistakes" if len(wrong) else "No mistakes")
    for place, (row, sure) in enumerate(zip(sureness.index, sureness, strict=True), 1):
        axes = figure.add_subplot(lines, 6, place)
        if (rgb := picture(row)) is not None:
            axes.imshow(rgb)
        title = f"is {answers.truth[row]}\ncalled {answers.answer[row]}"
        axes.set_title(f"{title}, {sure:.0%}" if sure > 0 else title, fontsize=8)
        axes.axis("off")
    return figure


def draw_all(
    answers: Answers,
    classes: pd.DataFrame,
    values: pd.DataFrame,
    unit: pd.Series,
    picture: Callable[[int], Rgb | None] | None,
    keep: Callable[[str, Figure], None],
) -> None:
    """Draw each picture that the inputs allow, and hand it by name to `keep`. Without `picture`, show no cells.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    classes : DataFrame
        From `metrics.per_class`.
    values : DataFrame
        The model's inputs, by row of the label table. Only numeric columns are drawn.
    unit : Series of int
        Each row's patient.
    picture : callable or None
        As for `worst_mistakes`.
    keep : callable
        Takes a name, such as "confusion_matrix", and a figure.
    """
    values = values.loc[values.index.intersection(answers.truth.index)].select_dtypes("number")
    with matplotlib.rc_context(_STYLE):
        keep("confusion_matrix", confusion(answers))
        keep("roc_curves", roc(answers, classes))
        if picture:
            keep("worst_mistakes", worst_mistakes(answers, picture))
        if min(values.shape) > 1:
            keep("pca", principal_components(values, answers.truth[values.index]))
            keep("leading_features", leading_features(values, answers.truth[values.index], unit[values.index]))
