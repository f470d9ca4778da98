"""A snapshot's table of samples: the differential, the screen, the red cells and what the sample sheet said."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.differential import counts, red_cells, screen
from smearflow.segmentation.quality import NO_SMEAR
from smearflow.storage import corrections, schemas
from smearflow.storage.snapshot import DUPLICATE, Snapshot

_FIRST = ["sample", "n_counted", "blast_pct", "blast_low", "blast_high", "screen", "reasons"]


def _image_counts(snapshot: Snapshot, cells: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    rows, done = snapshot.rows, snapshot.with_results
    files = rows[rows.region == 0]
    # A slide is unfit as a whole, or when a good part of the regions that hold any smear are.
    judged = done.loc[(done.region == 0) | (done.problem != NO_SMEAR), ["sample_id", "image_id", "region", "problem"]]
    faulty = judged.problem != ""
    unfit = judged[faulty & ((judged.region == 0) | (faulty.groupby(judged.image_id).transform("mean") > 0.25))]
    unfit = unfit.drop_duplicates("image_id")

    def per_sample(chosen: pd.DataFrame) -> pd.Series:
        return chosen.sample_id.value_counts().reindex(ids, fill_value=0)

    def listed(chosen: pd.DataFrame, column: str) -> pd.Series:
        distinct = chosen[["sample_id", column]].dropna().drop_duplicates().sort_values(column)
        return distinct.groupby("sample_id")[column].agg(", ".join).reindex(ids).fillna("").astype("str")

    return pd.DataFrame(
        {
            "n_images": per_sample(files[files.status == schemas.OK]),
            "n_duplicates": per_sample(files[files.status == DUPLICATE]),
            "n_refused": per_sample(rows[rows.status == schemas.REFUSED]),
            "n_pending": per_sample(rows[rows.status == schemas.PENDING]),
            "n_unfit_images": per_sample(unfit),
            "n_unfit_cells": per_sample(cells[cells.counted & cells.image_id.isin(unfit.image_id)]),
            "n_corrected": per_sample(cells[cells.corrected_by.notna()]),
            "image_problems": listed(unfit, "problem"),
            "pixel_size_um": done.groupby("sample_id").pixel_size_um.median().reindex(ids),
            "pixel_size_source": listed(done, "pixel_size_source"),
        }
    )


def _confirmed_blasts(matched: pd.DataFrame, ids: pd.Index) -> pd.Series:
    """A confirmed blast flags its sample even if it is not counted, or no longer has a cell."""
    latest = corrections.newest(matched)
    return latest[latest.label == "blast"].sample_id.value_counts().reindex(ids, fill_value=0)


def derive(snapshot: Snapshot, cells: pd.DataFrame, matched: pd.DataFrame) -> pd.DataFrame:
    names = snapshot.rows.drop_duplicates("sample_id").set_index("sample_id")["sample"]
    ids, done = names.index, snapshot.with_results.dropna(subset="red_tallies")
    table = pd.concat([counts.differential(cells, ids), _image_counts(snapshot, cells, ids)], axis=1)
    table["n_confirmed_blast"] = _confirmed_blasts(matched, ids)
    verdicts = np.array([screen.screen(row) for row in table.to_dict("records")], object).reshape(-1, 2)
    flat = pc.list_flatten(pa.array(done.red_tallies, pa.list_(pa.float32()))).to_numpy()
    tallies = pd.DataFrame(flat.reshape(-1, len(red_cells.TALLIES)).astype(float), columns=red_cells.TALLIES)
    tallies = tallies.groupby(done.sample_id.to_numpy()).sum().reindex(ids, fill_value=0.0)
    front = pd.DataFrame({"sample": names, "screen": verdicts[:, 0], "reasons": verdicts[:, 1]}, ids, dtype="str")
    table = pd.concat(
        [front, table, red_cells.summary(tallies, table.pixel_size_source.str.contains("estimated"))], axis=1
    )
    table = table.assign(revision=snapshot.revisions).reset_index()
    return table[_FIRST + [name for name in table if name not in _FIRST]]


def with_attributes(samples: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Add the sample sheet's other columns. One that has the name of ours is prefixed with `sheet_`."""
    said = pd.DataFrame([snapshot.attributes.get(key, {}) for key in samples.sample_id], samples.index, dtype="str")
    return pd.concat([samples, said.rename(columns=lambda name: f"sheet_{name}" if name in samples else name)], axis=1)
