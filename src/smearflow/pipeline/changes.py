"""What a run changed about results that the store already had: verdicts, and the model's labels."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from smearflow.differential import screen
from smearflow.pipeline.plan import Plan
from smearflow.storage import loose_files
from smearflow.storage.derived import Tables
from smearflow.storage.store import Store

NO_CELL = "(no cell)"
_SAME_CELL_UM = 4.0
_IMAGES_APART_UM = 100.0
_IMAGES_AT_ONCE = 20_000


def label_pairs(before: pd.DataFrame, after: pd.DataFrame) -> Counter[tuple[str, str]]:
    """Count the cells by their old and new label. Cells are matched by position, since their numbers can change.

    Parameters
    ----------
    before, after : DataFrame
        A row for each cell: `image_id`, `x_um`, `y_um` and `label`.

    Returns
    -------
    Counter
        By (old label, new label). A cell that only one of the tables has is paired with NO_CELL.

    Examples
    --------
    >>> before = pd.DataFrame({"image_id": "a", "x_um": [10, 50], "y_um": 0, "label": ["blast", "monocyte"]})
    >>> after = pd.DataFrame({"image_id": "a", "x_um": [11], "y_um": 0, "label": ["lymphocyte"]})
    >>> sorted(label_pairs(before, after))
    [('blast', 'lymphocyte'), ('monocyte', '(no cell)')]
    """
    both = pd.concat([before, after])
    points = np.column_stack([both.x_um, both.y_um, pd.factorize(both.image_id)[0] * _IMAGES_APART_UM])
    old_points, new_points = points[: len(before)], points[len(before) :]
    # A query that finds nothing gives the index just past the last point, which is where NO_CELL is put.
    _, nearest_new = KDTree(new_points).query(old_points, distance_upper_bound=_SAME_CELL_UM)
    _, nearest_old = KDTree(old_points).query(new_points, distance_upper_bound=_SAME_CELL_UM)
    is_mutual = np.append(nearest_old, -1)[nearest_new] == np.arange(len(before))
    partner = np.where(is_mutual, nearest_new, len(after))
    new_labels = np.append(after.label.to_numpy(object), NO_CELL)
    pairs = Counter(zip(before.label, new_labels[partner], strict=True))
    pairs.update((NO_CELL, label) for label in new_labels[np.setdiff1d(np.arange(len(after)), partner)])
    return pairs


@dataclass(frozen=True)
class Changes:
    """How the results that a store had before a run differ after it.

    Attributes
    ----------
    verdicts : DataFrame
        `sample`, `sample_id`, `before` and `after`, for each sample whose `screen` changed.
    labels : DataFrame
        `before`, `after` and `cells`: how many cells of the images that were classified again had each pair of
        labels. These are the model's labels; people's corrections stay as they are.
    """

    verdicts: pd.DataFrame
    labels: pd.DataFrame

    def table(self) -> pd.DataFrame:
        """The labels as a table of counts, with a row for each old label and a column for each new one.

        Returns
        -------
        DataFrame
            Numbers of cells. Those that kept their label lie where the row and the column have one name.

        Examples
        --------
        >>> labels = pd.DataFrame({"before": "blast", "after": ["blast", "monocyte"], "cells": [9, 1]})
        >>> Changes(pd.DataFrame(), labels).table().loc["blast"].to_dict()
        {'blast': 9, 'monocyte': 1}
        """
        return self.labels.pivot(index="before", columns="after", values="cells").fillna(0).astype(int)


class Baseline:
    """What a store holds of the samples that a plan is about to change.

    Attributes
    ----------
    sample_ids : list of str
        Those samples, old and new.
    loose_files : set of str
        The files that were already known to belong to no sample.
    """

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store = store
        self.sample_ids = sorted({*plan.rows.sample_id[plan.rows.todo], *plan.notes["sample_id"].unique().to_pylist()})
        self.loose_files = set(loose_files.read(store.directory).path)
        existing = store.catalogue().index.intersection(self.sample_ids)
        self._verdicts = pd.Series(dtype="str")
        if len(existing):
            samples = store.samples_of(existing).set_index("sample_id")
            unfinished = (samples.n_pending > 0) & (samples.screen == screen.INCONCLUSIVE)  # had no verdict to change
            self._verdicts = samples.screen[~unfinished]
        redone = plan.rows[plan.rows.redo & plan.rows.type_batch.isna() & plan.rows.sample_id.isin(existing)]
        self._files = redone[["sample_id", "content_hash", "pixel_size_um"]].drop_duplicates(
            ["sample_id", "content_hash"]
        )
        self._cells = list(self._read_cells())

    def _read_cells(self) -> Iterator[pd.DataFrame]:
        """The redone images' cells, some samples at a time."""
        sizes = self._files.sample_id.value_counts()
        for ids in sizes.groupby(sizes.cumsum() // _IMAGES_AT_ONCE).groups.values():
            snapshot = self._store.snapshot_of(ids)
            images = snapshot.rows[["image_id", "sample_id", "content_hash"]].drop_duplicates().merge(self._files)
            cells = Tables.of_snapshot(snapshot).cells.select(["image_id", "x", "y", "model_label"]).to_pandas()
            cells = cells.dropna().merge(images)
            yield pd.DataFrame(
                {
                    "image_id": cells.image_id,
                    "x_um": cells.x * cells.pixel_size_um,
                    "y_um": cells.y * cells.pixel_size_um,
                    "label": cells.model_label.astype("category"),
                }
            )

    def compare(self, samples: pd.DataFrame) -> Changes:
        """What has changed since, given the present rows of `Store.samples()` for the run's samples."""
        verdicts = samples[["sample", "sample_id"]].assign(before=samples.sample_id.map(self._verdicts))
        verdicts["after"] = samples.screen
        verdicts = verdicts[verdicts.before.notna() & (verdicts.before != verdicts.after)]
        pairs: Counter[tuple[str, str]] = Counter()
        for before, after in zip(self._cells, self._read_cells(), strict=True):
            pairs += label_pairs(before, after)
        rows = [(before, after, count) for (before, after), count in pairs.most_common()]
        return Changes(verdicts.reset_index(drop=True), pd.DataFrame(rows, columns=["before", "after", "cells"]))
