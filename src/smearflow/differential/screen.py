"""The leukaemia screen: flagged, inconclusive or not_flagged, with the reasons in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import betainc

from smearflow.differential.intervals import exact_interval

FLAGGED, INCONCLUSIVE, NOT_FLAGGED = "flagged", "inconclusive", "not_flagged"
LEAST_CELLS = 100
ACUTE_PCT = 20
_CHANCE = 0.025  # of each test firing on the classifier's false calls alone
_IMMATURE = ("blast", "promyelocyte")
_WORTH_A_LOOK = 0.15  # of those two types' probabilities together
_CLEAR = 0.85, 0.95  # between these a cell counts in part, so that no verdict hangs on a hundredth
_MOST_UNFAMILIAR = 0.25
_MOST_UNFIT = 0.25


class Sign(NamedTuple):
    """Evidence summed over a sample's white cells, and how much of it a normal cell gives on average."""

    column: str
    false_rate: float
    words: str


_PROMYELOCYTES = Sign(
    "n_promyelocyte",
    0.015,
    "{} of {} white cells are typed as promyelocytes, as in acute promyelocytic leukaemia, an emergency",
)
SIGNS = (
    Sign("n_blast", 0.05, "{} of {} white cells are typed as blasts"),
    _PROMYELOCYTES,
    Sign("clear_immaturity_score", 0.006, "About {} of {} white cells are almost surely blasts or promyelocytes"),
    Sign("immaturity_score", 0.024, "Cells that may be blasts or promyelocytes give a score of {} in {} white cells"),
)
# The share, in percent, that the lower end of a type's interval must pass.
EXCESS_PCT = {"lymphocyte": 55, "reactive_lymphocyte": 10, "monocyte": 15, "immature_granulocyte": 5}
EXCESS_PER_100 = {"smudge": 25, "erythroblast": 3}
_PLURALS = {"smudge": "smudge cells"}


def evidence(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The signs that rest on probabilities. Those know more than the top label, but a person's label overrules them."""
    unchecked = cells.corrected_by.isna()
    blast, promyelocyte = (cells[f"p_{name}"].where(unchecked, 1.0 * (cells.label == name)) for name in _IMMATURE)
    # Normal cells often get a little probability of being a blast, and seldom any of being a promyelocyte.
    score = (blast**2 + 2 * promyelocyte) * (blast + promyelocyte > _WORTH_A_LOOK)
    clear = ((blast + promyelocyte - _CLEAR[0]) / (_CLEAR[1] - _CLEAR[0])).clip(0, 1)
    return {"clear_immaturity_score": clear, "immaturity_score": score}


def suspicious(cells: pd.DataFrame) -> pd.Series:
    """The cells that a person should look at first."""
    unsure = cells.corrected_by.isna() & (cells.p_blast + cells.p_promyelocyte > _WORTH_A_LOOK)
    return cells.label.isin(_IMMATURE) | unsure


def _plural(name: str) -> str:
    return _PLURALS.get(name, name.replace("_", " ") + "s")


def _beyond_chance(hits: float, total: int, rate: float) -> bool:
    """The binomial test, which the incomplete beta function carries over to fractions of a hit."""
    return bool(hits > 1 and betainc(hits, total - hits + 1, rate) < _CHANCE)


def _flags(sample: Mapping[Any, Any]) -> Iterator[str]:
    total = sample["n_counted"]
    if confirmed := sample["n_confirmed_blast"]:
        yield f"A person confirmed {confirmed} blast{'s' * (confirmed > 1)}."
    shown = [sign for sign in SIGNS if _beyond_chance(min(sample[sign.column], total), total, sign.false_rate)]
    for sign in shown:
        if sign in (shown[0], _PROMYELOCYTES):
            yield f"{sign.words.format(round(sample[sign.column]), total)}: more than false calls explain."
    if shown and sample["blast_pct"] >= ACUTE_PCT:
        yield f"Blasts are at or above {ACUTE_PCT}%, the classical mark of acute leukaemia."
    for name, limit in EXCESS_PCT.items():
        if sample[f"{name}_low"] > limit:
            yield f"A marked excess of {_plural(name)}: {sample[f'{name}_pct']:.0f}%."
    for name, limit in EXCESS_PER_100.items():
        found = sample[f"n_{name}"]
        if found > 2 and exact_interval(found, found + total)[0] > limit / (100 + limit):
            yield f"A marked excess of {_plural(name)}: {found} beside {total} white cells."


def _doubts(sample: Mapping[Any, Any]) -> Iterator[str]:
    total, images = sample["n_counted"], sample["n_images"]
    if sample["n_pending"]:
        yield f"{sample['n_pending']} images or regions are not analysed yet. Run the analysis again."
    if total < LEAST_CELLS:
        yield f"Only {total} white cells were counted, of the {LEAST_CELLS} needed."
    if sample["n_unfamiliar"] > _MOST_UNFAMILIAR * total:
        yield f"{sample['n_unfamiliar']} of {total} white cells are unlike those that the model knows."
    if sample["n_unfit_cells"] > _MOST_UNFIT * total or (sample["n_unfit_images"] and total < LEAST_CELLS):
        yield f"{sample['n_unfit_images']} of {images} images are unfit: {sample['image_problems']}."


def screen(sample: Mapping[Any, Any]) -> tuple[str, str]:
    """The verdict on a row of counts, and its reasons."""
    flags, doubts = list(_flags(sample)), list(_doubts(sample))
    if flags or doubts:
        return FLAGGED if flags else INCONCLUSIVE, " ".join(flags + doubts)
    return NOT_FLAGGED, f"Blasts may still be up to {sample['blast_high']:.1f}%. This does not exclude leukaemia."
