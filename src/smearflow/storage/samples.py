"""A snapshot's table of samples: the differential, the screen, the red cells and what the sample sheet said."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from smearflow.cell_types import IMMATURE
from smearflow.classification import sample_model
from smearflow.differential import red_cells, sheet_values
from smearflow.differential.settings import Settings
from smearflow.storage import (
    batches,
    image_counts,
    laboratory,
    reviewed_red_cells,
    scores,
    screening,
    sheet_columns,
    signoffs,
)
from smearflow.storage.snapshot import Snapshot

_FIRST = ["sample", "n_counted", "blast_pct", "blast_low", "blast_high", "screen", "reasons", "n_to_review"]


def _confirmed(matched: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """A confirmed blast or promyelocyte flags its sample even if it is not counted, or no longer has a cell."""
    sample, label = ids.get_indexer(matched.sample_id), matched.label.to_numpy(object)
    counts = {f"n_confirmed_{name}": np.bincount(sample[label == name], minlength=len(ids)) for name in IMMATURE}
    return pd.DataFrame(counts, ids)


def _sheet_values(snapshot: Snapshot, ids: pd.Index) -> pd.DataFrame:
    """What the screen takes from the sample sheet."""
    columns = list(sheet_values.READERS)
    rows = [[sheet_values.known(snapshot.attributes.get(key, {}), name) for name in columns] for key in ids]
    return pd.DataFrame(rows, ids, columns, dtype=float)


def _provenance(snapshot: Snapshot, table: pd.DataFrame) -> pd.DataFrame:
    done, ids = snapshot.with_results, table.index
    sample = ids.get_indexer(done.sample_id).tolist()
    newest = np.full(len(ids), np.datetime64("NaT", "us"))
    for position, batch in set(zip(sample, done.type_batch.tolist(), strict=True)):
        if isinstance(batch, str):
            newest[position] = np.fmax(newest[position], np.datetime64(batches.written_at(batch), "s"))
    settings = laboratory.read(snapshot.directory)
    whose = "built-in" if settings == Settings(report=settings.report) else laboratory.FILE
    return pd.DataFrame(
        {
            "limits": table.ranges + f" ({whose})",
            "model": image_counts.listed(sample, done.model.tolist(), len(ids)),
            "model_version": image_counts.listed(sample, done.model_version.tolist(), len(ids)),
            "analysed_at": pd.DatetimeIndex(newest, tz="UTC"),
        },
        ids,
    )


def _red_cells(snapshot: Snapshot, images: pd.DataFrame) -> pd.DataFrame:
    per_image = reviewed_red_cells.tallies(snapshot)
    sample = images.index.get_indexer(snapshot.with_results.sample_id)[per_image.notna().to_numpy()]
    flat = pc.list_flatten(pa.array(per_image, pa.list_(pa.float32()))).to_numpy()
    sums = np.zeros((len(images), len(red_cells.TALLIES)))
    np.add.at(sums, sample, flat.reshape(-1, len(red_cells.TALLIES)))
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
    names = (
        snapshot.rows[["sample_id", "sample"]]
        .drop_duplicates("sample_id")
        .set_index("sample_id")["sample"]
        .astype("str")
    )
    ids = names.index
    known = pd.concat([image_counts.of_samples(snapshot, cells, ids), _confirmed(matched, ids)], axis=1)
    scored = scores.sample_columns(snapshot, cells).reindex(ids)
    besides = _sheet_values(snapshot, ids).assign(apl_suspected=scored.apl_score >= sample_model.SUSPICIOUS)
    screened = screening.judged(snapshot, cells, pd.concat([known, besides], axis=1))
    table = pd.concat(
        [
            names,
            screened,
            scored,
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
