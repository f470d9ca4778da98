"""A snapshot's table of samples: the differential, the screen, the red cells and what the sample sheet said."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.cell_types import IMMATURE
from smearflow.differential import counting, red_cells, sheet_values
from smearflow.differential.settings import Settings
from smearflow.errors import InputError
from smearflow.segmentation.quality import NO_SMEAR
from smearflow.storage import batches, laboratory, reviewed_red_cells, schemas, screening, sheet_columns, signoffs
from smearflow.storage.snapshot import DUPLICATE, Snapshot

_FIRST = ["sample", "n_counted", "blast_pct", "blast_low", "blast_high", "screen", "reasons", "n_to_review"]
_MOST_UNFIT_REGIONS = 0.25


def _per_sample(rows: pd.DataFrame, ids: pd.Index) -> np.ndarray:
    return np.bincount(ids.get_indexer(rows.sample_id), minlength=len(ids))


def _listed(rows: pd.DataFrame, column: str, ids: pd.Index) -> pd.Series:
    """Each sample's distinct values of a column, as one text."""
    values: dict[str, set[str]] = {key: set() for key in ids}
    for key, value in set(zip(rows.sample_id.tolist(), rows[column].tolist(), strict=True)):
        if isinstance(value, str) and value:
            values[key].add(value)
    return pd.Series([", ".join(sorted(found)) for found in values.values()], ids, "str")


def _unfit_images(done: pd.DataFrame) -> pd.DataFrame:
    """A slide is unfit as a whole, or when a good part of the regions that hold any smear are."""
    judged = done.loc[(done.region == 0) | (done.problem != NO_SMEAR), ["sample_id", "image_id", "region", "problem"]]
    faulty = judged.problem != ""
    mostly_faulty = faulty.groupby(judged.image_id).transform("mean") > _MOST_UNFIT_REGIONS
    return judged[faulty & ((judged.region == 0) | mostly_faulty)].drop_duplicates("image_id")


