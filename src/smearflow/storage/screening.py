"""Apply the screen to a snapshot: each sample with the error rates of the model that classified it."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow as pa

from smearflow.cell_types import LABELS
from smearflow.classification import builtin
from smearflow.differential import evidence, screen_fit, verdicts
from smearflow.differential.screen_fit import ScreenFit
from smearflow.networks import shipped
from smearflow.storage import batches, laboratory, models
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.snapshot import Snapshot

COLUMNS = {"to_review": pa.bool_()}


def network_of(model_version: str) -> str:
    """The built-in classifier's part of a model version."""
    return model_version.partition("+")[0]


def is_users_model(model_version: str) -> bool:
    """Whether a model that a user trained took part, beside the built-in classifier."""
    return "+" in model_version


@lru_cache(8)
def _fit_of_users_model(directory: StoreDirectory, model_version: str) -> ScreenFit:
    path = directory.root / "models" / model_version.partition("+")[2] / screen_fit.FILE
    return ScreenFit.from_json(path.read_bytes()) if path.exists() else screen_fit.builtin_fit()


def fit_of(directory: StoreDirectory, model_version: str) -> ScreenFit:
    """A model's thresholds and error rates, with the laboratory's own false-call rates where it has fitted them."""
    if own := laboratory.own_fits(directory).get(model_version):
        return own
    return _fit_of_users_model(directory, model_version) if is_users_model(model_version) else screen_fit.builtin_fit()


def _versions_used(snapshot: Snapshot) -> list[tuple[str, str]]:
    """Each pair of a `sample_id` and a model version that classified some of it, users' models last."""
    done = snapshot.with_results
    pairs = set(zip(done.sample_id.tolist(), done.model_version.tolist(), strict=True))
    return sorted((pair for pair in pairs if isinstance(pair[1], str)), key=lambda pair: (len(pair[1]), pair))


def model_versions(snapshot: Snapshot) -> dict[str, str]:
    """By `sample_id`, what classified it. Of a sample that is half reprocessed, the user's model."""
    return dict.fromkeys(snapshot.rows.sample_id.unique(), models.version(None)) | dict(_versions_used(snapshot))


def _by_model(snapshot: Snapshot, cells: pd.DataFrame) -> Iterator[tuple[str, list[str], pd.DataFrame]]:
    """Each model version, with the ids of its samples and their cells. Yields once even for no sample."""
    versions = model_versions(snapshot)
    for version in set(versions.values()) or {models.version(None)}:
        ids = [key for key, own in versions.items() if own == version]
        yield version, ids, cells if len(ids) == len(versions) else cells[cells.sample_id.isin(ids)]


def with_builtin_answers(snapshot: Snapshot, cells: pd.DataFrame) -> pd.DataFrame:
    """The same cells as the built-in classifier alone would have given them, people's corrections included."""
    rows = snapshot.with_results[snapshot.with_results.sample_id.isin(cells.sample_id.unique())]
    stored = batches.gather(snapshot.directory, "embeddings", rows, ["cell", "embedding", "builtin_probabilities"])
    keys = pd.MultiIndex.from_arrays([rows.image_id.to_numpy()[stored["row"].to_numpy()], stored["cell"].to_numpy()])
    position = keys.get_indexer(pd.MultiIndex.from_frame(cells[["image_id", "cell"]]))
    unreviewed = cells.corrected_by.isna().to_numpy() & (position >= 0)
    stored = stored.take(position[unreviewed])
    probabilities = stored["builtin_probabilities"].combine_chunks().flatten().to_numpy().reshape(-1, len(LABELS))
    embeddings = stored["embedding"].combine_chunks().flatten().to_numpy().reshape(-1, shipped.EMBEDDING_SIZE)
    calibration = builtin.load()[1]

    answers = cells.copy()
    answers.loc[unreviewed, "label"] = np.array(LABELS)[builtin.decide(probabilities)[0]]
    answers.loc[unreviewed, "p_blast"] = probabilities[:, builtin.BLAST]
    answers.loc[unreviewed, "p_promyelocyte"] = probabilities[:, builtin.PROMYELOCYTE]
    answers.loc[unreviewed, "unfamiliar"] = calibration.likeness(embeddings) < calibration.least_likeness
    return answers


def marked(snapshot: Snapshot, cells: pd.DataFrame) -> pd.DataFrame:
    """Add `to_review` to cells that have their corrections. It includes the built-in classifier's suspects."""
    to_review = pd.Series(False, cells.index)
    for version, _, own in _by_model(snapshot, cells):
        chosen = evidence.to_review(own, fit_of(snapshot.directory, version))
        if is_users_model(version):
            builtin_fit = fit_of(snapshot.directory, network_of(version))
            chosen |= evidence.to_review(with_builtin_answers(snapshot, own), builtin_fit)
        to_review[own.index] = chosen.to_numpy(bool, na_value=False)
    return cells.assign(to_review=to_review)


def judged(snapshot: Snapshot, cells: pd.DataFrame, samples: pd.DataFrame) -> pd.DataFrame:
    """`verdicts.judge` for every sample of a snapshot, whatever classified it.

    Parameters
    ----------
    snapshot : Snapshot
    cells : DataFrame
        Its cells, from `marked`.
    samples : DataFrame
        By `sample_id`, what else the rules need.

    Returns
    -------
    DataFrame
        In the order of `samples`.
    """
    directory, settings = snapshot.directory, laboratory.read(snapshot.directory)
    earlier = [key for key, version in _versions_used(snapshot) if network_of(version) != models.version(None)]
    samples = samples.assign(earlier_classifier=samples.index.isin(earlier))
    tables = []
    for version, ids, own in _by_model(snapshot, cells):
        table = verdicts.judge(own, samples.loc[ids], fit_of(directory, version), settings)
        if is_users_model(version):
            builtin_fit = fit_of(directory, network_of(version))
            second = verdicts.judge(with_builtin_answers(snapshot, own), samples.loc[ids], builtin_fit, settings)
            table = verdicts.with_second_opinion(table, second)
        tables.append(table)
    return pd.concat(tables).reindex(samples.index)
