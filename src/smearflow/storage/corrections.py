"""People's corrections: immutable files, one per action, which nothing overwrites."""

import uuid
from datetime import UTC, datetime
from functools import lru_cache

import cv2
import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.arrays import Array
from smearflow.storage import schemas
from smearflow.storage.directory import StoreDirectory

NOT_A_CELL = "not_a_cell"


def _append(directory: StoreDirectory, rows: list[dict[str, object]], who: str) -> str:
    now = datetime.now(UTC)
    action_id = f"{now:%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}"
    stamped = [row | {"action_id": action_id, "who": who, "when": now} for row in rows]
    directory.put_table(f"corrections/{action_id}.parquet", pa.Table.from_pylist(stamped, schemas.CORRECTIONS))
    return action_id


def _polygon(outline: Array) -> Array:
    return np.asarray(outline, np.float32).reshape(-1, 2)


def holds(outline: Array, x: float, y: float) -> bool:
    return bool(cv2.pointPolygonTest(_polygon(outline), (float(x), float(y)), False) >= 0)


def _inner_point(outline: Array, x: float, y: float) -> tuple[float, float]:
    """The centroid, unless the cell curls round it."""
    if holds(outline, x, y):
        return x, y
    corners = _polygon(outline)
    candidates = [
        (corners[i] + corners[i - len(corners) // parts]) / 2 for i in range(len(corners)) for parts in (2, 4)
    ]
    best = max(candidates, key=lambda point: cv2.pointPolygonTest(corners, point.tolist(), True))
    return float(best[0]), float(best[1])


def record(directory: StoreDirectory, cells: pd.DataFrame, who: str) -> str:
    """Store each cell's `label` against a point inside it. Returns the id that `undo` takes."""
    rows = []
    for cell in cells.to_dict("records"):
        x, y = _inner_point(cell["outline"], cell["x"], cell["y"])
        rows.append({name: cell[name] for name in ("image_id", "content_hash", "label", "crop")} | {"x": x, "y": y})
    return _append(directory, rows, who)


def undo(directory: StoreDirectory, action_id: str, who: str) -> None:
    _append(directory, [{"undoes": action_id}], who)


@lru_cache(100_000)
def _action(directory: StoreDirectory, name: str) -> pa.Table:
    return directory.get_table(f"corrections/{name}")


def newest(matched: pd.DataFrame) -> pd.DataFrame:
    """Of corrections with their `cell_id`, oldest first: the last one for each cell, or for each point outside any."""
    point = matched.image_id + matched.x.astype("str") + "," + matched.y.astype("str")
    return matched[~matched.cell_id.fillna(point).duplicated(keep="last")]


def in_force(directory: StoreDirectory) -> pd.DataFrame:
    """The corrections that were not undone, oldest first."""
    tables = [
        _action(directory, name)
        for name in directory.names("corrections")
        if name.endswith(".parquet") and name[0] != "."
    ]
    rows: pd.DataFrame = pa.concat_tables([schemas.CORRECTIONS.empty_table(), *tables]).to_pandas()
    return (
        rows[rows.undoes.isna() & ~rows.action_id.isin(rows.undoes.dropna())]
        .drop(columns="undoes")
        .reset_index(drop=True)
    )
