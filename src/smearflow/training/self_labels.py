"""Fill in what the public labels leave open with a first network's own answers. These masks are model-labelled."""

from dataclasses import replace

import numpy as np

from smearflow.arrays import Array
from smearflow.images.resample import rescale, resize
from smearflow.networks import NUCLEUS, PLATELET, RED, WHITE, WHITE_CORE, Network
from smearflow.segmentation import instances, maps
from smearflow.training.examples import PX_PER_UM, Example, Outlines, maps_of

RED_CELL_UM = 7.5
_SURE = 6.0  # the logit of a public label


def _logits(network: Network, example: Example) -> Array:
    height, width = example.rgb.shape[:2]
    upright = maps.predict(network, example.rgb, PX_PER_UM).logits
    turned = maps.predict(network, np.ascontiguousarray(example.rgb[::-1, ::-1]), PX_PER_UM).logits[:, ::-1, ::-1]
    return np.stack([resize(layer, width, height) for layer in (upright + turned) / 2])


def _measured_by_red_cells(network: Network, example: Example) -> Example:
    """An example of unknown scale, resized so that its red cells have their usual diameter."""
    areas = np.bincount(instances.red_cells(_logits(network, example), PX_PER_UM).ravel())[1:]
    if len(areas) < 12:
        return example
    zoom = RED_CELL_UM * PX_PER_UM / (2 * np.sqrt(np.quantile(areas, 0.65) / np.pi))  # cut and hidden cells look small
    target, known = (np.dstack([rescale(a[..., :3], zoom), rescale(a[..., 3:], zoom)]) for a in (example.target, example.known))
    return replace(example, rgb=rescale(example.rgb, zoom), target=target, known=known, true_scale=True)


def complete(network: Network, example: Example) -> tuple[Example, Outlines | None]:
    """The example with every map known, and its outlines. One whose white cell the network missed stays as it is."""
    if not example.true_scale:
        example = _measured_by_red_cells(network, example)
    logits = _logits(network, example)
    known, target = (np.moveaxis(layers, 2, 0) for layers in (example.known > 127, example.target))
    stated_white = known[WHITE] & (target[WHITE] > 127)
    if stated_white.any() and (logits[WHITE][stated_white] > 0).mean() < 0.7:
        return example, None
    middle = (example.rgb.shape[0] // 2, example.rgb.shape[1] // 2)
    logits = np.where(known, _SURE * (target / 127.5 - 1), logits).astype(np.float32)
    white = instances.white_cells(logits, PX_PER_UM)
    if example.label == "platelet" and white[middle]:
        logits[PLATELET][white == white[middle]], logits[WHITE][white == white[middle]] = _SURE, -_SURE
        white[white == white[middle]] = 0
    if example.label == "smudge" and not white[middle]:
        logits[PLATELET][:] = -_SURE
        return example, None
    logits[RED][white > 0] = -_SURE
    nucleus = (logits[NUCLEUS] > 0) & (white > 0)
    outlines = Outlines(white, nucleus, instances.red_cells(logits, PX_PER_UM), instances.platelets(logits, PX_PER_UM))
    filled = replace(example, target=np.zeros_like(example.target), known=np.zeros_like(example.known))
    filled.state(np.ones(white.shape, bool), maps_of(outlines))
    filled.target = np.where(example.known > 127, example.target, filled.target)
    unclaimed = (logits[WHITE] > 0) & (white == 0)  # too small for a cell, as is a cell's sliver at the edge
    filled.known[unclaimed, : WHITE_CORE + 1] = 0
    return filled, outlines
