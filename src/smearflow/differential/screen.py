"""The leukaemia screen: flagged, inconclusive or not_flagged, with the reasons in words."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd
from scipy.special import bdtrc

from smearflow.differential.intervals import exact_interval

FLAGGED, INCONCLUSIVE, NOT_FLAGGED = "flagged", "inconclusive", "not_flagged"
LEAST_CELLS = 100
ACUTE_PCT = 20
_CHANCE = 0.01  # of each test firing on the classifier's false calls alone
_IMMATURE, _WORTH_A_LOOK = ("blast", "promyelocyte"), 0.15
_MOST_UNFAMILIAR = 0.25
_MOST_UNFIT = 0.25


class Sign(NamedTuple):
    """A kind of suspicious cell, and the share of normal white cells that the classifier takes for one."""

    column: str
    false_rate: float
    words: str


SIGNS = (
    Sign("n_blast", 0.04, "are typed as blasts"),
    Sign("n_likely_blast", 0.012, "are more likely blasts than not"),
    Sign("n_promyelocyte", 0.012, "are typed as promyelocytes, as in acute promyelocytic leukaemia, an emergency"),
    Sign("n_likely_immature", 0.028, "are likely to be blasts or promyelocytes"),
)
# The share, in percent, that the lower end of a type's interval must pass.
EXCESS_PCT = {"lymphocyte": 55, "reactive_lymphocyte": 10, "monocyte": 15, "immature_granulocyte": 5}
EXCESS_PER_100 = {"smudge": 25, "erythroblast": 3}
_PLURALS = {"smudge": "smudge cells"}


def evidence(cells: pd.DataFrame) -> dict[str, pd.Series]:
    """The signs that rest on probabilities. Those know more than the top label, but a person's label overrules them."""
    checked = cells.corrected_by.notna()
    return {
        "n_likely_blast": (cells.label == "blast").where(checked, cells.p_blast > 0.5),
        "n_likely_immature": cells.label.isin(_IMMATURE).where(checked, cells.p_blast + cells.p_promyelocyte > 0.5),
    }


def suspicious(cells: pd.DataFrame) -> pd.Series:
    """The cells that a person should look at first."""
    unsure = cells.corrected_by.isna() & (cells.p_blast + cells.p_promyelocyte > _WORTH_A_LOOK)
    return cells.label.isin(_IMMATURE) | unsure


def _plural(name: str) -> str:
    return _PLURALS.get(name, name.replace("_", " ") + "s")


def _flags(sample: Mapping[Any, Any]) -> Iterator[str]:
    total = sample["n_counted"]
    if confirmed := sample["n_confirmed_blast"]:
        yield f"A person confirmed {confirmed} blast{'s' * (confirmed > 1)}."
    shown = [
        sign
        for sign in SIGNS
        if sample[sign.column] > 1 and bdtrc(sample[sign.column] - 1, total, sign.false_rate) < _CHANCE
    ]
    for sign in shown[:1] + [sign for sign in shown[1:] if sign.column == "n_promyelocyte"]:
        yield f"{sample[sign.column]} of {total} white cells {sign.words}: more than false calls explain."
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
