"""Type an image's cells with a model that a user trained, beside or in place of the built-in one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from smearflow.analysis import segmenting
from smearflow.analysis.classifying import Classified
from smearflow.arrays import Array, Columns, Labels, Rgb
from smearflow.cell_types import LABELS, members, type_named
from smearflow.classification import columns
from smearflow.classification.adapt import Adapt
from smearflow.classification.methods import FINE_TUNE, Method
from smearflow.classification.model import Model, describe_image, image_columns
from smearflow.features.masks import measure_cells
from smearflow.features.sets import feature_set
from smearflow.images.encode import jpeg
from smearflow.images.read import Picture
from smearflow.segmentation.instances import most_under


@dataclass(frozen=True)
class AnalysedImage:
    """One image after the built-in stages."""

    rgb: Rgb
    cell_mask: Labels
    nucleus_mask: Labels
    px_per_um: float
    segmenter: str
    crops: Array
    typed: Classified


def _measurements(method: Method, seen: AnalysedImage) -> pd.DataFrame:
    """Of each cell as the model's own segmenter outlines it, where that finds it too."""
    chosen = feature_set(method.feature_set)
    _, values = measure_cells(seen.rgb, seen.cell_mask, seen.nucleus_mask, chosen, seen.px_per_um)
    if method.segmenter != seen.segmenter:
        own = segmenting.segment(Picture(seen.rgb), method.segmenter, 1 / seen.px_per_um)
        _, own_values = measure_cells(seen.rgb, own.cell_mask, own.nucleus_mask, chosen, seen.px_per_um)
        boxes = [(number, box) for number, box in enumerate(ndimage.find_objects(seen.cell_mask), 1) if box]
        for row, (number, box) in zip(values, boxes, strict=True):
            if same := most_under(own.cell_mask[box], seen.cell_mask[box] == number):
                row[:] = own_values[same - 1]
    return pd.DataFrame(values, columns=chosen.index)[method.measurements]


def _inputs(model: Model, seen: AnalysedImage) -> pd.DataFrame:
    if model.method.whole_image:
        return image_columns([describe_image(network, seen.rgb)[None] for network in model.describers])
    if model.method.on_embedding:
        return columns.of_network(seen.typed.embeddings, seen.typed.probabilities)
    table = _measurements(model.method, seen)
    return (
        table.assign(**{columns.CROP: [jpeg(crop) for crop in seen.crops]})
        if model.method.estimator == FINE_TUNE
        else table
    )


def _as_builtin(model: Model, answers: Array, probabilities: Array, typed: Classified) -> Columns:
    """The model's answers under our labels. Within a coarse label the built-in network chooses."""
    allows = np.array([[label in members(type_named(name) or "") for label in LABELS] for name in model.classes])
    within = allows * (typed.probabilities[:, None] + 1e-9)
    within /= within.sum(axis=2, keepdims=True)
    spread = np.einsum("nc,ncl->nl", probabilities, within).astype(np.float32)
    unfamiliar = typed.unfamiliar
    if isinstance(model.estimator, Adapt):
        unfamiliar = unfamiliar & ~model.estimator.has_seen_the_like(typed.embeddings)
    result = Classified(spread, typed.embeddings, unfamiliar).columns()
    rows, chosen = np.arange(len(answers)), (answers[:, None] == model.classes).argmax(axis=1)
    result["label"] = np.array(LABELS)[within[rows, chosen].argmax(axis=1)]
    result["confidence"] = (spread * allows[chosen]).sum(axis=1)
    # The screen must still see the types that the model has no class for. Only a blast call outweighs them.
    own = typed.columns()
    unknown = ~np.isin(own["label"], np.array(LABELS)[allows.any(axis=0)]) & (result["label"] != "blast")
    return {
        name: np.where(unknown.reshape(-1, *[1] * (values.ndim - 1)), own[name], values)
        for name, values in result.items()
    }


def classify_cells(model: Model, seen: AnalysedImage) -> tuple[Columns, str | None]:
    """The columns of the `types` table, and the answer of a model of whole images."""
    result = seen.typed.columns()
    if not (len(seen.crops) or model.method.whole_image):
        return result, None
    inputs = _inputs(model, seen)
    answers, probabilities = model.estimator.predict(inputs), model.estimator.predict_proba(inputs)
    if not model.why_not_counted:
        result = _as_builtin(model, answers, probabilities, seen.typed)
    result["custom_label"][:] = answers.tolist()
    result["custom_confidence"][:] = probabilities[answers[:, None] == model.classes]
    return result, str(answers[0]) if model.method.whole_image else None
