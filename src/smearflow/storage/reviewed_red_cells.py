"""Apply people's corrections to red cells and platelets."""

import numpy as np
import pandas as pd

from smearflow.differential import red_cells
from smearflow.red_cells import SHAPES
from smearflow.storage import actions, batches, placement, schemas
from smearflow.storage.actions import NOT_A_CELL
from smearflow.storage.snapshot import Snapshot

PLATELET, CLUMP = "platelet", "platelet_clump"
KIND_OF = {"red_cells": actions.RED_CELL, "platelets": actions.PLATELET}
CHOICES = {"red_cells": (*SHAPES, NOT_A_CELL), "platelets": (PLATELET, CLUMP, NOT_A_CELL)}
_REACH_UM = {"red_cells": 2.5, "platelets": 1.0}  # how far a centre may move when the image is segmented again


def placed(snapshot: Snapshot, table: str, found: pd.DataFrame) -> pd.DataFrame:
    """The work on a table's objects, oldest first, with `position`: the row of `found` that each speaks of.

    Parameters
    ----------
    snapshot : Snapshot
    table : {"red_cells", "platelets"}
    found : DataFrame
        With `image_id`, `x` and `y`.
    """
    work = placement.on_images(snapshot, (KIND_OF[table],))
    positions = np.full(len(work), -1)
    if len(work):
        size_um = snapshot.with_results.groupby("image_id").pixel_size_um.first().to_dict()
        of_image, points = found.groupby("image_id").indices, (found.x + 1j * found.y).to_numpy()
        for at, (image_id, x, y) in enumerate(zip(work.image_id, work.x, work.y, strict=True)):
            members = np.asarray(of_image.get(image_id, []), int)
            distance_um = np.abs(points[members] - complex(x, y)) * size_um[image_id]
            if len(members) and distance_um.min() <= _REACH_UM[table]:
                positions[at] = members[distance_um.argmin()]
    return work.assign(position=positions)[positions >= 0]


def corrected(snapshot: Snapshot, table: str, found: pd.DataFrame) -> pd.DataFrame:
    """As `apply`, with every row kept, and the person's answer in `given`."""
    work = placed(snapshot, table, found)
    newest = work[~work.undone].drop_duplicates("position", keep="last").dropna(subset="value")
    newest = newest.set_index("position").reindex(range(len(found))).set_axis(found.index)
    given = newest.value
    found = found.assign(given=given, corrected_by=newest.who)
    if table == "platelets":
        return found.assign(in_clump=found.in_clump.where(given.isna(), given == CLUMP))
    return found.assign(
        label=given.fillna(found.label), counted_as=given.fillna(found.counted_as), free=found.free | given.notna()
    )


def apply(snapshot: Snapshot, table: str, found: pd.DataFrame) -> pd.DataFrame:
    """Red cells or platelets as people left them, with `corrected_by`, and without those that are no cell.

    Parameters
    ----------
    snapshot : Snapshot
    table : {"red_cells", "platelets"}
    found : DataFrame
        The batch table's rows, with `image_id`.
    """
    found = corrected(snapshot, table, found)
    return found[found.given != NOT_A_CELL].drop(columns="given").reset_index(drop=True)


def stored(snapshot: Snapshot, table: str, rows: pd.DataFrame) -> pd.DataFrame:
    """The model's red cells or platelets in some index rows, with `image_id`, and `row`: the position in `rows`."""
    columns = [name for name in schemas.TABLES[table][1].names if name not in (*schemas.SOURCE, "radii")]
    found: pd.DataFrame = batches.gather(snapshot.directory, table, rows, columns).to_pandas()
    return found.assign(image_id=rows.image_id.to_numpy(object)[found.row])


def tallies(snapshot: Snapshot) -> pd.Series:
    """`red_tallies` of `snapshot.with_results`, counted again for the images that have corrections."""
    done = snapshot.with_results
    touched = placement.on_images(snapshot, tuple(KIND_OF.values())).image_id
    rows = done[done.image_id.isin(touched) & done.red_tallies.notna()]
    if not len(rows):
        return done.red_tallies
    tables = [apply(snapshot, table, stored(snapshot, table, rows)) for table in KIND_OF]
    result = done.red_tallies.to_dict()
    for position, index in enumerate(rows.index):
        own = [table[table.row == position] for table in tables]
        red, platelets = ({name: table[name].to_numpy() for name in table} for table in own)
        result[index] = np.array(red_cells.tally(red, platelets), np.float32)
    return pd.Series(result, dtype=object)
