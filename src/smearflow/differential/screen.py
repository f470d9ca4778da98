"""The leukaemia screen's rules: flagged, inconclusive or not_flagged, with the reasons in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import bdtrc

from smearflow.cell_types import IMMATURE
from smearflow.differential import excess
from smearflow.differential.screen_fit import ScreenFit
from smearflow.differential.settings import AgeBand

FLAGGED, INCONCLUSIVE, NOT_FLAGGED = "flagged", "inconclusive", "not_flagged"
ACUTE_PCT = 20
_CHANCE = 0.01  # of each test firing on the classifier's false calls alone
_LEAST_UNREVIEWED_TO_FLAG = 3
_MOST_UNFAMILIAR = 0.25
_MOST_FROM_UNFIT_IMAGES = 0.25
_MOST_UNREAD_IMAGES = 0.02

# What the rules need to know besides the cells, for a sample whose files were all read.
NOTHING_MISSING = {
    "n_images": 0,
    "n_pending": 0,
    "n_refused": 0,
    "n_unread_images": 0,
    "n_unfit_cells": 0,
    "image_problems": "",
    "earlier_classifier": False,
    "n_confirmed_blast": 0,
    "n_confirmed_promyelocyte": 0,
    "apl_suspected": False,
}

type Sample = Mapping[Any, Any]


class Verdict(NamedTuple):
    """`screen` is one of the three values. `urgent` marks a flag that suggests acute promyelocytic leukaemia."""

    screen: str
    reasons: str
    urgent: bool


def suspicious(cells: pd.DataFrame) -> pd.Series:
    """The cells that a page shows first: those to review, and the blasts and promyelocytes.

    Parameters
    ----------
    cells : DataFrame
        With `label` and `to_review`.

    Returns
    -------
    Series of bool

    Examples
    --------
    >>> suspicious(pd.DataFrame({"label": ["blast", "monocyte"], "to_review": False})).tolist()
    [True, False]
    """
    return cells.to_review | cells.label.isin(IMMATURE)


def _counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def _beyond_chance(hits: int, total: int, false_rate: float) -> bool:
    """The one-sided binomial test."""
    return hits >= _LEAST_UNREVIEWED_TO_FLAG and bool(bdtrc(hits - 1, total, false_rate) < _CHANCE)


def _promyelocyte_flags(sample: Sample, fit: ScreenFit) -> Iterator[str]:
    total, found = sample["n_counted"], sample["n_promyelocyte"]
    if sample["n_confirmed_promyelocyte"]:
        yield f"A person confirmed {_counted(sample['n_confirmed_promyelocyte'], 'promyelocyte')}."
    if _beyond_chance(found, total, fit.promyelocyte_rate):
        yield f"{found} of {total} white cells are promyelocytes, as in acute promyelocytic leukaemia, an emergency."


def _blast_flags(sample: Sample, fit: ScreenFit) -> Iterator[str]:
    total = sample["n_counted"]
    if sample["n_confirmed_blast"]:
        yield f"A person confirmed {_counted(sample['n_confirmed_blast'], 'blast')}."
    beyond = "blasts or promyelocytes: more than the classifier's errors explain."
    if _beyond_chance(sample["n_suspect"], total, fit.suspect_rate):
        yield f"{sample['n_suspect']} of {total} white cells look like {beyond}"
    elif _beyond_chance(sample["n_sure"], total, fit.sure_rate):
        yield f"{sample['n_sure']} of {total} white cells are almost surely {beyond}"


def _missing_evidence(sample: Sample, least_cells: int) -> Iterator[str]:
    total = sample["n_counted"]
    if sample["n_pending"]:
        waiting = _counted(sample["n_pending"], "image")
        yield f"Not analysed yet: {waiting}. Run the analysis again once every file has arrived."
    if sample["n_refused"]:
        refused = _counted(sample["n_refused"], "file")
        yield f"{refused} could not be read. Replace what is damaged, or take it out with `smearflow remove --file`."
    problems = f" ({sample['image_problems']})" if sample["image_problems"] else ""
    if sample["n_unread_images"] > _MOST_UNREAD_IMAGES * sample["n_images"]:
        yield (
            f"{sample['n_unread_images']} of {sample['n_images']} images gave no cell to count{problems}. "
            "Look at them: add any missed cell, or replace or remove them."
        )
    if sample["n_unfit_cells"] > _MOST_FROM_UNFIT_IMAGES * total:
        yield f"{sample['n_unfit_cells']} cells come from unfit images{problems}. Review them, or take better images."
    if total < least_cells:
        yield f"Only {total} white cells were counted, of the {least_cells} needed. Add images."
    if sample["n_unfamiliar"] > _MOST_UNFAMILIAR * total:
        yield f"{sample['n_unfamiliar']} of {total} white cells are unlike those that the model knows. Review them."
    if sample["earlier_classifier"]:
        yield "An earlier classifier, whose error rates are not known, made these results. Run `smearflow reprocess`."


def screen(sample: Sample, fit: ScreenFit, band: AgeBand, least_cells: int) -> Verdict:
    """Judge one sample.

    Parameters
    ----------
    sample : mapping
        Its row of `counts.differential`, `counts.absolute` and `evidence.tally`, and the keys of `NOTHING_MISSING`.
    fit : ScreenFit
        The classifier's error rates.
    band : AgeBand
        The limits at the patient's age.
    least_cells : int
        White cells without which the sample is not cleared.

    Returns
    -------
    Verdict
    """
    promyelocytes, blasts = list(_promyelocyte_flags(sample, fit)), list(_blast_flags(sample, fit))
    if blasts and sample["blast_pct"] >= ACUTE_PCT:
        blasts.append(f"Blasts are at or above {ACUTE_PCT}%, the classical mark of acute leukaemia.")
    unexplained = sample
    if blasts or promyelocytes:  # they have their sentence, and need not be named again with the monocytes
        unexplained = {**sample, "n_blast": 0, "n_promyelocyte": 0}
    certain, possible = excess.find(unexplained, band)
    flags = promyelocytes + blasts + certain

    doubts = list(_missing_evidence(sample, least_cells))
    if flags:
        if sample["apl_suspected"]:
            flags.append("The immature cells raise the suspicion of acute promyelocytic leukaemia: have it seen today.")
        return Verdict(FLAGGED, " ".join(flags + doubts), urgent=bool(promyelocytes or sample["apl_suspected"]))
    if sample["n_counted"] >= least_cells:
        doubts += possible
    if sample["n_to_review"]:
        waiting = _counted(sample["n_to_review"], "unreviewed cell")
        doubts.insert(0, f"{waiting} may be a blast or promyelocyte. The verdict follows once a person has looked.")
    if doubts:
        return Verdict(INCONCLUSIVE, " ".join(doubts), urgent=False)

    bound = f"Blasts may still be up to {sample['blast_bound']:.1f}%, allowing for those that the classifier misses"
    if sample["n_unreviewed_monocyte"]:
        bound += f" and counting {_counted(sample['n_unreviewed_monocyte'], 'unreviewed monocyte')} with them"
    remarks = [f"{bound}."]
    if sample["n_other"]:
        remarks.append(f"A person put {_counted(sample['n_other'], 'cell')} in the laboratory's own classes.")
    return Verdict(NOT_FLAGGED, " ".join([*remarks, "This does not exclude leukaemia."]), urgent=False)
