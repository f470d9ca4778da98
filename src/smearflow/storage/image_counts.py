"""What each sample's files gave, and what they may hide: the evidence that the screen finds missing."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.differential import counting
from smearflow.segmentation.quality import NO_SMEAR
from smearflow.storage import schemas
from smearflow.storage.snapshot import DUPLICATE, Snapshot

_MOST_UNFIT_REGIONS = 0.25


def listed(sample: Iterable[int], values: Iterable[object], n_samples: int) -> pd.api.extensions.ExtensionArray:
    """Each sample's distinct texts, joined by commas. `sample` is the position of each value's sample."""
    found: list[set[str]] = [set() for _ in range(n_samples)]
    for position, value in set(zip(sample, values, strict=True)):
        if isinstance(value, str) and value:
            found[position].add(value)
    return pd.array([", ".join(sorted(texts)) for texts in found], "str")


def _faulty_rows(problem: Array, is_file: Array, image: Array) -> Array:
    """The rows that make their image unfit: its own, or those of a good part of a slide's regions that hold smear."""
    judged = is_file | (problem != NO_SMEAR)
    faulty = judged & (problem != "")
    mostly_faulty = np.bincount(image, faulty) > _MOST_UNFIT_REGIONS * np.bincount(image, judged)
    return np.asarray(faulty & (is_file | mostly_faulty[image]))


def _is_of_one_cell(done: pd.DataFrame, chosen: Array) -> Array:
    """Among the chosen rows, an analyser's pictures."""
    found = np.zeros(len(done), bool)
    names = ("width", "height", "pixel_size_um")
    width, height, size_um = (done[name].to_numpy(float, na_value=np.nan) for name in names)
    for row in np.flatnonzero(chosen):
        found[row] = counting.is_analyser_sized(width[row], height[row], 1 / size_um[row])
    return found


def of_samples(snapshot: Snapshot, cells: pd.DataFrame, ids: pd.Index) -> pd.DataFrame:
    """Count each sample's files by what became of them.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        Its cells, with their corrections.
    ids : Index
        Its samples.

    Returns
    -------
    DataFrame
        Indexed by `ids`. `n_unread_images` may hide a cell: they gave none, and are unfit or are an analyser's
        pictures of one. `n_unfit_cells` are counted, unreviewed and come from unfit images.
    """
    rows, done = snapshot.rows, snapshot.with_results
    of_row, of_done, of_cell = (ids.get_indexer(table.sample_id) for table in (rows, done, cells))

    def count(samples: Array) -> Array:
        return np.bincount(samples, minlength=len(ids))

    image, image_ids = pd.factorize(done.image_id)
    image_of_cell = image_ids.get_indexer(cells.image_id)
    problem, is_file = done.problem.to_numpy(object, na_value=""), done.region.to_numpy(int) == 0
    faulty = _faulty_rows(problem, is_file, image)
    unfit = np.isin(image, image[faulty])
    counted, reviewed = cells.counted.to_numpy(bool), cells.corrected_by.notna().to_numpy()
    empty = is_file & ~np.isin(image, image_of_cell[counted | reviewed | cells["repeat"].to_numpy(bool)])
    status, files = rows.status.to_numpy(object), rows.region.to_numpy(int) == 0
    return pd.DataFrame(
        {
            "n_images": count(of_row[files & (status == schemas.OK)]),
            "n_duplicates": count(of_row[files & (status == DUPLICATE)]),
            "n_refused": count(of_row[status == schemas.REFUSED]),
            "n_pending": count(of_row[status == schemas.PENDING]),
            "n_unfit_images": count(of_done[is_file & unfit]),
            "n_unread_images": count(of_done[empty & (unfit | _is_of_one_cell(done, empty))]),
            "n_unfit_cells": count(of_cell[counted & ~reviewed & np.isin(image_of_cell, image[faulty])]),
            "n_corrected": count(of_cell[reviewed]),
            "image_problems": listed(of_done[faulty], problem[faulty], len(ids)),
            "pixel_size_um": done.pixel_size_um.groupby(of_done).median().reindex(range(len(ids))).to_numpy(float),
            "pixel_size_source": listed(of_done, done.pixel_size_source.tolist(), len(ids)),
        },
        ids,
    )
