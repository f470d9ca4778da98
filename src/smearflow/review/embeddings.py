"""Views of a store's cells by the classifier's embedding: the most similar confirmed cells, and a map of them all."""

import threading
import time

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.classification import builtin
from smearflow.networks.shipped import EMBEDDING_SIZE
from smearflow.review.plain import Record, data_url, records
from smearflow.storage import actions, reviewed_cells
from smearflow.storage.cells import table_with_ids
from smearflow.storage.derived import Tables
from smearflow.storage.snapshot import Snapshot
from smearflow.storage.store import Store

_SIMILAR = 4
_MOST_PER_CLASS = 50  # of one sample's confirmed cells, the newest
_OTHERS_FRESH_S = 30.0
_MOST_MAPPED = 20_000
_LANDMARKS, _NEIGHBOURS, _COMPONENTS = 800, 3, 30


def of_cells(snapshot: Snapshot) -> pd.DataFrame:
    """By `cell_id`: `embedding`, and `classifier`. Embeddings of different classifiers cannot be compared."""
    found = table_with_ids(snapshot, "embeddings", ["cell", "embedding"]).set_index("cell_id")
    versions = snapshot.with_results.groupby("image_id").model_version.first().str.replace(r"\+.*", "", regex=True)
    classifier = found.image_id.map(versions).astype("str")
    added = reviewed_cells.added(snapshot, "embeddings").set_index("cell_id")
    if len(added):
        classifier[added.index] = added.classifier
    return found[["embedding"]].assign(classifier=classifier)


def _unit_rows(embeddings: pd.Series) -> Array:
    values = np.array(embeddings.tolist(), np.float32).reshape(-1, EMBEDDING_SIZE)
    unit: Array = values / np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-9)
    return unit


