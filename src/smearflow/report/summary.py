"""What a sample's report says, whether it becomes a page, a PDF or a FHIR bundle."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import pandas as pd

from smearflow.differential.settings import AgeBand
from smearflow.red_cells import SHAPES
from smearflow.report import differential
from smearflow.report.differential import Figure, Line
from smearflow.report.wording import VERDICT_MEANING, as_written, counted, number, words
from smearflow.storage import signoffs

ALWAYS_PRINTED = ("patient", "date")
_MOST_SHEET_LETTERS = 200

type Sample = Mapping[Any, Any]


@dataclass(frozen=True)
class RedShape:
    """A red cell shape's share of the cells that lie free, in percent."""

    shape: str
    percent: Figure
    grade: str


@dataclass(frozen=True)
class Summary:
    """A sample's results in words and figures. `sheet` holds the printed columns of the sample sheet."""

    name: str
    laboratory: str
    sheet: dict[str, str]
    analysed_at: str
    screen: str
    verdict: str
    meaning: str
    reasons: str
    warnings: list[str]
    is_signed: bool
    sign_off: str
    comment: str
    differential: list[Line]
    differential_notes: list[str]
    ranges: str
    red_findings: str
    red_shapes: list[RedShape]
    red_notes: str
    images: str
    scale_is_estimated: bool


def verdict(sample: Sample) -> str:
    """The screen's result as a heading.

    Examples
    --------
    >>> verdict({"screen": "not_flagged", "urgent": False}), verdict({"screen": "flagged", "urgent": True})
    ('Not flagged', 'Flagged, urgent')
    """
    heading = words(sample["screen"]).capitalize()
    return f"{heading}, urgent" if sample["urgent"] else heading


def sign_off(sample: Sample) -> str:
    """Who signed a row of `samples()` and when, or that it is preliminary. An anonymous row names nobody."""

    def by_whom(prefix: str) -> str:
        when = f"on {as_written(sample[f'{prefix}_at'])}"
        return f"by {sample[f'{prefix}_by']} {when}" if f"{prefix}_by" in sample else when

    if sample["review_state"] == signoffs.SIGNED:
        again = " Analysed again since, with the same result." if sample["analysed_at"] > sample["signed_at"] else ""
        return f"Signed {by_whom('signed')}.{again}"
    if sample["review_state"] == signoffs.CHANGED:
        return f"Preliminary: the result has changed since it was signed {by_whom('last_signed')}."
    return "Preliminary: not signed."


def chosen(said: Mapping[str, object], columns: Iterable[str]) -> dict[str, str]:
    """The values that a report prints of those that a sheet gave.

    Parameters
    ----------
    said : mapping
        One sample's values, by column.
    columns : iterable of str
        Those to print. Capitals do not matter.

    Examples
    --------
    >>> chosen({"Ward": 4, "phone": "555 0100"}, ["patient", "ward"])
    {'Ward': '4'}
    """
    names = {name.casefold(): name for name in said}
    printed = {}
    for column in columns:
        name = column if column in said else names.get(column.casefold(), "")
        text = as_written(said.get(name))
        if len(text) > _MOST_SHEET_LETTERS:
            text = f"{text[:_MOST_SHEET_LETTERS]}… ({len(text) - _MOST_SHEET_LETTERS:,} more characters)"
        if text:
            printed[name] = text
    return printed


def _red_shapes(sample: Sample) -> list[RedShape]:
    shapes = []
    for shape in SHAPES:
        percent = Figure(*(sample[f"red_{shape}_{part}"] for part in ("pct", "low", "high")))
        if percent.value > 0 or (shape == "schistocyte" and percent.value == 0):
            shapes.append(RedShape(shape, percent, as_written(sample.get(f"red_{shape}_grade"))))
    return shapes


def _red_notes(sample: Sample) -> str:
    notes = [f"{counted(sample['n_red_cells'], 'red cell')}, of which {sample['n_free_red_cells']:,} lie free."]
    if pd.notna(sample["red_diameter_um"]):
        notes.append(f"Mean diameter {number(sample['red_diameter_um'])} µm.")
    if pd.notna(sample["red_diameter_cv_pct"]):
        notes.append(f"Diameters vary by {number(sample['red_diameter_cv_pct'])}%.")
    if pd.notna(sample["platelets_per_1000_red"]):
        notes.append(f"Platelets: {number(sample['platelets_per_1000_red'], 0)} per 1,000 red cells.")
    return " ".join(notes)


def _images(sample: Sample) -> str:
    notes = [
        f"{sample['n_images']:,} analysed, {sample['n_unfit_images']:,} of them unfit; "
        f"{sample['n_refused']:,} refused; {sample['n_duplicates']:,} passed over as copies."
    ]
    if sample["pixel_size_source"]:
        notes.append(f"Pixel size {number(sample['pixel_size_um'], 3)} µm ({sample['pixel_size_source']}).")
    if "estimated" in sample["pixel_size_source"]:
        notes.append("Small red cells inflate estimated sizes.")
    return " ".join(notes)


def provenance(sample: Sample, made_by: list[dict[Any, Any]]) -> dict[str, str]:
    """What made a result, by the heading that each item is printed under.

    Parameters
    ----------
    sample : mapping
        A row of `samples()`.
    made_by : list of dict
        The distinct values of `schemas.MADE_BY` and `software_version` among its images.
    """

    def listed(tool: str) -> str:
        return "; ".join(dict.fromkeys(f"{made[tool]} ({made[f'{tool}_version']})" for made in made_by))

    # Format 1 did not record the software's version.
    software = dict.fromkeys(as_written(made["software_version"]) or "0.1" for made in made_by)
    items = {
        "Analysed": as_written(sample["analysed_at"]),
        "Software": f"smearflow {', '.join(software)}" if software else "",
        "Segmenter": listed("segmenter"),
        "Features": listed("features"),
        "Model": listed("model"),
        "Ranges and limits": sample["limits"],
        "Review": f"{counted(sample['n_corrected'], 'cell')} reviewed by a person. Unlike the cells that the model "
        f"knows: {sample['n_unfamiliar']:,}.",
        "Report written by": f"smearflow {version('smearflow')}",
    }
    return {heading: text for heading, text in items.items() if text}


def summarise(sample: Sample, band: AgeBand, laboratory: str, sheet: dict[str, str]) -> Summary:
    """Put a sample's results into words.

    Parameters
    ----------
    sample : mapping
        A row of `samples()`, or an anonymous one.
    band : AgeBand
        The reference ranges at the patient's age.
    laboratory : str
        The name to print at the top, or empty.
    sheet : dict
        From `chosen`.
    """
    return Summary(
        name=sample["sample"],
        laboratory=laboratory,
        sheet=sheet,
        analysed_at=as_written(sample["analysed_at"]),
        screen=sample["screen"],
        verdict=verdict(sample),
        meaning=VERDICT_MEANING[sample["screen"]],
        reasons=sample["reasons"],
        warnings=sample["warnings"].splitlines(),
        is_signed=sample["review_state"] == signoffs.SIGNED,
        sign_off=sign_off(sample),
        comment=sample.get("comment", ""),
        differential=differential.lines(sample, band),
        differential_notes=differential.notes(sample),
        ranges=f"Reference ranges for {sample['limits']}. Source: {band.source}.",
        red_findings=sample["red_findings"],
        red_shapes=_red_shapes(sample),
        red_notes=_red_notes(sample),
        images=_images(sample),
        scale_is_estimated="estimated" in sample["pixel_size_source"],
    )
