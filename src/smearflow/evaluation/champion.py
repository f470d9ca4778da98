"""Whether a new model does no worse than the one in use, on cells or samples that neither learnt from."""

from dataclasses import dataclass

import pandas as pd
from sklearn.metrics import roc_auc_score

from smearflow.classification.class_types import OwnClasses, type_of
from smearflow.evaluation.answers import Answers


@dataclass(frozen=True)
class Figure:
    """One figure of both models, from 0 to 1, and what it was measured on."""

    name: str
    new: float
    present: float
    measured_on: str

    @property
    def is_worse(self) -> bool:
        """Whether the new model's is lower."""
        return self.new < self.present - 1e-9

    def __str__(self) -> str:
        return f"{self.name} {self.new:.1%} against {self.present:.1%} on {self.measured_on}"


def accuracy(answers: Answers, labels: pd.Series) -> float:
    """The share of right answers. Of several `labels` that are one class to the model, it names only the commonest.

    Parameters
    ----------
    answers : Answers
        The true and the given class of each cell, and its probabilities.
    labels : Series of str
        The user's own labels, with at least the rows of `answers`.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> truth, said = pd.Series(["blast", "blast", "monocyte"]), pd.Series(["blast", "monocyte", "monocyte"])
    >>> answers = Answers(truth, said, pd.get_dummies(said, dtype=float))
    >>> round(accuracy(answers, truth), 2)
    0.67
    """
    own = labels[answers.truth.index]
    commonest = own.groupby(answers.truth).transform(lambda names: names.mode()[0])
    return float((answers.right & (own == commonest)).mean())


def on_cells(labels: pd.Series, new: Answers, present: Answers, own_classes: OwnClasses, cells: str) -> list[Figure]:
    """Accuracy, and blast sensitivity if any cell is a blast.

    Parameters
    ----------
    labels : Series of str
        The user's labels of the rows that both sets of answers have.
    new, present : Answers
    own_classes : dict
        The laboratory's own classes, each with its built-in type or None.
    cells : str
        Words for these cells.

    Returns
    -------
    list of Figure

    Examples
    --------
    >>> truth, said = pd.Series(["blast", "blast", "monocyte"]), pd.Series(["blast", "monocyte", "monocyte"])
    >>> answers = Answers(truth, said, pd.get_dummies(said, dtype=float))
    >>> print(on_cells(truth, Answers(truth, truth, pd.DataFrame()), answers, {}, "cells")[1])
    blast sensitivity 100.0% against 50.0% on their 2 blasts
    """

    def is_blast(names: pd.Series) -> pd.Series:
        return names.map(lambda name: type_of(name, own_classes) == "blast").astype(bool)

    figures = [Figure("accuracy", accuracy(new, labels), accuracy(present, labels), f"{len(labels)} {cells}")]
    if len(blasts := labels.index[is_blast(labels)]):
        new_share, present_share = (float(is_blast(answers.answer[blasts]).mean()) for answers in (new, present))
        figures.append(Figure("blast sensitivity", new_share, present_share, f"their {len(blasts)} blasts"))
    return figures


def on_samples(new: Answers, present: Answers) -> list[Figure]:
    """The AUC, averaged over the classes; or the accuracy, if the samples are all of one class.

    Parameters
    ----------
    new, present : Answers
        Of the new model and of the one in use, with a row for each of the same samples.

    Returns
    -------
    list of Figure
        Just one.

    Examples
    --------
    >>> truth = pd.Series(["aml", "apl"])
    >>> sure, guessing = (Answers(truth, truth, pd.get_dummies(truth) * weight) for weight in (1, 0))
    >>> print(*on_samples(sure, guessing))
    AUC 100.0% against 50.0% on 2 samples
    """
    measured_on = f"{len(new.truth)} samples"
    if len(new.classes) < 2:
        return [Figure("accuracy", new.right.mean(), present.right.mean(), measured_on)]
    truth = pd.get_dummies(new.truth)
    aucs = [
        roc_auc_score(truth, one.probabilities.reindex(columns=truth.columns, fill_value=0)) for one in (new, present)
    ]
    return [Figure("AUC", float(aucs[0]), float(aucs[1]), measured_on)]
