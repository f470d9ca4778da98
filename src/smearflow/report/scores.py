"""The scores that sample-level models give, in words, with the cells that drove them."""

import math
from collections import defaultdict
from dataclasses import dataclass

import pandas as pd

from smearflow.classification.sample_model import SUSPICIOUS
from smearflow.report import galleries
from smearflow.report.galleries import Record, ShownCell
from smearflow.storage import scores
from smearflow.storage.scores import Explanation
from smearflow.storage.snapshot import Snapshot

_APL = "acute promyelocytic leukaemia (APL)"
_APL_LIMIT = "The model has met one laboratory only."


@dataclass(frozen=True)
class Score:
    """One model's score of a sample. `is_alarm` puts the text into the box of a verdict that would not mention it."""

    title: str
    text: str
    cells: list[ShownCell]
    is_alarm: bool = False


def apl_text(score: float) -> str:
    """Word an `apl_score`, from 0 to 1, as a suspicion and never as a diagnosis.

    Examples
    --------
    >>> apl_text(0.9)[:70]
    'Suspicion of acute promyelocytic leukaemia (APL): score 0.90 of 1. APL'
    """
    if score >= SUSPICIOUS:
        return (
            f"Suspicion of {_APL}: score {score:.2f} of 1. APL is an emergency, so have a haematologist look today. "
            f"Only a genetic test can confirm it. {_APL_LIMIT}"
        )
    return f"The score for {_APL} is {score:.2f} of 1, and raises no suspicion. That does not exclude it. {_APL_LIMIT}"


def explanations(snapshot: Snapshot, cells: pd.DataFrame) -> dict[str, list[Explanation]]:
    """By `sample_id`, each model's score, from a snapshot and its rows of `cells()`."""
    found = defaultdict(list)
    for sample_id, explained in scores.explanations(snapshot, cells):
        found[sample_id].append(explained)
    return found


def worded(given: list[Explanation], cells: list[Record], *, anonymous: bool) -> list[Score]:
    """One sample's scores as its report gives them. A missing APL score is mentioned only beside suspicious cells.

    Parameters
    ----------
    given : list of Explanation
    cells : list of dict
        The sample's, from `galleries.by_sample`.
    anonymous : bool
        Whether to leave out reviewers' names and remarks.
    """
    found = []
    for explained in given:
        title = "APL score" if explained.shipped else f"Score of the model {explained.name}"
        drivers = galleries.named(cells, list(explained.cell_ids), anonymous=anonymous)
        if math.isnan(explained.score):
            if not explained.shipped or any(cell["is_suspicious"] for cell in cells):
                found.append(Score(title, f"No score. {explained.why_none}", []))
        elif explained.shipped:
            found.append(Score(title, apl_text(explained.score), drivers, is_alarm=explained.score >= SUSPICIOUS))
        else:
            found.append(Score(title, f"The score for “{explained.label}” is {explained.score:.2f} of 1.", drivers))
    return found
