"""Scores of whole samples: the shipped `apl_score`, and those of the models that `train --per sample` made."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial

import numpy as np
import pandas as pd

from smearflow.arrays import Array
from smearflow.cell_types import LABELS, members
from smearflow.classification import builtin, crops, sample_model
from smearflow.classification.model_names import ModelName
from smearflow.classification.sample_model import SampleCells, SampleModel, vote_weights
from smearflow.networks import shipped
from smearflow.storage import cells as cell_tables
from smearflow.storage import models
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.snapshot import Snapshot

APL = "apl"
_MOST_SHOWN = 12
_EARLIER = "Its cells were classified by an earlier version. Run `smearflow reprocess`."


@dataclass(frozen=True)
class Explanation:
    """One model's score of one sample.

    Attributes
    ----------
    column : str
        In `samples()`.
    name : str
        The model's.
    label : str
        The class whose probability the score is.
    shipped : bool
        Whether this is `apl_score`.
    score : float
        From 0 to 1, or NaN.
    why_none : str
        A sentence, if the score is NaN.
    answer : str or None
        The likeliest class.
    cell_ids : list of str
        The cells that spoke most for `label`, strongest first.
    """

    column: str
    name: str
    label: str
    shipped: bool
    score: float = np.nan
    why_none: str = ""
    answer: str | None = None
    cell_ids: list[str] = field(default_factory=list)


@lru_cache(16)
def _stored_model(directory: StoreDirectory, key: str) -> SampleModel | None:
    path = directory.root / "models" / key / sample_model.FILE
    return SampleModel.from_json(path.read_bytes()) if path.exists() else None


@lru_cache(2)
def _carried_classifier(directory: StoreDirectory, key: str) -> shipped.Network:
    return shipped.start(models.files_of(directory, key)[shipped.CLASSIFIER.name])


def _stacked(column: pd.Series, width: int) -> Array:
    return np.array(column.tolist(), np.float32).reshape(-1, width)


def voting_cells(snapshot: Snapshot, cells: pd.DataFrame) -> tuple[pd.Series, SampleCells]:
    """The `cell_id`s of the counted cells, and those cells by `sample_id`. A person's label is taken as sure."""
    stored = cell_tables.table_with_ids(snapshot, "embeddings", ["cell", "embedding", "builtin_probabilities"])
    counted = cells.loc[cells.counted, ["cell_id", "sample_id", "label", "corrected_by", "unfamiliar"]]
    counted = counted.merge(stored[["cell_id", "embedding", "builtin_probabilities"]], on="cell_id")
    probabilities = _stacked(counted.builtin_probabilities, len(LABELS))
    for row in np.flatnonzero(counted.corrected_by.notna()):
        allowed = np.isin(LABELS, members(counted.label[row]))
        probabilities[row] = allowed / max(int(allowed.sum()), 1)
    embeddings = _stacked(counted.embedding, shipped.EMBEDDING_SIZE)
    return counted.cell_id, SampleCells(
        counted.sample_id.to_numpy(), embeddings, probabilities, counted.unfamiliar.to_numpy()
    )


def classified_by_others(snapshot: Snapshot, classifier: str) -> set[str]:
    """The `sample_id`s with embeddings that are not those of the network with this digest."""
    rows = snapshot.with_results
    versions = [name for name in rows.model_version.dropna().unique() if classifier not in name]
    return set(rows.sample_id[rows.model_version.isin(versions)])


def stored_crops(snapshot: Snapshot, cell_ids: pd.Series) -> pd.Series:
    """The JPEG crops of some cells."""
    return cell_tables.table_with_ids(snapshot, "outlines", ["cell", "crop"]).set_index("cell_id").crop[cell_ids]


def _explained(blank: Explanation, model: SampleModel, cells: SampleCells, cell_ids: pd.Series) -> Explanation:
    weights = vote_weights(cells.probabilities, model.cell_types)
    if why_none := model.why_no_score(weights, cells.unfamiliar):
        return replace(blank, why_none=why_none)
    probabilities = model.probabilities(cells.embeddings, weights)
    scored = model.scored_class(probabilities)
    support = weights * model.votes(cells.embeddings)[:, scored]
    leading = [row for row in np.argsort(-support, kind="stable")[:_MOST_SHOWN] if support[row] > 0]
    return replace(
        blank,
        label=model.classes[scored],
        answer=model.classes[probabilities.argmax()],
        score=float(probabilities[scored]),
        cell_ids=cell_ids.iloc[leading].tolist(),
    )


def _users_models(snapshot: Snapshot) -> dict[str, dict[str, str]]:
    """By `sample_id` and name, the keys of the champions, and of the version that a sample was analysed with."""
    shared = models.champions(snapshot.directory)
    keys = {sample_id: dict(shared) for sample_id in snapshot.rows.sample_id.unique()}
    used = snapshot.with_results[["sample_id", "model", "model_version"]].dropna().drop_duplicates()
    for sample_id, name, model_version in used.itertuples(index=False):
        key = model_version.partition("+")[2]
        if key and _stored_model(snapshot.directory, key):
            keys[sample_id][ModelName.parse(name).name] = key
    return keys


def explanations(snapshot: Snapshot, cells: pd.DataFrame) -> Iterator[tuple[str, Explanation]]:
    """Each model's score of each sample, with the cells that drove it. `apl_score` comes first.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        Its rows of `cells()`.

    Yields
    ------
    sample_id : str
    explanation : Explanation
    """
    directory, apl = snapshot.directory, sample_model.shipped_apl()
    all_ids, all_cells = voting_cells(snapshot, cells)
    rows_of, by_others = all_ids.groupby(all_cells.sample).indices, cache(partial(classified_by_others, snapshot))
    for sample_id, keys in _users_models(snapshot).items():
        rows = rows_of.get(sample_id, np.arange(0))
        cell_ids, own = all_ids.iloc[rows], all_cells.take(rows)
        if sample_id in by_others(apl.classifier):
            yield sample_id, Explanation("apl_score", APL, apl.classes[-1], True, why_none=_EARLIER)
        else:
            yield sample_id, _explained(Explanation("apl_score", APL, apl.classes[-1], True), apl, own, cell_ids)
        for name, key in keys.items():
            model, read = _stored_model(directory, key), own
            assert model is not None
            if sample_id in by_others(model.classifier):
                pictures = crops.for_classifier(stored_crops(snapshot.of([sample_id]), cell_ids))
                read = replace(own, embeddings=builtin.raw_outputs(_carried_classifier(directory, key), pictures)[1])
            column = f"custom_{name}_score" if name == APL else f"{name}_score"
            yield sample_id, _explained(Explanation(column, name, model.classes[-1], False), model, read, cell_ids)


def sample_columns(snapshot: Snapshot, cells: pd.DataFrame) -> pd.DataFrame:
    """By `sample_id`: `apl_score`, and `NAME_score` and `NAME_label` for each of the user's per-sample models."""
    scores: dict[str, dict[str, float]] = {"apl_score": {}}
    answers: dict[str, dict[str, str | None]] = {}
    for sample_id, found in explanations(snapshot, cells):
        scores.setdefault(found.column, {})[sample_id] = found.score
        if not found.shipped:
            answers.setdefault(found.column.removesuffix("score") + "label", {})[sample_id] = found.answer
    ids = pd.Index(snapshot.rows.sample_id.unique(), name="sample_id")
    return pd.DataFrame(scores, ids, dtype=float).join(pd.DataFrame(answers, ids, dtype="str"))
