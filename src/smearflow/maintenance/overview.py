"""What a store holds, what waits, and which models made it."""

import os
import stat
from pathlib import Path
from typing import Any

import pandas as pd

from smearflow.differential import screen
from smearflow.storage import models, reports
from smearflow.storage.directory import FORMAT, StoreDirectory
from smearflow.storage.store import Store, open_store

UNFINISHED_REMOVALS = "removing"  # a folder with a note of each removal that has begun


def _is_private(directory: StoreDirectory) -> bool | None:
    """None where the folder's mode does not tell: on S3 and on Windows."""
    if not directory.is_local or os.name == "nt":
        return None
    return not Path(directory.location).stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


def _models(samples: pd.DataFrame) -> list[dict[str, Any]]:
    counts = samples[samples.model != ""].groupby(["model", "model_version"]).size()
    return [{"name": name, "version": version, "samples": count} for (name, version), count in counts.to_dict().items()]


def _n_outdated(samples: pd.DataFrame) -> int:
    networks = samples.model_version.str.replace(r"\+[^,]*", "", regex=True)
    return int(((networks != "") & (networks != models.version(None))).sum())


def _n_reports_behind(store: Store) -> int:
    shown = reports.IndexPage.read(store.directory).rows
    return sum(key not in shown or shown[key].revision != str(now) for key, now in store.revisions().to_dict().items())


def status(store: str | os.PathLike[str]) -> dict[str, Any]:
    """Say what a store holds and what waits. It names no patient.

    Parameters
    ----------
    store : path
        A folder or an s3:// URL.

    Returns
    -------
    dict
        As `smearflow status --json` prints it: counts, `screen` by verdict, `models`, and `waiting`.

    Examples
    --------
    >>> import smearflow
    >>> found = smearflow.status("results")
    >>> found["samples"], found["images"], found["waiting"]["images_pending"]
    (1, 2, 0)
    """
    opened = open_store(store)
    directory, samples = opened.directory, opened.samples()
    totals = samples.select_dtypes("integer").sum().to_dict()
    verdicts = (screen.FLAGGED, screen.INCONCLUSIVE, screen.NOT_FLAGGED)
    return {
        "store": directory.location,
        "format": FORMAT,
        "private": _is_private(directory),
        "samples": len(samples),
        "images": totals["n_images"],
        "cells_counted": totals["n_counted"],
        "cells_corrected": totals["n_corrected"],
        "samples_signed": int(samples.signed_by.notna().sum()),
        "samples_with_warnings": int((samples.warnings != "").sum()),
        "files_refused": totals["n_refused"],
        "files_loose": len(opened.snapshot_of([]).catalogue.loose),
        "screen": {verdict: int((samples.screen == verdict).sum()) for verdict in verdicts},
        "models": _models(samples),
        "waiting": {
            "images_pending": totals["n_pending"],
            "cells_to_review": totals["n_to_review"],
            "samples_to_review": int((samples.n_to_review > 0).sum()),
            "samples_to_reprocess": _n_outdated(samples),
            "reports": _n_reports_behind(opened),
            "removals": sum(name[0] != "." for name in directory.names(UNFINISHED_REMOVALS)),
        },
    }
