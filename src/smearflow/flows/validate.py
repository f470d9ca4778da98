"""The flow that compares a store with a laboratory's manual counts."""

import json
import math
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from smearflow.paths import open_path
from smearflow.report.publishing import publish
from smearflow.runtime.privacy import private_flow, private_task
from smearflow.storage import derived
from smearflow.storage.store import Store, open_store
from smearflow.tracking.runs import Tracker
from smearflow.validation import manual as manual_counts
from smearflow.validation import page, study
from smearflow.validation.study import Study

FOLDER = "validation"


@private_task(name="compare with manual counts")
def _compare(store: Store, manual: str) -> tuple[Study, dict[str, str]]:
    counts, samples = manual_counts.read(manual), store.samples()
    matched = samples[samples.sample_id.isin(study.match(counts.samples, samples))]
    reviewed = matched.sample_id[matched.review_state != "new"]
    before = [matched[~matched.sample_id.isin(reviewed)]]
    if len(reviewed):
        before.append(derived.Derived(store.snapshot_of(reviewed).without_work()).samples)
    about = {
        "Manual counts": open_path(manual).name,
        "Model": "; ".join(sorted(set(matched.model + " " + matched.model_version))),
        "Limits": "; ".join(sorted(set(matched.limits))),
        "smearflow": version("smearflow"),
    }
    return study.compare(counts, samples, pd.concat(before)), about


def _metrics(figures: study.Figures, prefix: str = "") -> dict[str, float]:
    metrics: dict[str, float] = {}
    for name, value in figures.items():
        if isinstance(value, dict):
            metrics |= _metrics(value, f"{prefix}{name}_")
        elif isinstance(value, int | float) and math.isfinite(value):
            metrics[prefix + name] = value
    return metrics


@private_task(name="write and log the report")
def _report(store: Store, result: Study, about: dict[str, str]) -> Study:
    now = datetime.now(UTC)
    name = f"{FOLDER}/{now:%Y-%m-%dT%H%M%S}.html"
    html = page.render(result, about | {"Made": f"{now:%Y-%m-%d %H:%M} UTC"})
    publish(store)  # the samples' pages that it links to
    store.directory.put(name, html.encode())
    result = replace(result, report=store.directory.url(name))
    with Tracker(store.directory.location).run("validate", f"{now:%Y-%m-%d %H:%M}") as run:
        named = [*result.samples["sample"], *result.not_in_table, *result.unmatched]
        run.log_private(["report.html", "validation.json"], subjects=named)
        run.log_params({"samples": len(result.samples), "model": about["Model"], "smearflow": about["smearflow"]})
        run.log_metrics(0, _metrics(result.groups | {"screen": result.screen}))
        run.log_text("report.html", html)
        run.log_text("validation.json", json.dumps(result.as_json(), indent=2))
    return result


@private_flow(name="validate")
def validate(manual: str | Path, store: str | Path) -> Study:
    """Compare a store's differentials and verdicts with manual counts, write a report, and log it to MLflow.

    Parameters
    ----------
    manual : str or path
        A CSV or Excel table with the column `sample`, and counts or percentages under the cells' usual names. It may
        have a second reader's counts, and a `diagnosis`.
    store : str or path
        Has the analysed samples, under the table's names, and takes the report.

    Returns
    -------
    Study
        The figures. Its `report` is where the page lies.

    Examples
    --------
    >>> import pandas as pd, smearflow
    >>> manual = {"sample": ["p7"], "neutrophils": [60], "lymphocytes": [35], "monocytes": [5]}
    >>> pd.DataFrame(manual).to_csv("manual.csv", index=False)
    >>> pairs = smearflow.validate("manual.csv", "results").pairs.set_index("group")
    >>> pairs.loc["lymphocyte", ["manual", "smearflow"]].astype(float).tolist()
    [35.0, 50.0]
    """
    opened = open_store(store)
    return _report(opened, *_compare(opened, str(manual)))
