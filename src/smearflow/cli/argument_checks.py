"""Before any server starts: raise what a flow would raise about its arguments, and guess how many workers it needs."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from smearflow.inputs import discovery, labels
from smearflow.inputs.grouping import Rules
from smearflow.pipeline.staleness import Options
from smearflow.storage.directory import open_directory
from smearflow.storage.index import EXAMPLES, IMAGES, Index

if TYPE_CHECKING:
    from smearflow.classification.methods import Method

_BYTES_PER_WORKER = 2_000_000


def _busy_workers(files: pd.DataFrame, store: str | None, index: str) -> int:
    """How many workers the files that the store has not seen can keep busy."""
    if store:
        seen = (
            Index(open_directory(store, create=True), index)
            .history(["size", "mtime_ns"])
            .dropna()
            .astype(int)
            .drop_duplicates()
        )
        files = files.merge(seen, how="left", indicator=True).query("_merge == 'left_only'")
    return max(len(files), int(files["size"].sum()) // _BYTES_PER_WORKER)


def likely_work(
    files: pd.DataFrame, store: str, recipe: Sequence[Any], sample_from: str | None, sheet: str | None
) -> int:
    Options(*recipe)
    Rules.parse(sample_from, sheet)
    return _busy_workers(files, store, IMAGES)


def labelled_work(
    locations: Sequence[str], store: str | None, method: Method | None = None, folds: int | None = None
) -> int:
    """With a `method`, also that the labels can be split for it."""
    from smearflow.evaluation import splits  # scikit-learn is slow to import

    if method:
        method.check_installed()
    if not locations:
        open_directory(store or "")
        return 0
    table = labels.read(locations)
    if method:
        splits.for_method(table.assign(content_hash=table.path), method, folds)
    return _busy_workers(pd.DataFrame([discovery.describe(path) for path in table.path]), store, EXAMPLES)
