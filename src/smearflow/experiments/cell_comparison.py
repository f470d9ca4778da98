"""Compare a new model of cells with the one in use, on the cells that neither learnt from."""

from typing import Any

import pandas as pd

from smearflow.classification import columns
from smearflow.classification.model import Model
from smearflow.evaluation import champion, fitting
from smearflow.evaluation.answers import Answers
from smearflow.evaluation.matching import BOX
from smearflow.experiments.extraction import Extractor
from smearflow.experiments.labelled import patient_digests
from smearflow.storage.index import digest

_PLACE = ["x", "y", *BOX]
_SOME_CELLS = "some cells"


def _cell_digests(labels: pd.DataFrame) -> pd.Series:
    points = zip(labels.content_hash, labels.x.round(), labels.y.round(), strict=True)
    return pd.Series([digest(*point) for point in points], labels.index, "str")


def learnt_digests(labels: pd.DataFrame) -> frozenset[str]:
    """What a model records of the rows that it learnt from: their images, their patients, and cells within images."""
    pointed = labels[labels.x.notna()]
    partly = [digest(content, _SOME_CELLS) for content in set(pointed.content_hash)]
    return frozenset([*labels.content_hash, *patient_digests(labels).dropna(), *partly, *_cell_digests(pointed)])


def _learnt_by(model: Model, labels: pd.DataFrame) -> pd.Series:
    """A model that learnt some cells of a field or slide has not learnt the others."""
    partly = labels.content_hash.map(lambda content: digest(content, _SOME_CELLS)).isin(model.trained_on)
    other_cell = partly & labels.x.notna() & ~_cell_digests(labels).isin(model.trained_on)
    return labels.content_hash.isin(model.trained_on) & ~other_cell


def held_out_rows(labels: pd.DataFrame) -> tuple[dict[str, Any], ...]:
    """What a model records of the rows that it was only tested on, so that its successors meet the same test."""
    rows = labels.filter(["content_hash", "label", *_PLACE]).to_dict("records")
    return tuple({str(name): value for name, value in row.items() if pd.notna(value)} for row in rows)


def answers_of(extractor: Extractor, model: Model, labels: pd.DataFrame) -> Answers:
    """A trained model's answers to the rows of a label table."""
    return Answers.align(labels.label, *fitting.ask(model.estimator, extractor.inputs_of(labels, model).inputs))


def compare(
    extractor: Extractor, labels: pd.DataFrame, tested: Answers | None, new: Model, present: Model
) -> list[champion.Figure]:
    """Figures of two models on the new one's test cells, and on those of the present one.

    Parameters
    ----------
    extractor : Extractor
    labels : DataFrame
        The new model's label table.
    tested : Answers, optional
        The new method's answers to rows that it had not learnt from.
    new, present : Model
    """
    figures, own_classes = [], {**present.own_classes, **new.own_classes}
    rows = labels.loc[tested.truth.index] if tested else labels[:0]
    rows = rows[~_learnt_by(present, rows)]
    if columns.CROP in rows and not present.method.from_builtin:
        rows = extractor.at_hand(rows)
    if tested and len(rows):
        theirs = answers_of(extractor, present, rows)
        figures += champion.on_cells(rows.label, tested.of(rows.index), theirs, own_classes, "new test cells")

    # Labels that are wrong in the same way throughout would pass the first test.
    earlier = pd.DataFrame(list(present.held_out), columns=["content_hash", "label", *_PLACE])
    earlier = earlier.astype(dict.fromkeys(_PLACE, float) | {"content_hash": "str"}).assign(mask="")
    same_test = ["content_hash", "label"]
    again = pd.MultiIndex.from_frame(earlier[same_test]).isin(pd.MultiIndex.from_frame(rows[same_test]))
    if not again.all() and len(earlier := extractor.at_hand(earlier[~_learnt_by(new, earlier)])):
        ours, theirs = (answers_of(extractor, model, earlier) for model in (new, present))
        figures += champion.on_cells(earlier.label, ours, theirs, own_classes, "earlier test cells")
    return figures