class ConfirmedCells:
    """The cells of a store that people classified. Only the samples that have changed are read again."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._of_sample: dict[str, tuple[int, pd.DataFrame, Array]] = {}
        self._listed_at = -np.inf

    def _read(self, snapshot: Snapshot) -> tuple[int, pd.DataFrame, Array]:
        labels = reviewed_cells.labels(snapshot).dropna(subset="cell_id")
        labels = labels.assign(label=labels.own_class.fillna(labels.label)).groupby("label").tail(_MOST_PER_CLASS)
        images = snapshot.with_rows(snapshot.rows[snapshot.rows.image_id.isin(labels.image_id)])
        cells = labels.join(of_cells(images), on="cell_id", how="inner")
        kept = cells[["sample_id", "cell_id", "label", "who", "crop", "classifier"]]
        return snapshot.revisions.iloc[0], kept, _unit_rows(cells.embedding)

    def _refresh(self, snapshot: Snapshot) -> None:
        own = snapshot.revisions
        if self._of_sample.get(own.index[0], (None,))[0] != own.iloc[0]:
            self._of_sample[own.index[0]] = self._read(snapshot)
        if time.monotonic() - self._listed_at < _OTHERS_FRESH_S:
            return
        revisions = self._store.revisions([*actions.samples_with_work(self._store.directory), *own.index])
        known = self._of_sample
        self._of_sample = {
            key: known[key] if key in known and known[key][0] == revision else self._read(self._store.snapshot(key))
            for key, revision in zip(revisions.index, revisions, strict=True)
        }
        self._listed_at = time.monotonic()

    def most_similar(self, snapshot: Snapshot, cell_id: str, image_id: str) -> list[Record]:
        """The confirmed cells nearest to a cell of the one sample in `snapshot`, nearest first, with their crops."""
        own = of_cells(snapshot.with_rows(snapshot.rows[snapshot.rows.image_id == image_id])).loc[[cell_id]]
        with self._lock:
            self._refresh(snapshot)
            _, tables, vectors = zip(*self._of_sample.values(), strict=True)
        cells = pd.concat(tables).assign(likeness=np.concatenate(vectors) @ _unit_rows(own.embedding)[0])
        cells = cells[(cells.classifier == own.classifier.iloc[0]) & (cells.cell_id != cell_id)]
        nearest = cells.nlargest(_SIMILAR, "likeness")
        is_close = nearest.likeness >= builtin.load()[1].least_likeness
        return records(nearest.drop(columns="crop").assign(picture=list(map(data_url, nearest.crop)), close=is_close))


def lay_out(embeddings: Array) -> Array:
    """Places in a plane at which like cells lie together.

    t-SNE places some hundred landmarks, and every other cell goes among the landmarks that are nearest to it.

    Parameters
    ----------
    embeddings : (cells, dimensions) array

    Returns
    -------
    (cells, 2) array
        Between 0 and 1.

    Examples
    --------
    >>> lay_out(np.eye(3)).shape
    (3, 2)
    """
    from sklearn.decomposition import PCA  # scikit-learn is slow to import, and only the map needs it
    from sklearn.manifold import TSNE
    from sklearn.neighbors import NearestNeighbors
    from sklearn.preprocessing import minmax_scale

    count = len(embeddings)
    if count <= _NEIGHBOURS or not np.ptp(embeddings, axis=0).any():
        return np.column_stack([(np.arange(count) + 0.5) / max(count, 1), np.full(count, 0.5)])
    rng = np.random.default_rng(0)
    reduced = PCA(min(_COMPONENTS, *embeddings.shape), random_state=0).fit_transform(embeddings)
    landmarks = rng.permutation(count)[:_LANDMARKS]
    placed = TSNE(perplexity=min(30, (len(landmarks) - 1) / 3), max_iter=400, random_state=0).fit_transform(
        reduced[landmarks]
    )
    nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(reduced[landmarks]).kneighbors(reduced)[1]
    # The median keeps a cell out of the empty space between two clusters, and the jitter keeps cells apart.
    places = np.median(placed[nearest], axis=1) + rng.normal(0, 0.008 * np.ptp(placed), (count, 2))
    places[landmarks] = placed
    return np.asarray(minmax_scale(places))


def cell_map(store: Store) -> tuple[list[Record], str]:
    """The counted cells of a store with their places on the map, and a sentence on which were taken.

    Of a large store, whole samples are drawn at random until there are enough cells.
    """
    samples = store.samples().sample(frac=1, random_state=0)
    chosen = samples[samples.n_counted.cumsum() - samples.n_counted < _MOST_MAPPED]
    snapshot = store.snapshot_of(chosen.sample_id.tolist())
    cells = Tables.of_snapshot(snapshot).cells.to_pandas()
    cells = cells[cells.counted].join(of_cells(snapshot), on="cell_id", how="inner")
    if cells.empty:
        return [], "The store has no counted cells yet."
    comparable = cells[cells.classifier == cells.classifier.mode()[0]]
    shown = comparable.sample(min(len(comparable), _MOST_MAPPED), random_state=0)
    x, y = lay_out(_unit_rows(shown.embedding)).T
    note = f"{len(shown):,} cells of {shown.sample_id.nunique():,} of the {len(samples):,} samples."
    note += " Cells that the classifier finds alike lie together; the axes mean nothing."
    if len(comparable) < len(cells):
        note += f" {len(cells) - len(comparable):,} cells of another classifier version are left out."
    table = shown[["sample"]].assign(
        id=shown.cell_id, x=x, y=y, label=shown.own_class.fillna(shown.label), confirmed=shown.corrected_by.notna()
    )
    return records(table), note


def crops(store: Store, cell_ids: list[str]) -> dict[str, str]:
    """The crops of cells from any samples, by `cell_id`, as data URLs."""
    snapshot = store.snapshot_of({cell_id.partition("-")[0] for cell_id in cell_ids})
    rows = snapshot.rows[snapshot.rows.image_id.isin([cell_id.rpartition("-")[0] for cell_id in cell_ids])]
    found = table_with_ids(snapshot.with_rows(rows), "outlines", ["cell", "crop"])
    found = found[found.cell_id.isin(cell_ids)]
    return dict(zip(found.cell_id, map(data_url, found.crop), strict=True))
