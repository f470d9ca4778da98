"""What the page of a sample is told: its result, its cells as the model gave them, and people's actions."""

import json
import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from smearflow.cell_types import NOT_WHITE
from smearflow.differential.counts import WHITE_GROUPS
from smearflow.images import regions
from smearflow.report.rendering import words
from smearflow.review import palette
from smearflow.review.open_sample import OpenSample
from smearflow.review.plain import Record, data_url, records
from smearflow.storage import actions, own_classes, placement, reviewed_cells, reviewed_red_cells, schemas

_MOST_REFUSED = 50
_SUMMARY = [
    *("sample", "patient", "screen", "urgent", "reasons", "warnings", "red_findings", "n_counted", "n_corrected"),
    *("n_to_review", "review_state", "signed_by", "signed_at"),
]
_OF_AN_IMAGE = ["image_id", "path", "width", "height", "pixel_size_um", "pixel_size_source", "kind", "problem"]
_NUMBER = re.compile(r"\d+")
_BY_A_PERSON = (actions.DUPLICATE, actions.NOT_A_CELL)


def tag_of(action_id: str) -> str:
    """The name under which the page knows an action: the end of its id."""
    return action_id.partition("-")[2]


def _differential(sample: Record) -> Iterator[Record]:
    immature_first = sorted(WHITE_GROUPS, key=lambda group: (group != "blast", group != "immature_granulocyte"))
    for group in (*immature_first, actions.OTHER):
        if group != actions.OTHER or sample["n_other"]:
            shares = {name: sample[f"{group}_{name}"] for name in ("pct", "low", "high")}
            yield {"title": words(group), "n": sample[f"n_{group}"]} | shares
    yield {"title": "white cells", "n": sample["n_counted"], "total": True}
    for name in NOT_WHITE:
        if sample[f"n_{name}"]:
            yield {"title": words(name), "n": sample[f"n_{name}"]}
    for name, count in json.loads(sample["own_classes"]).items():
        yield {"title": f"of these, {name}", "n": count, "part": True}


def summary(sample: Record) -> Record:
    """What the page shows of a row of `samples()`, or of a signed copy of one."""
    return {name: sample.get(name) for name in _SUMMARY} | {"differential": list(_differential(sample))}


def _cells(sample: OpenSample) -> pd.DataFrame:
    cells = sample.cells
    centres = sample.crop_centres.reindex(cells.cell_id).set_axis(cells.index)
    classes = own_classes.read(sample.snapshot.directory)
    return pd.DataFrame(
        {
            "id": cells.cell_id,
            "image": cells.image_id,
            "x": cells.x.round(1),
            "y": cells.y.round(1),
            "cropX": centres.crop_x.round(1),
            "cropY": centres.crop_y.round(1),
            "model": cells.custom_label.where(cells.custom_label.isin(classes), cells.model_label),
            "confidence": cells.confidence,
            "suspicion": cells.p_blast + cells.p_promyelocyte,
            "toReview": cells.to_review,
            "unfamiliar": cells.unfamiliar,
            "added": cells.added,
            "why": cells.why_not_counted.mask(cells.why_not_counted.isin(_BY_A_PERSON), ""),
        }
    )


def _actions(sample: OpenSample) -> list[Record]:
    found: dict[str, Record] = {}
    for row in records(sample.work[["action_id", "kind", "who", "when", "value", "item", "content_hash", "details"]]):
        header = {name: row[name] for name in ("kind", "who", "when")}
        action = found.setdefault(row["action_id"], header | {"tag": tag_of(row["action_id"]), "cells": {}})
        if row["item"]:
            action["cells"][row["item"]] = row["value"]
        elif row["content_hash"]:
            action.setdefault("unplaced", []).append(row["value"])
        elif row["kind"] == actions.SIGN:
            action["result"] = summary(json.loads(row["details"])["sample"])
        else:
            action["value"] = tag_of(row["value"]) if row["kind"] == actions.UNDO else row["value"]
    return list(found.values())


def _images(sample: OpenSample) -> list[Record]:
    """Those in which the segmenter gave no cell to count come first, since a missed one is likeliest there."""
    images = sample.images[_OF_AN_IMAGE]
    natural = [_NUMBER.sub(lambda number: number.group().zfill(12), path) for path in images.path.tolist()]
    images = images.iloc[np.argsort(natural)]
    counted = sample.cells[sample.cells.counted]
    with_cells = set(counted.image_id[~counted.added].tolist())
    images = images.iloc[np.argsort([key in with_cells for key in images.image_id.tolist()], kind="stable")]
    return records(
        pd.DataFrame(
            {
                "id": images.image_id,
                "path": images.path,
                "width": images.width,
                "height": images.height,
                "nm": 1000 * images.pixel_size_um,
                "estimated": images.pixel_size_source == "estimated",
                "slide": images.kind != regions.IMAGE,
                "problem": images.problem,
                "n": counted.image_id.value_counts().reindex(images.index, fill_value=0),
            }
        )
    )


def refused(files: pd.DataFrame) -> Record:
    """The number of some refused files, and the first of them with their causes."""
    return {"n": len(files), "listed": records(files[["path", "reason"]].head(_MOST_REFUSED))}


def _orphans(sample: OpenSample) -> list[Record]:
    if placement.of(sample.snapshot).rows.cell_id.notna().all():
        return []
    labels = reviewed_cells.labels(sample.snapshot)
    labels = labels[labels.cell_id.isna()]
    shown = labels.assign(label=labels.own_class.fillna(labels.label), picture=list(map(data_url, labels.crop)))
    return records(shown[["picture", "label", "who", "when"]])


def state(sample: OpenSample) -> Record:
    """Everything that the page needs to draw a sample, but for the pictures."""
    cells, rows = _cells(sample), sample.snapshot.rows
    classes = palette.white_cells(own_classes.read(sample.snapshot.directory), set(cells.model.unique()))
    classified = sample.cells[sample.cells.corrected_by.notna() & ~sample.cells.counted]
    return {
        "edition": sample.edition,
        "summary": summary(records(sample.row)[0]),
        "cells": records(cells),
        "actions": _actions(sample),
        "images": [image | {"um": image["nm"] / 1000} for image in _images(sample)],
        "refused": refused(rows[rows.status == schemas.REFUSED]),
        "orphans": _orphans(sample),
        "uncounted": classified.cell_id[~classified.why_not_counted.isin(_BY_A_PERSON)].tolist(),
        "classes": {"cells": classes} | {table: palette.small_cells(table) for table in reviewed_red_cells.CHOICES},
        "whyNotCounted": reviewed_cells.WHY_NOT_COUNTED,
    }


def small_cells(sample: OpenSample, table: str, limit: int) -> Record:
    """For the galleries of `red_cells` or `platelets`: up to `limit` of each class, and all that people worked on.

    Red cells that touch others are left out, as they are of the shapes' shares.
    """
    found = sample.small_cells(table)
    worked_on = found.id.isin(sample.work["item"])
    if table == "red_cells":
        found = found.assign(model=found.counted_as)[found.free | worked_on]
    else:
        names = {True: reviewed_red_cells.CLUMP, False: reviewed_red_cells.PLATELET}
        found = found.assign(model=found.in_clump.map(names))
    shown = worked_on[found.index] | (found.groupby("model").cumcount() < limit)
    items = found[shown].rename(columns={"image_id": "image"}).astype({"diameter_um": float})
    return {
        "items": records(items[["id", "image", "x", "y", "model", "diameter_um"]]),
        "more": found.model[~shown].value_counts().to_dict(),
    }
