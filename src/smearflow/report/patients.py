"""A patient's page: the differential and the blast share over time, with their intervals."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd

from smearflow.report import differential, summary
from smearflow.report.rendering import environment
from smearflow.report.wording import as_written, number, span, words

type Record = dict[Any, Any]

_AXIS_TOPS_PCT = (2, 4, 10, 20, 40, 60, 80, 100)
_LEAST_TICK_GAP_PCT = 35  # of the time axis, so that dates do not overlap


class Point(NamedTuple):
    """One sample in a chart. `x` is in percent of the time axis; the others are in percent from the chart's top."""

    x: float
    y: float
    y_low: float
    y_high: float
    title: str


@dataclass(frozen=True)
class Chart:
    """One group's share over time, on an axis from 0 to `top` percent."""

    title: str
    top: int
    points: list[Point]


def time_axis(dates: list[Any]) -> list[float]:
    """Where each of some dates lies between the first and the last, in percent.

    Examples
    --------
    >>> time_axis(["2026-01-01", "2026-01-02", "2026-01-05"]), time_axis(["2026-01-01"])
    ([0.0, 25.0, 100.0], [50.0])
    """
    days = [pd.Timestamp(day).toordinal() for day in dates]
    if len(set(days)) <= 1:
        return [50.0 for _ in days]
    return [round(100 * (day - min(days)) / (max(days) - min(days)), 2) for day in days]


def _chart(group: str, samples: list[Record], places: list[float]) -> Chart:
    highest = max(sample[f"{group}_high"] for sample in samples)
    top = next((top for top in _AXIS_TOPS_PCT if top >= highest), 100)
    points = []
    for sample, x in zip(samples, places, strict=True):
        share, low, high = (sample[f"{group}_{part}"] for part in ("pct", "low", "high"))
        title = f"{as_written(sample['date'])}, {sample['sample']}: {number(share)}% ({span(low, high)})"
        y, y_low, y_high = (round(100 - 100 * value / top, 2) for value in (share, low, high))
        points.append(Point(x, y, y_low, y_high, title))
    return Chart(words(group).capitalize(), top, points)


def _ticks(samples: list[Record], places: list[float]) -> dict[float, str]:
    """The first and the last date, and those between that have room."""
    ticks = {places[0]: as_written(samples[0]["date"])}
    for sample, x in zip(samples, places, strict=True):
        if x - max(ticks) >= _LEAST_TICK_GAP_PCT and 100 - x >= _LEAST_TICK_GAP_PCT:
            ticks[x] = as_written(sample["date"])
    return ticks | {places[-1]: as_written(samples[-1]["date"])}


def render(samples: pd.DataFrame, laboratory: str) -> str:
    """Write one patient's page.

    Parameters
    ----------
    samples : DataFrame
        The patient's rows of `samples()`. One without a `date` or without cells is listed but not drawn.
    laboratory : str
        The name to print at the top, or empty.

    Returns
    -------
    str
        HTML.
    """
    # A store of format 1 may hold a date as text, which is not guessed at.
    dates = pd.to_datetime(samples.reindex(columns=["date"]).date, errors="coerce", format="%Y-%m-%d")
    records: list[Record] = samples.assign(date=dates).to_dict("records")
    records.sort(key=lambda sample: (pd.isna(sample["date"]), as_written(sample["date"]), sample["sample"]))
    drawn = [sample for sample in records if pd.notna(sample["date"]) and sample["n_counted"]]
    places = time_axis([sample["date"] for sample in drawn])
    ticks = _ticks(drawn, places) if drawn else {}
    charts = {group: _chart(group, drawn, places) for group in differential.GROUPS} if drawn else {}
    return (
        environment()
        .get_template("patient.html")
        .render(
            patient=records[0]["patient"],
            laboratory=laboratory,
            samples=records,
            n_not_drawn=len(records) - len(drawn),
            blasts=charts.pop("blast", None),
            charts=list(charts.values()),
            ticks=ticks,
            end_ticks={x: day for x, day in ticks.items() if x in (places[0], places[-1])},
            groups=("blast", *(group for group in differential.GROUPS if group != "blast")),
            verdict=summary.verdict,
            sign_off=summary.sign_off,
        )
    )
