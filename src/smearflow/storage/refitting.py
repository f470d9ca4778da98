"""Fit again, on today's classifier, an `adapt` model that smearflow 0.1 stored without the classifier of its day."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.preprocessing import normalize

from smearflow.arrays import Array
from smearflow.classification import columns, crops
from smearflow.classification.model import Model
from smearflow.errors import InputError
from smearflow.storage import batches, examples, own_classes
from smearflow.storage.directory import StoreDirectory
from smearflow.storage.index import EXAMPLES, Index

_SAME_EMBEDDING = 1 - 1e-5  # cosine


def labels_learnt(estimator: Any) -> Array:
    """The label of each example of a released `Adapt`, which kept their embeddings but not their labels.

    At its optimum a logistic regression's coefficients are C times the sum of each example's embedding times its
    residual: its one-hot label less its probabilities. Solving that for the residuals gives the labels back.
    """
    head, embeddings = estimator.head_, estimator.examples_.astype(float)
    residuals = Ridge(1e-5, fit_intercept=False).fit(embeddings.T, head.coef_.T / head.C).coef_.T
    return np.asarray(head.classes_[(head.predict_proba(embeddings) + residuals).argmax(axis=1)])


def _stored_examples(directory: StoreDirectory, model: Model) -> pd.DataFrame:
    """`label` and `crop` of the cells of labelled images whose stored embedding the model holds."""
    rows = Index(directory, EXAMPLES).history(["content_hash", "region", "outline_batch", "type_batch"]).dropna()
    stored = {
        table: {name.removesuffix(".parquet") for name in directory.names(f"batches/{table}")}
        for table in ("outlines", "embeddings")
    }
    kept = rows.outline_batch.isin(stored["outlines"]) & rows.type_batch.isin(stored["embeddings"])
    rows = rows[kept & rows.content_hash.isin(model.trained_on)].drop_duplicates()
    embeddings = batches.gather(directory, "embeddings", rows, ["embedding"])["embedding"].to_pylist()
    if not embeddings:
        return pd.DataFrame({"label": [], columns.CROP: []})
    cosines = model.estimator.examples_ @ normalize(np.array(embeddings, np.float32)).T
    found = cosines.max(axis=1) > _SAME_EMBEDDING
    stored_crops = batches.gather(directory, "outlines", rows, ["crop"])["crop"].take(cosines.argmax(axis=1)[found])
    return pd.DataFrame({"label": labels_learnt(model.estimator)[found], columns.CROP: stored_crops.to_pylist()})


def refit(directory: StoreDirectory, model: Model, name: str) -> Model:
    """The model fitted on the store's crops of its examples, or of the corrections that it learnt from.

    Parameters
    ----------
    directory : StoreDirectory
        The store in which it was trained.
    model : Model
        As it was stored. It cannot be applied.
    name : str
        For the error, if the store has none of its examples.
    """
    found = _stored_examples(directory, model)
    if found.empty:
        found = examples.corrected_cells(directory)
        found = found[found.content_hash.isin(model.trained_on)]
    if found.empty:
        raise InputError(
            f"{name} was fitted on an earlier classifier, and this store has none of its examples to fit it again. "
            "Use it once in the store in which it was trained, or train it again."
        )
    classes = {own: kind for own, kind in own_classes.read(directory).items() if own in set(found.label)}
    inputs = model.classifier_outputs(crops.for_classifier(found[columns.CROP]))
    estimator = model.method.build(classes).fit(inputs, found.label.to_numpy(str))
    return replace(model, estimator=estimator, own_classes=classes)
