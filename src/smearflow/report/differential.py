"""The differential count as a report lays it out: a line for each group, beside its reference range."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from smearflow.cell_types import OTHER
from smearflow.differential.intervals import exact_interval
from smearflow.differential.settings import AgeBand
from smearflow.report.wording import counted, number, span, words

HIGH, LOW = "H", "L"
GROUPS = (
    "neutrophil",
    "lymphocyte",
    "monocyte",
    "eosinophil",
    "basophil",
    "reactive_lymphocyte",
    "immature_granulocyte",
    "blast",
)
PART_OF = {"neutrophil": "band_neutrophil", "immature_granulocyte": "promyelocyte"}
LEGEND = "A red H or a blue L marks a figure whose whole 95% interval lies above or below the reference range."
_MANY_SMUDGES_PER_100 = 10

type Sample = Mapping[Any, Any]


@dataclass(frozen=True)
class Figure:
    """A value with its 95% interval, and the reference range if there is one. NaN stands for no value."""

    value: float
    low: float
    high: float
    reference: tuple[float, float] | None = None

    @property
    def flag(self) -> str:
        """`HIGH` or `LOW` if the whole interval lies outside the reference range, else empty.

        Examples
        --------
        >>> Figure(12, 11, 14, (2, 10)).flag, Figure(12, 9, 14, (2, 10)).flag
        ('H', '')
        """
        if self.reference and self.low > self.reference[1]:
            return HIGH
        if self.reference and self.high < self.reference[0]:
            return LOW
        return ""

    @property
    def reference_text(self) -> str:
        """The reference range as it is printed."""
        if self.reference is None:
            return ""
        least, most = self.reference
        return f"{least:g}–{most:g}" if most else "0"


@dataclass(frozen=True)
class Line:
    """One group of white cells. `absolute` is in 10⁹/L, and None without the sheet's `wbc`."""

    group: str
    title: str
    cells: int
    percent: Figure
    absolute: Figure | None
    is_part: bool  # its cells are also in the line above


def _line(sample: Sample, group: str, band: AgeBand) -> Line:
    ranges_pct: dict[Any, tuple[float, float]] = {**band.ranges_pct, "blast": (0, 0), "promyelocyte": (0, 0)}
    ranges_abs: dict[Any, tuple[float, float]] = {**band.ranges_abs, "blast": (0, 0), "promyelocyte": (0, 0)}
    percent = Figure(sample[f"{group}_pct"], sample[f"{group}_low"], sample[f"{group}_high"], ranges_pct.get(group))
    absolute = None
    if pd.notna(sample[f"{group}_abs"]):
        per_point = sum(sample[f"{name}_abs"] for name in (*GROUPS, OTHER)) / 100
        interval = percent.low * per_point, percent.high * per_point
        absolute = Figure(sample[f"{group}_abs"], *interval, ranges_abs.get(group))
    is_part = group in PART_OF.values()
    title = f"of which {words(group)}" if is_part else words(group).capitalize()
    return Line(group, title, int(sample[f"n_{group}"]), percent, absolute, is_part)


def lines(sample: Sample, band: AgeBand) -> list[Line]:
    """The lines of a sample's differential. Bands, promyelocytes and "other" stand only where there are some.

    Parameters
    ----------
    sample : mapping
        A row of `samples()`.
    band : AgeBand
        The reference ranges at the patient's age.
    """
    groups = []
    for group in GROUPS:
        groups.append(group)
        if group in PART_OF and sample[f"n_{PART_OF[group]}"]:
            groups.append(PART_OF[group])
    if sample[f"n_{OTHER}"]:
        groups.append(OTHER)
    return [_line(sample, group, band) for group in groups]


def own_classes(sample: Sample) -> dict[str, int]:
    """The number of counted cells in each of the laboratory's own classes, from a row of `samples()`."""
    return dict(json.loads(sample["own_classes"]))


def _with_smudges(sample: Sample) -> str:
    total = sample["n_counted"] + sample["n_smudge"]
    shares = []
    for group in (*GROUPS, "smudge"):
        if hits := sample[f"n_{group}"]:
            low, high = exact_interval(hits, total)
            shares.append(f"{words(group)} {number(100 * hits / total)}% ({span(100 * float(low), 100 * float(high))})")
    return f"With the smudge cells counted too: {', '.join(shares)}."


def notes(sample: Sample) -> list[str]:
    """The sentences that stand under the differential, from a row of `samples()`."""
    total = sample["n_counted"]
    first = f"{counted(total, 'white cell')} counted."
    if total:
        erythroblasts, smudges = number(sample["erythroblast_per_100"]), number(sample["smudge_per_100"])
        first += f" Per 100 of them: {erythroblasts} erythroblasts and {smudges} smudge cells."
    if pd.notna(sample.get("wbc_corrected")):
        first += f" Absolute counts rest on a white cell count of {number(sample['wbc_corrected'], 2)} × 10⁹/L."
    found = [first]
    if classes := own_classes(sample):
        listed = "; ".join(f"{name}, {counted(cells, 'cell')}" for name, cells in classes.items())
        found.append(f"Among the counted cells are the laboratory's own classes: {listed}.")
    if 100 * sample["n_smudge"] > _MANY_SMUDGES_PER_100 * total:
        found.append(_with_smudges(sample))
    return found