def _unread_images(done: pd.DataFrame, unfit: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """Images that may hide a cell: they gave none, and are unfit or are an analyser's pictures of one."""
    read = cells.image_id[cells.counted | cells["repeat"] | cells.corrected_by.notna()]
    empty = done[(done.region == 0) & ~done.image_id.isin(read)]
    sizes = zip(empty.width, empty.height, 1 / empty.pixel_size_um, strict=True)
    of_one_cell = np.array([counting.is_analyser_sized(*size) for size in sizes], bool)
    return empty[empty.image_id.isin(unfit.image_id) | of_one_cell]


def _image_counts(snapshot: Snapshot, cells: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    rows, done = snapshot.rows[["sample_id", "region", "status"]], snapshot.with_results
    files, unfit = rows[rows.region == 0], _unfit_images(done)
    cells = cells[["sample_id", "image_id", "counted", "repeat", "corrected_by"]]
    reviewed = cells.corrected_by.notna()
    return pd.DataFrame(
        {
            "n_images": _per_sample(files[files.status == schemas.OK], ids),
            "n_duplicates": _per_sample(files[files.status == DUPLICATE], ids),
            "n_refused": _per_sample(rows[rows.status == schemas.REFUSED], ids),
            "n_pending": _per_sample(rows[rows.status == schemas.PENDING], ids),
            "n_unfit_images": _per_sample(unfit, ids),
            "n_unread_images": _per_sample(_unread_images(done, unfit, cells), ids),
            "n_unfit_cells": _per_sample(cells[cells.counted & ~reviewed & cells.image_id.isin(unfit.image_id)], ids),
            "n_corrected": _per_sample(cells[reviewed], ids),
            "image_problems": _listed(unfit, "problem", ids),
            "pixel_size_um": done.groupby("sample_id").pixel_size_um.median().reindex(ids),
            "pixel_size_source": _listed(done, "pixel_size_source", ids),
        },
        ids,
    )


def _confirmed(matched: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """A confirmed blast or promyelocyte flags its sample even if it is not counted, or no longer has a cell."""
    return pd.DataFrame(
        {f"n_confirmed_{name}": _per_sample(matched[matched.label == name], ids) for name in IMMATURE}, ids
    )


def _sheet_values(snapshot: Snapshot, ids: pd.Index) -> pd.DataFrame:
    """What the screen takes from the sample sheet. A value that an old store holds and that means nothing is null."""
    values = np.full((len(ids), len(sheet_values.READERS)), np.nan)
    for row, key in enumerate(ids):
        said = snapshot.attributes.get(key, {})
        for column, (name, read) in enumerate(sheet_values.READERS.items()):
            if name in said:
                with suppress(InputError):
                    values[row, column] = read(said[name])
    return pd.DataFrame(values, ids, list(sheet_values.READERS))


def _provenance(snapshot: Snapshot, table: pd.DataFrame) -> pd.DataFrame:
    done, ids = snapshot.with_results, table.index
    classified = done[["sample_id", "type_batch"]].dropna().drop_duplicates()
    seconds = classified.type_batch.map(batches.written_at).groupby(classified.sample_id).max().reindex(ids)
    settings = laboratory.read(snapshot.directory)
    whose = "built-in" if settings == Settings(report=settings.report) else laboratory.FILE
    return pd.DataFrame(
        {
            "limits": table.ranges + f" ({whose})",
            "model": _listed(done, "model", ids),
            "model_version": _listed(done, "model_version", ids),
            "analysed_at": pd.to_datetime(seconds.astype(float), unit="s", utc=True).dt.as_unit("us"),
        }
    )


def _red_cells(snapshot: Snapshot, images: pd.DataFrame) -> pd.DataFrame:
    done = snapshot.with_results.assign(red_tallies=reviewed_red_cells.tallies(snapshot)).dropna(subset="red_tallies")
    flat = pc.list_flatten(pa.array(done.red_tallies, pa.list_(pa.float32()))).to_numpy()
    sums = np.zeros((len(images), len(red_cells.TALLIES)))
    np.add.at(sums, images.index.get_indexer(done.sample_id), flat.reshape(-1, len(red_cells.TALLIES)))
    tallies = pd.DataFrame(sums, images.index, red_cells.TALLIES)
    return red_cells.summary(tallies, images.pixel_size_source.str.contains("estimated"))


def derive(snapshot: Snapshot, cells: pd.DataFrame, matched: pd.DataFrame) -> pd.DataFrame:
    """Make the table that `Store.samples` gives, less the sample sheet's columns.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        Its cells, with their corrections.
    matched : DataFrame
        Its corrections, with `sample_id` and `label`.

    Returns
    -------
    DataFrame
        A row for each sample.
    """
    names = snapshot.rows.drop_duplicates("sample_id").set_index("sample_id")["sample"].astype("str")
    ids = names.index
    known = pd.concat([_image_counts(snapshot, cells, ids), _confirmed(matched, ids)], axis=1)
    screened = screening.judged(snapshot, cells, pd.concat([known, _sheet_values(snapshot, ids)], axis=1))
    table = pd.concat(
        [
            names,
            screened,
            known,
            _red_cells(snapshot, known),
            _provenance(snapshot, screened),
            snapshot.warnings.reindex(ids),
            snapshot.revisions.reindex(ids).rename("revision"),
        ],
        axis=1,
    )
    table = pd.concat([table, signoffs.sample_columns(snapshot, cells, table)], axis=1)
    table = table.copy().rename_axis("sample_id").reset_index()
    return table[_FIRST + [name for name in table if name not in _FIRST]]


def with_attributes(samples: pd.DataFrame, snapshot: Snapshot) -> pd.DataFrame:
    """Add the sample sheet's other columns. One that has the name of ours is prefixed with `sheet_`."""
    said = sheet_columns.table(snapshot.attributes, samples.sample_id)
    return pd.concat([samples, said.rename(columns=lambda name: f"sheet_{name}" if name in samples else name)], axis=1)
