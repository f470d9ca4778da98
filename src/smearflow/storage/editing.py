"""Check what a person asks for, and turn it into the rows of an action. `actions.append` stores them."""

import json
from collections.abc import Mapping
from typing import Any

import pandas as pd

from smearflow.cell_types import LABELS
from smearflow.errors import InputError
from smearflow.storage import actions, polygons, reviewed_red_cells, signoffs
from smearflow.storage.actions import NOT_A_CELL
from smearflow.storage.snapshot import Snapshot

Row = dict[str, object]
Cell = Mapping[Any, Any]  # `content_hash`, `x`, `y` and, of a white cell, `outline` and `crop`
_LONGEST_NAME, _LONGEST_REMARK, _LONGEST_COMMENT = 100, 200, 5000


def _text(text: str, what: str, longest: int) -> str:
    if len(text) > longest:
        raise InputError(f"{what} can have {longest} characters, and this has {len(text)}.")
    return text.strip()


def name_of(who: str) -> str:
    """A person's name as it is stored. A blank one is refused."""
    if not who.strip():
        raise InputError("Give the reviewer's name: every change is kept with who made it.")
    return _text(" ".join(who.split()), "A name", _LONGEST_NAME)


def _on(cell: Cell, kind: str, value: str | None) -> Row:
    x, y = polygons.inner_point(cell["outline"], cell["x"], cell["y"]) if "outline" in cell else (cell["x"], cell["y"])
    return {"kind": kind, "content_hash": cell["content_hash"], "x": float(x), "y": float(y), "value": value}


def label(cell: Cell, name: str | None, classes: Mapping[str, str | None]) -> Row:
    """Give a cell a built-in type, one of `classes` or `not_a_cell`. None returns it to unreviewed."""
    if name is None:
        return _on(cell, actions.LABEL, None)
    if name in classes:
        return _on(cell, actions.LABEL, classes[name] or actions.OTHER) | {"own_class": name, "crop": cell["crop"]}
    if name not in (*LABELS, NOT_A_CELL):
        raise InputError(f"{name!r} is no cell type. Choose among {', '.join((*LABELS, *classes))} and not_a_cell.")
    return _on(cell, actions.LABEL, name) | {"crop": cell["crop"]}


def count(cell: Cell, counted_as: str | None) -> Row:
    """Make a cell `counted` or a `duplicate`. None leaves it to the counting rule."""
    if counted_as not in (actions.COUNTED, actions.DUPLICATE, None):
        raise InputError(f"A cell is counted or a duplicate, not {counted_as!r}.")
    return _on(cell, actions.COUNT, counted_as)


def remark(cell: Cell, text: str | None) -> Row:
    """Replace a cell's remark. An empty one takes it away."""
    return _on(cell, actions.REMARK, _text(text or "", "A remark", _LONGEST_REMARK) or None)


def add(cell: Cell, tables: Mapping[str, Mapping[str, object]]) -> Row:
    """Add a cell that the segmenter missed. `tables` has its row of each batch table, as plain values."""
    return _on(cell, actions.ADD, "added") | {"crop": cell["crop"], "details": json.dumps(tables)}


def red_cell_or_platelet(table: str, cell: Cell, name: str | None) -> Row:
    """Classify a row of `red_cells` or of `platelets`. None returns it to unreviewed."""
    choices = reviewed_red_cells.CHOICES[table]
    if name is not None and name not in choices:
        raise InputError(f"{name!r} is not among {', '.join(choices)}.")
    return _on(cell, reviewed_red_cells.KIND_OF[table], name)


def comment(text: str) -> Row:
    """Replace the comment on a sample."""
    return {"kind": actions.COMMENT, "value": _text(text, "A comment", _LONGEST_COMMENT)}


def sign(snapshot: Snapshot, sample: pd.Series, cells: pd.DataFrame) -> Row:
    """Sign the result of a snapshot's one sample, whose row and cells are given."""
    if sample.n_pending:
        raise InputError(f"{sample['sample']} cannot be signed yet: {sample.n_pending} images are not analysed.")
    if sample.n_to_review:
        raise InputError(
            f"{sample['sample']} cannot be signed yet: first classify its {sample.n_to_review} cells to review."
        )
    fingerprint = signoffs.fingerprint(sample.to_dict(), cells, snapshot.work)
    return {"kind": actions.SIGN, "value": fingerprint, "details": signoffs.result(snapshot, sample, cells)}


def undo(work: pd.DataFrame, action_id: str, who: str) -> Row:
    """Take back an action of `work`. Undoing an undo brings its action back."""
    rows = work[(work.action_id == action_id) & ~work.undone]
    if not len(rows):
        raise InputError(f"The store has no correction {action_id!r} in force.")
    first = rows.iloc[0]
    while first.kind == actions.UNDO and (work.action_id == first.value).any():
        first = work[work.action_id == first.value].iloc[0]
    if first.kind == actions.SIGN and first.who.casefold() != who.casefold():
        raise InputError(f"Only {first.who} can withdraw or restore that signature.")
    return {"kind": actions.UNDO, "value": action_id}
