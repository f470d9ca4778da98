"""Classify an image's cells with a model that a user trained, beside or in place of the built-in classifier."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import ndimage

from smearflow.analysis import segmenting
from smearflow.analysis.classifying import Classified
from smearflow.arrays import Array, Columns, Labels, Rgb
from smearflow.cell_types import LABELS
from smearflow.classification import columns
from smearflow.classification.adapt import Adapt
from smearflow.classification.class_types import in_builtin_terms, membership
from smearflow.classification.crops import stored_crop
from smearflow.classification.methods import FINE_TUNE, Method
from smearflow.classification.model import Model, describe_image, image_columns
from smearflow.features.masks import measure_cells
from smearflow.features.sets import feature_set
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
    classified: Classified


def centres(cell_mask: Labels, numbers: Array) -> tuple[Array, Array]:
    """The x and y, in pixels, on which the crops of some numbered cells are centred.

    Parameters
    ----------
    cell_mask : (height, width) array
    numbers : (cells,) array
        Numbers in the mask.

    Returns
    -------
    x, y : (cells,) array

    Examples
    --------
    >>> centres(np.array([[0, 3, 3]]), np.array([3]))
    (array([1.5]), array([0.]))
    """
    y, x = np.reshape(ndimage.center_of_mass(cell_mask > 0, cell_mask, numbers), (-1, 2)).T
    return x, y


def _described(method: Method, image: AnalysedImage, cell_mask: Labels, nucleus_mask: Labels) -> pd.DataFrame:
    """By cell number: the measurements that a method reads, and its crop if it reads one."""
    chosen = feature_set(method.feature_set)
    numbers, values = measure_cells(image.rgb, cell_mask, nucleus_mask, chosen, image.px_per_um)
    table = pd.DataFrame(values, numbers, chosen.index)[method.measurements]
    if method.estimator == FINE_TUNE:
        points = zip(*centres(cell_mask, numbers), strict=True)
        table[columns.CROP] = [stored_crop(image.rgb, x, y, image.px_per_um) for x, y in points]
    return table


def _as_trained(method: Method, image: AnalysedImage) -> pd.DataFrame:
    """Each cell as the model's own segmenter outlines it, where that finds it too."""
    table = _described(method, image, image.cell_mask, image.nucleus_mask)
    if method.segmenter != image.segmenter:
        own = segmenting.segment(Picture(image.rgb), method.segmenter, 1 / image.px_per_um)
        own_table, boxes = (
            _described(method, image, own.cell_mask, own.nucleus_mask),
            ndimage.find_objects(image.cell_mask),
        )
        for number in table.index:
            box = boxes[number - 1]
            if same := most_under(own.cell_mask[box], image.cell_mask[box] == number):
                table.loc[number] = own_table.loc[same]
    return table.reset_index(drop=True)


def classifier_outputs(model: Model, image: AnalysedImage) -> pd.DataFrame:
    """Each cell's embedding and probabilities, by the network that the model was fitted on.

    Parameters
    ----------
    model : Model
        One that `train` fitted.
    image : AnalysedImage

    Returns
    -------
    DataFrame
        A row for each cell.
    """
    if model.classifier is None:
        return columns.of_network(image.classified.embeddings, image.classified.probabilities)
    return model.classifier_outputs(image.crops)


def model_inputs(model: Model, image: AnalysedImage) -> pd.DataFrame:
    """What the model's estimator reads: a row for each cell, or one for the whole image.

    Parameters
    ----------
    model : Model
        One that `train` fitted.
    image : AnalysedImage

    Returns
    -------
    DataFrame
        With the columns that the estimator was fitted on.
    """
    method = model.method
    if method.whole_image:
        return image_columns([describe_image(network, image.rgb)[None] for network in model.describers])
    if method.from_builtin:
        return classifier_outputs(model, image)
    table = _as_trained(method, image)
    if method.reads_embedding:
        table = table.join(classifier_outputs(model, image)[columns.EMBEDDING])
    return table


def classify_cells(model: Model, image: AnalysedImage) -> tuple[Columns, str | None]:
    """Apply a user's model to one image.

    Parameters
    ----------
    model : Model
        One that `train` fitted.
    image : AnalysedImage

    Returns
    -------
    columns : dict of arrays
        As `Classified.columns`, with the model's own answer in `custom_label` and `custom_confidence`.
    of_image : str or None
        The answer of a model of whole images.
    """
    classified = image.classified
    result = classified.columns()
    if model.method.per_sample or not (len(image.crops) or model.method.whole_image):
        return result, None
    inputs = model_inputs(model, image)
    answers, probabilities = model.estimator.predict(inputs), model.estimator.predict_proba(inputs)
    chosen = pd.Index(model.classes).get_indexer(answers)
    if not model.why_not_counted:
        allows = membership(model.classes, model.own_classes)
        label, confidence, spread = in_builtin_terms(allows, chosen, probabilities, classified.probabilities)
        unfamiliar = classified.unfamiliar
        if isinstance(model.estimator, Adapt):
            unfamiliar = unfamiliar & ~model.estimator.is_familiar(inputs[columns.EMBEDDING].to_numpy())
        result = Classified(spread, classified.embeddings, unfamiliar).columns()
        result |= {"label": np.array(LABELS)[label], "confidence": confidence}
    result["custom_label"][:] = answers.tolist()
    result["custom_confidence"][:] = probabilities[np.arange(len(chosen)), chosen]
    return result, str(answers[0]) if model.method.whole_image else None
