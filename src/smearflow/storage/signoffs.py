"""Sign-offs: the result that a person signed is kept, and a sample says whether it still has that result."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from smearflow.storage import actions
from smearflow.storage.snapshot import Snapshot

NEW, IN_REVIEW, SIGNED, CHANGED = "new", "in_review", "signed", "changed"
COLUMNS = ["review_state", "signed_by", "signed_at", "last_signed_by", "last_signed_at", "comment", "own_classes"]
_TIME = "datetime64[us, UTC]"
_SIGNED_FIGURES = ("screen", "n_images", "n_refused", "n_pending", "n_to_review", "n_red_cells")
# Warnings can name other samples, which must leave no trace when they are removed.
_NOT_KEPT = ["warnings", "review_state", "signed_by", "signed_at", "last_signed_by", "last_signed_at"]
_KEPT_OF_CELLS = ["x", "y", "label", "own_class", "counted", "model_label", "corrected_by", "remark"]


def _in_force(work: pd.DataFrame) -> pd.DataFrame:
    return work[~work.undone & (work.kind != actions.UNDO)]


def fingerprint(sample: Mapping[Any, Any], cells: pd.DataFrame, work: pd.DataFrame) -> str:
    """A digest of what a signature vouches for: the verdict, the counts, the red cells and people's own actions.

    Wording, names and model versions are left out, so reprocessing that changes no figure leaves a signature standing.

    Parameters
    ----------
    sample : mapping
        The sample's row.
    cells, work : DataFrame
        Its cells, and its rows of `actions.read`.
    """
    figures = {name: str(sample.get(name)) for name in _SIGNED_FIGURES}
    for name, value in sample.items():
        is_figure = name.endswith("_abs") or (name.startswith("red_") and name.endswith("_pct"))
        if is_figure and isinstance(value, float) and value > 0:
            figures[name] = f"{value:.1f}"
    counted = cells[cells.counted]
    counts = counted.own_class.fillna(counted.label).value_counts().to_dict()
    in_force = _in_force(work)
    action_ids = sorted(set(in_force.action_id[in_force.kind != actions.SIGN]))
    return hashlib.sha256(json.dumps([figures, counts, action_ids], sort_keys=True).encode()).hexdigest()


def result(snapshot: Snapshot, sample: pd.Series, cells: pd.DataFrame) -> str:
    """What is kept with a signature, as JSON: the sample's row and each cell's place and label."""
    hashes = snapshot.with_results.groupby("image_id").content_hash.first()
    kept = cells[_KEPT_OF_CELLS].assign(content_hash=cells.image_id.map(hashes))
    row = sample.drop(_NOT_KEPT, errors="ignore")
    return json.dumps(
        {
            "sample": json.loads(row.to_json(date_format="iso")),
            "cells": json.loads(kept.to_json(orient="records")),
        }
    )


def _review_of(sample: Mapping[Any, Any], cells: pd.DataFrame, work: pd.DataFrame) -> dict[str, object]:
    in_force = _in_force(work)
    comments, signatures = in_force[in_force.kind == actions.COMMENT], in_force[in_force.kind == actions.SIGN]
    found: dict[str, object] = {"review_state": IN_REVIEW if len(in_force) else NEW}
    if len(comments):
        found["comment"] = comments.value.iloc[-1]
    if len(signatures):
        found |= {"review_state": CHANGED, "last_signed_by": signatures.who.iloc[-1]}
        found["last_signed_at"] = signatures.when.iloc[-1]
        standing = signatures[signatures.value == fingerprint(sample, cells, work)]
        if len(standing):
            found |= {"review_state": SIGNED, "signed_by": standing.who.iloc[-1], "signed_at": standing.when.iloc[-1]}
    return found


def sample_columns(snapshot: Snapshot, cells: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """What people's work adds to `samples()`.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        The snapshot's cells, as `cells()` gives them.
    table : DataFrame
        The samples' other columns, indexed by `sample_id`.

    Returns
    -------
    DataFrame
        `COLUMNS`. `signed_by` and `signed_at` are null unless the present result is the signed one. `own_classes` is
        JSON: the number of counted cells of each of the laboratory's classes.
    """
    rows: dict[Any, dict[str, object]] = {sample_id: {} for sample_id in table.index}
    for sample_id, work in snapshot.work[snapshot.work.sample_id.isin(table.index)].groupby("sample_id"):
        sample = table.loc[[sample_id]].to_dict("records")[0]
        rows[sample_id] = _review_of(sample, cells[cells.sample_id == sample_id], work)
    for sample_id, own in cells[cells.counted & cells.own_class.notna()].groupby("sample_id"):
        counts = own.own_class.value_counts().sort_index().to_dict()
        rows[sample_id]["own_classes"] = json.dumps(counts, ensure_ascii=False)
    found = pd.DataFrame(list(rows.values()), table.index, COLUMNS, dtype=object)
    found = found.astype({name: _TIME if name.endswith("_at") else "str" for name in COLUMNS})
    return found.fillna({"review_state": NEW, "comment": "", "own_classes": "{}"})


def kept(work: pd.DataFrame) -> pd.DataFrame:
    """A row for each signature in force: who, when, the sample's row as it was signed, and `cells`, a DataFrame."""
    rows = []
    for signature in work[(work.kind == actions.SIGN) & ~work.undone].to_dict("records"):
        signed = json.loads(signature["details"])
        rows.append(
            {"action_id": signature["action_id"], "signed_by": signature["who"], "signed_at": signature["when"]}
            | signed["sample"]
            | {"cells": pd.DataFrame(signed["cells"], columns=["content_hash", *_KEPT_OF_CELLS])}
        )
    return pd.DataFrame(rows, columns=None if rows else ["action_id", "signed_by", "signed_at", "sample", "sample_id"])
