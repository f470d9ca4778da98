"""Fit the screen's rates to a user's model."""

import numpy as np
import pandas as pd

from smearflow.cell_types import LABELS
from smearflow.classification import builtin, columns
from smearflow.classification.class_types import OwnClasses, in_builtin_terms, membership, type_of
from smearflow.differential import screen_fit
from smearflow.evaluation import splits
from smearflow.evaluation.fitting import OutOfFold


def fit(
    tested: OutOfFold, labels: pd.DataFrame, classifier_outputs: pd.DataFrame, own_classes: OwnClasses
) -> screen_fit.ScreenFit:
    """The screen's fit to a model's out-of-fold answers, as a store would hold them.

    Parameters
    ----------
    tested : OutOfFold
    labels : DataFrame
        The label table.
    classifier_outputs : DataFrame
        The built-in probabilities of the cells that were found.
    own_classes : dict
        The laboratory's own classes, each with its built-in type or None.

    Returns
    -------
    ScreenFit
        It leans on the built-in classifier's where there are few cells.
    """
    rows, classes = tested.said.index, tested.probabilities.columns
    label, _, probabilities = in_builtin_terms(
        membership(classes, own_classes),
        classes.get_indexer(tested.said),
        tested.probabilities.to_numpy(),
        classifier_outputs.loc[rows, columns.BUILTIN_PROBABILITIES].to_numpy(),
    )
    predictions = pd.DataFrame(
        {
            "truth": [type_of(name, own_classes) for name in labels.label[rows]],
            "sample": splits.patients(labels)[rows].to_numpy(),
            "label": np.array(LABELS)[label],
            "p_blast": probabilities[:, builtin.BLAST],
            "p_promyelocyte": probabilities[:, builtin.PROMYELOCYTE],
        }
    )
    return screen_fit.fit(predictions.dropna(subset="truth"), fallback=screen_fit.builtin_fit())
