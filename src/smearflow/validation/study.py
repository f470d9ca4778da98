"""Compare a store's samples with manual counts and diagnoses."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from smearflow.differential import screen
from smearflow.differential.counts import WHITE_GROUPS
from smearflow.errors import InputError
from smearflow.validation import statistics
from smearflow.validation.manual import Manual
from smearflow.validation.statistics import Estimate

VERDICTS = (screen.FLAGGED, screen.INCONCLUSIVE, screen.NOT_FLAGGED)
BY_DIAGNOSIS, BY_COUNT = "diagnosis", "a blast or promyelocyte in the manual count"
ENOUGH_SAMPLES = 40  # below which the report warns that its intervals are wide

type Figures = dict[str, Any]


@dataclass(frozen=True)
class Study:
    """The result of `smearflow.validate`.

    Attributes
    ----------
    groups : dict
        By cell group: `n`, and `pearson_r`, `slope`, `intercept`, `bias`, `lower_limit`, `upper_limit` and
        `inside_envelope`, each also with `_low` and `_high`. They are of the results as they stand, people's
        corrections included. `before_review` holds the same for the model alone, and `second_reader` for the second
        reader against the first. Differences are smearflow less manual, in percentage points.
    screen : dict
        `reference`, the samples with and without leukaemia by verdict, `sensitivity`, `specificity` and
        `inconclusive`, and `before_review` likewise. Empty if the table gives no reference.
    pairs : DataFrame
        A row per sample and group: `manual`, `smearflow`, `difference`, `inside_envelope` and both numbers of cells.
    samples : DataFrame
        By `sample_id`, the matched samples: `sample`, `screen`, `screen_before_review`, `leukaemia`, `n_corrected`.
    unmatched, not_in_table : list of str
        The table's names that match no sample, and the samples that it does not name.
    remarks : list of str
    report : str
        Where the report lies.
    """

    groups: dict[str, Figures]
    screen: Figures
    pairs: pd.DataFrame
    samples: pd.DataFrame
    unmatched: list[str]
    not_in_table: list[str]
    remarks: list[str]
    report: str = ""

    def as_json(self) -> Figures:
        """An object for each cell group, then the rest, with null for a figure that the data cannot give."""
        rest = ("screen", "unmatched", "not_in_table", "remarks", "report")
        return _without_nan(self.groups | {name: getattr(self, name) for name in rest})


def _without_nan(figures: Figures) -> Figures:
    cleaned: Figures = {}
    for name, value in figures.items():
        if isinstance(value, dict):
            cleaned[name] = _without_nan(value)
        else:
            cleaned[name] = None if isinstance(value, float) and math.isnan(value) else value
    return cleaned


def _flat(**estimates: Estimate) -> Figures:
    figures: Figures = {}
    for name, (value, low, high) in estimates.items():
        figures |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return figures


def match(names: Iterable[str], samples: pd.DataFrame) -> pd.Series:
    """The `sample_id` of each name that means exactly one sample.

    A name is a sample's name or id; or else, if only one sample fits, its name in other letter case or its last part.

    Parameters
    ----------
    names : iterable of str
    samples : DataFrame
        With `sample` and `sample_id`.

    Returns
    -------
    Series
        Indexed by the names that matched.

    Examples
    --------
    >>> match(["P7", "P9"], pd.DataFrame({"sample": ["day1/p7"], "sample_id": ["4f2a"]})).to_dict()
    {'P7': '4f2a'}
    """
    pairs = list(zip(samples["sample"], samples.sample_id, strict=True))
    exact = {key: key for _, key in pairs} | dict(pairs)
    loose = defaultdict(set)
    for name, key in pairs:
        for form in (name, name.rpartition("/")[2]):
            loose[form.casefold()].add(key)
    found = {}
    for name in names:
        candidates = {exact[name]} if name in exact else loose[name.casefold()]
        if len(candidates) == 1:
            found[name] = next(iter(candidates))
    matched = pd.Series(found, dtype="str")
    if len(twice := matched[matched.duplicated(keep=False)].sort_values()):
        raise InputError(f"{twice.index[0]} and {twice.index[1]} both name one sample. Keep one of them.")
    return matched


def _pairs(reference: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Two tables of shares side by side, a row per sample and group, where both counted cells."""
    both = reference.index.intersection(other.index[other.n_counted > 0])
    groups = [group for group in WHITE_GROUPS if group in reference and group in other]
    reference, other = reference.loc[both], other.loc[both]
    pairs = pd.DataFrame(
        {
            "sample_id": np.repeat(both, len(groups)),
            "group": np.tile(groups, len(both)),
            "manual": reference[groups].to_numpy(float).ravel(),
            "smearflow": other[groups].to_numpy(float).ravel(),
            "n_manual": np.repeat(reference.n_counted.to_numpy(int), len(groups)),
            "n_smearflow": np.repeat(other.n_counted.to_numpy(int), len(groups)),
        }
    )
    inside = statistics.inside_envelope(
        np.round(pairs.manual * pairs.n_manual / 100),
        pairs.n_manual,
        np.round(pairs.smearflow * pairs.n_smearflow / 100),
        pairs.n_smearflow,
    )
    return pairs.assign(difference=pairs.smearflow - pairs.manual, inside_envelope=inside)


