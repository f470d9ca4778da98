"""Store what the page sends: once however often it arrives, and never over a change that the sender has not seen."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat

from smearflow.errors import InputError
from smearflow.review.open_sample import OpenSample, Row
from smearflow.review.pictures import Pictures
from smearflow.review.sample_state import tag_of
from smearflow.storage import actions, editing, own_classes, reviewed_red_cells, reviewing
from smearflow.storage.index import Index

_TABLE_OF = {kind: table for table, kind in reviewed_red_cells.KIND_OF.items()}
_SAME_PLACE_PX = 1.0


class SeenCell(BaseModel):
    """A cell as the sender saw it: its place, and the value that the action replaces."""

    x: FiniteFloat
    y: FiniteFloat
    value: str | None


class Point(BaseModel):
    """A point of an image, in the file's pixels."""

    image: str
    x: FiniteFloat
    y: FiniteFloat


class Action(BaseModel):
    """One thing that a reviewer did. `tag` is the sender's own name for it."""

    tag: Annotated[str, Field(pattern=r"^[a-z0-9]{8,32}$")]
    who: str
    kind: Literal["label", "count", "remark", "red_cell", "platelet", "add", "comment", "sign", "undo"]
    cells: dict[str, str | None] = {}  # the new value, by the cell's id
    seen: dict[str, SeenCell] = {}
    value: str = ""  # the comment, or the tag of the action to undo
    base: str = ""  # the comment that it replaces, or the token of the result that is signed
    at: Point | None = None  # of the cell to add


@dataclass
class _Known:
    """What is in force in a sample, kept up to date by our own actions so that a key press reads next to nothing."""

    sample: OpenSample
    action_ids: set[str]
    tags: set[str]
    values: dict[tuple[str, str], str | None]  # by kind and the cell's id

    @classmethod
    def of(cls, sample: OpenSample) -> _Known:
        work = sample.work
        rows = work.loc[~work.undone & work["item"].notna(), ["kind", "item", "value"]]
        rows = rows.astype(object).where(rows.notna(), None)
        values = {(kind, item): value for kind, item, value in rows.itertuples(index=False)}
        action_ids = set(work.action_id.unique())
        return cls(sample, action_ids, set(map(tag_of, action_ids)), values)

    def still_holds(self) -> bool:
        snapshot = self.sample.snapshot
        same_images = Index(snapshot.directory).version() == snapshot.catalogue.reading.version
        return same_images and self.action_ids == set(actions.ids(snapshot.directory, self.sample.sample_id))


class Saver:
    """`open_sample` gives a sample as it is now, by its id."""

    def __init__(self, open_sample: Callable[[str], OpenSample], pictures: Pictures) -> None:
        self._open, self._pictures = open_sample, pictures
        self._known: _Known | None = None
        self._lock = threading.Lock()

    def _know(self, sample_id: str, *, afresh: bool) -> _Known:
        known = self._known
        if afresh or known is None or known.sample.sample_id != sample_id or not known.still_holds():
            known = self._known = _Known.of(self._open(sample_id))
        return known

    def _targets(self, sample: OpenSample, action: Action) -> dict[str, Row]:
        if action.kind not in _TABLE_OF:
            return sample.shapes
        found = sample.small_cells(_TABLE_OF[action.kind], [key.partition("@")[0] for key in action.cells])
        found = found.assign(content_hash=found.image_id.map(sample.images.content_hash))
        return {row["id"]: row for row in found[found.id.isin(action.cells)].to_dict("records")}

    def _cell_rows(self, known: _Known, action: Action) -> tuple[dict[str, editing.Row], list[str]]:
        """The rows to store by the cell's id, and the ids of the cells that are no longer as the sender saw them."""
        if action.cells.keys() != action.seen.keys():
            raise InputError("The request does not say how it saw each cell.")
        targets, classes = self._targets(known.sample, action), own_classes.read(known.sample.snapshot.directory)
        rows, conflicts = {}, []
        for key, value in action.cells.items():
            cell, seen = targets.get(key), action.seen[key]
            moved = cell is not None and abs(complex(cell["x"] - seen.x, cell["y"] - seen.y)) > _SAME_PLACE_PX
            if cell is None or moved or known.values.get((action.kind, key)) not in (seen.value, value):
                conflicts.append(key)
            elif action.kind == actions.LABEL:
                rows[key] = editing.label(cell, value, classes)
            elif action.kind == actions.COUNT:
                rows[key] = editing.count(cell, value)
            elif action.kind == actions.REMARK:
                rows[key] = editing.remark(cell, value)
            else:
                rows[key] = editing.red_cell_or_platelet(_TABLE_OF[action.kind], cell, value)
        return rows, conflicts

    def _sample_row(self, sample: OpenSample, action: Action) -> editing.Row:
        work = sample.snapshot.work
        if action.kind == actions.UNDO:
            action_id = next((key for key in work.action_id[~work.undone] if tag_of(key) == action.value), None)
            if action_id is None:
                raise InputError("That change was never stored, or is already undone.")
            return editing.undo(work, action_id, editing.name_of(action.who))
        if action.kind == actions.COMMENT:
            if (present := sample.row.comment.iloc[0]) not in (action.base, action.value):
                raise InputError(f"The comment was meanwhile changed to “{present}”. Yours was “{action.value}”.")
            return editing.comment(action.value)
        if action.kind == actions.SIGN:
            if action.base != sample.token:
                raise InputError("The sample changed while you were signing. Look at it again, and then sign.")
            return editing.sign(sample.snapshot, sample.row.iloc[0], sample.cells)
        if action.at is None:
            raise InputError("The request does not say where the cell is.")
        from smearflow.review import missed_cells  # the networks and numba load only when a cell is added

        return missed_cells.added_row(sample, self._pictures, action.at.image, action.at.x, action.at.y)

    def save(self, sample_id: str, action: Action) -> dict[str, object]:
        """Store an action, but for the cells that changed under the sender.

        Returns
        -------
        dict
            `stored`: whether the store now has the action. `conflicts`: the ids of the cells left out of it.
        """
        on_cells = action.kind not in (actions.ADD, actions.COMMENT, actions.SIGN, actions.UNDO)
        with self._lock:
            known = self._know(sample_id, afresh=not on_cells)
            if action.tag in known.tags:
                return {"stored": True, "conflicts": []}
            if on_cells:
                rows, conflicts = self._cell_rows(known, action)
            else:
                rows, conflicts, self._known = {"": self._sample_row(known.sample, action)}, [], None
            if rows:
                directory = known.sample.snapshot.directory
                action_id = reviewing.record(directory, {sample_id: list(rows.values())}, action.who, action.tag)
                known.action_ids.add(action_id)
                known.tags.add(action.tag)
                known.values |= {(action.kind, key): action.cells.get(key) for key in rows}
            return {"stored": bool(rows), "conflicts": conflicts}
