"""Fill in what the public labels leave open with a first network's own answers. These masks are model-labelled."""

from dataclasses import replace

import cv2
import numpy as np
from scipy import ndimage
from skimage.morphology import remove_small_holes

from smearflow.arrays import Array, Labels, Mask
from smearflow.images.resample import rescale, resize
from smearflow.networks.shipped import NUCLEUS, PLATELET, RED, RED_CORE, WHITE, Network
from smearflow.networks.training import datasets, density
from smearflow.networks.training.examples import PX_PER_UM, Example, InstanceMasks, maps_of
from smearflow.scale import RED_CELL_UM
from smearflow.segmentation import instances, maps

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
    target, known = (
        np.dstack([rescale(a[..., :3], zoom), rescale(a[..., 3:], zoom)]) for a in (example.target, example.known)
    )
    return replace(example, rgb=rescale(example.rgb, zoom), target=target, known=known, true_scale=True)


def _platelets(example: Example, logits: Array, taken: Mask) -> tuple[Labels, Mask]:
    """The purple specks among the cells, and where it stays open whether there is a platelet.

    The first network has seen too few platelets to label them. On an analyser's clean glass the colour is enough.
    """
    od = cv2.GaussianBlur(density.from_rgb(example.rgb, example.glass), (0, 0), 0.7)
    if example.kind != datasets.ANALYSER:
        stained = ndimage.binary_dilation(~taken & (od[..., 1] > 0.1) & (od[..., 2] < 0.7 * od[..., 1]), iterations=2)
        return np.zeros(taken.shape, np.int32), stained | (logits[PLATELET] > -2)
    purple = ndimage.binary_opening(
        ndimage.binary_fill_holes(~taken & (od[..., 1] > 0.2) & (od[..., 2] < 0.4 * od[..., 1]))
    )
    specks = instances.components(purple, 1.2 * PX_PER_UM**2)
    specks[np.isin(specks, specks[ndimage.binary_dilation(logits[WHITE] > 0, iterations=2)])] = 0  # a cell's fringe
    return specks, ndimage.binary_dilation(purple & (specks == 0)) | ((logits[PLATELET] > -2) & (specks == 0))


def _crowded(red: Labels) -> Mask:
    """The red cells that touch another or are too large for one. How to part those is learnt from scenes."""
    clusters = instances.components(red > 0, 0)
    crowded: Mask = (np.bincount(clusters.ravel()) > 62 * PX_PER_UM**2)[clusters] & (red > 0)
    return crowded


def complete(network: Network, example: Example) -> tuple[Example, InstanceMasks | None]:
    """The example with its maps filled in, and its outlines. One whose white cell the network missed stays as it is."""
    if not example.true_scale:
        example = _measured_by_red_cells(network, example)
    own = _logits(network, example)
    known, target = (np.moveaxis(layers, 2, 0) for layers in (example.known > 127, example.target))
    stated_white = known[WHITE] & (target[WHITE] > 127)
    if stated_white.any() and (own[WHITE][stated_white] > 0).mean() < 0.7:
        return example, None
    if example.label not in ("", "platelet") and (own[WHITE] > 0).sum() < 15 * PX_PER_UM**2:
        return example, None
    logits = np.where(known, _SURE * (target / 127.5 - 1), own).astype(np.float32)
    white = instances.white_cells(logits, PX_PER_UM)
    central = white[white.shape[0] // 2, white.shape[1] // 2]
    if example.label == "smudge" and not central:
        return example, None
    if example.label == "platelet" and central:
        logits[WHITE][white == central] = -_SURE
        white[white == central] = 0
    logits[RED][white > 0] = -_SURE
    red = instances.red_cells(logits, PX_PER_UM)
    platelets, maybe_platelet = _platelets(example, logits, (white > 0) | (red > 0))
    nucleus = remove_small_holes(logits[NUCLEUS] > 0, max_size=round(1.5 * PX_PER_UM**2)) & (white > 0)
    outlines = InstanceMasks(white, nucleus, red, platelets)

    filled = Example.unlabelled(example.lab, example.rgb, example.label, example.kind)
    filled.true_scale = example.true_scale
    filled.state(np.ones(white.shape, bool), maps_of(outlines))
    filled.known[maybe_platelet, PLATELET] = filled.known[_crowded(red), RED_CORE] = 0
    filled.target = np.where(example.known > 127, example.target, filled.target)
    filled.known |= example.known
    seen = instances.components(own[WHITE] > 0, 40 * PX_PER_UM**2)
    unmarked = (seen > 0) & ~np.isin(seen, seen[white > 0])  # a second cell that the public mask leaves out
    sliver = (logits[WHITE] > 0) & (white == 0)  # of a cell beyond the edge
    filled.known[unmarked | sliver] = 0
    return filled, outlines