def _agreement(pairs: pd.DataFrame, group: str) -> Figures:
    own = pairs[pairs.group == group]
    x, y = own.manual.to_numpy(), own.smearflow.to_numpy()
    slope, intercept = statistics.passing_bablok(x, y)
    bias, lower_limit, upper_limit = statistics.bland_altman(x, y)
    return {"n": len(own)} | _flat(
        pearson_r=statistics.pearson(x, y),
        slope=slope,
        intercept=intercept,
        bias=bias,
        lower_limit=lower_limit,
        upper_limit=upper_limit,
        inside_envelope=statistics.proportion(int(own.inside_envelope.sum()), len(own)),
    )


def _screen_figures(verdicts: pd.Series, leukaemia: pd.Series) -> Figures:
    """An inconclusive sample counts against both sensitivity and specificity, and is shown apart."""
    positive, negative = (
        {verdict: int(((verdicts == verdict) & (leukaemia == truth)).sum()) for verdict in VERDICTS} for truth in (1, 0)
    )
    n_positive, n_negative = sum(positive.values()), sum(negative.values())
    undecided = positive[screen.INCONCLUSIVE] + negative[screen.INCONCLUSIVE]
    return {"positive": positive, "negative": negative} | _flat(
        sensitivity=statistics.proportion(positive[screen.FLAGGED], n_positive),
        specificity=statistics.proportion(negative[screen.NOT_FLAGGED], n_negative),
        inconclusive=statistics.proportion(undecided, n_positive + n_negative),
    )


def _shares(samples: pd.DataFrame) -> pd.DataFrame:
    return samples.set_index("sample_id").rename(columns={f"{group}_pct": group for group in WHITE_GROUPS})


def compare(manual: Manual, samples: pd.DataFrame, before_review: pd.DataFrame) -> Study:
    """Work out the study's figures.

    Parameters
    ----------
    manual : Manual
    samples : DataFrame
        As `Store.samples` gives it.
    before_review : DataFrame
        The same, of at least the matched samples, without people's corrections.

    Returns
    -------
    Study
    """
    ids = match(manual.samples, samples)
    if ids.empty:
        raise InputError(
            f"None of the table's samples ({', '.join(manual.samples[:3])}) is in the store, "
            f"whose samples are named like {', '.join(samples['sample'][:3]) or 'nothing: it is empty'}."
        )

    def by_id[T: (pd.DataFrame, pd.Series)](table: T) -> T:
        known = table[table.index.isin(ids.index)]
        return known.set_axis(ids[known.index].to_numpy())

    first, second = by_id(manual.first), by_id(manual.second)
    now, before = _shares(samples).loc[ids.to_numpy()], _shares(before_review).loc[ids.to_numpy()]
    pairs, pairs_before, between_readers = _pairs(first, now), _pairs(first, before), _pairs(first, second)
    groups = {}
    for group in (group for group in WHITE_GROUPS if group in first):
        groups[group] = _agreement(pairs, group) | {"before_review": _agreement(pairs_before, group)}
        if (between_readers.group == group).any():
            groups[group]["second_reader"] = _agreement(between_readers, group)

    if manual.leukaemia is None:
        reference, leukaemia = BY_COUNT, (first.immature.dropna() > 0).astype(float)
    else:
        reference, leukaemia = BY_DIAGNOSIS, by_id(manual.leukaemia)
    matched = now[["sample", "screen", "n_corrected"]].assign(screen_before_review=before.screen, leukaemia=leukaemia)
    screened: Figures = {}
    if matched.leukaemia.notna().any():
        screened = {"reference": reference} | _screen_figures(matched.screen, matched.leukaemia)
        screened["before_review"] = _screen_figures(matched.screen_before_review, matched.leukaemia)

    remarks = list(manual.remarks)
    if empty := now["sample"][now.n_counted == 0].tolist():
        remarks.append(f"No white cell was counted in {', '.join(empty)}, so no share is compared.")
    if len(ids) < ENOUGH_SAMPLES:
        remarks.append(f"With {len(ids)} matched, fewer than {ENOUGH_SAMPLES} samples, the intervals are wide.")
    return Study(
        groups,
        screened,
        pairs.assign(sample=matched["sample"].reindex(pairs.sample_id).to_numpy()),
        matched,
        unmatched=[name for name in manual.samples if name not in ids.index],
        not_in_table=samples["sample"][~samples.sample_id.isin(ids)].tolist(),
        remarks=remarks,
    )
