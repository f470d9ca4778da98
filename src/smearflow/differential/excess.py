"""Too many cells of one kind, as in the chronic leukaemias."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from smearflow.differential.intervals import exact_interval
from smearflow.differential.settings import AgeBand

# A limit holds for the cells that the classifier confuses too: monoblasts pass for monocytes.
_TOGETHER = {"monocyte": ("monocyte", "blast", "promyelocyte"), "lymphocyte": ("lymphocyte", "reactive_lymphocyte")}
_PLURALS = {"smudge": "smudge cells", "other": "cells of the laboratory's own classes"}


class _Measure(NamedTuple):
    name: str
    value: float
    low: float  # the lower end of its 95% interval
    limit: float
    unit: str


def _name(group: str, sample: Mapping[Any, Any]) -> str:
    if group == "monocyte" and (sample["n_blast"] or sample["n_promyelocyte"]):
        return "monocytes and blasts together"
    return _PLURALS.get(group, group.replace("_", " ") + "s")


def _measures(sample: Mapping[Any, Any], band: AgeBand) -> Iterator[_Measure]:
    total = sample["n_counted"]
    scales = [(band.limits_pct, 100.0, "%")]
    if not math.isnan(sample["wbc_corrected"]):
        scales.append((band.limits_abs, sample["wbc_corrected"], " × 10⁹/L"))
    for limits, whole, unit in scales:
        for group, limit in limits.items():
            found = sum(sample[f"n_{name}"] for name in _TOGETHER.get(group, (group,)))
            if total and whole * found / total > limit:
                low = float(exact_interval(found, total)[0])
                yield _Measure(_name(group, sample), whole * found / total, whole * low, limit, unit)
    for kind, limit in band.limits_per_100.items():
        found = sample[f"n_{kind}"]
        if found > 2 and 100 * found > limit * total:
            low = float(exact_interval(found, found + total)[0])
            value = 100 * found / max(total, 1)
            yield _Measure(_name(kind, sample), value, 100 * low / (1 - low), limit, " per 100 white cells")


def find(sample: Mapping[Any, Any], band: AgeBand) -> tuple[list[str], list[str]]:
    """Compare a sample's counts with the limits for its age.

    Parameters
    ----------
    sample : mapping
        Its row of `counts.differential` and `counts.absolute`.
    band : AgeBand

    Returns
    -------
    certain, possible : list of str
        A sentence for each count whose whole 95% interval lies above its limit, and for each that lies above it
        although its interval does not.
    """
    certain, possible = [], []
    for name, value, low, limit, unit in _measures(sample, band):
        figures = f"{value:.1f}{unit}, against a limit of {limit:g}"
        if low > limit:
            certain.append(f"A marked excess of {name}: {figures}.")
        else:
            possible.append(f"A possible excess of {name}: {figures}. Review them, or count more cells.")
    return certain, possible
