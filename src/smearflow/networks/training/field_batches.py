"""Batches for the segmentation network: views of the examples at many scales, in other laboratories' colours."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset

from smearflow.arrays import Array
from smearflow.images.resample import rescale
from smearflow.networks.shipped import PLATELET, RED, RED_CORE, SEGMENTATION_PX_PER_UM, WHITE, WHITE_CORE
from smearflow.networks.training import augmentation, fitting, views
from smearflow.networks.training.datasets import ANALYSER, CUT_OUT
from smearflow.networks.training.density import USUAL_PALETTE, Palette
from smearflow.networks.training.draws import Draws
from smearflow.networks.training.examples import PX_PER_UM, Example

BATCH, VIEW_PX = 64, 128
_ON_BLACK = 0.05  # of the analysers' pictures

Pools = Sequence[tuple[float, Sequence[Example]]]  # each with its share of the batches


@dataclass(frozen=True)
class Batch:
    """`rgb`, `target` and `known` are (pictures, channels, VIEW_PX, VIEW_PX), from 0 to 1.

    `log_scale` is the log of each picture's scale over the working one, or NaN where that is not known.
    """

    rgb: Tensor
    target: Tensor
    known: Tensor
    log_scale: Tensor


def _view(rng: Generator, example: Example, px_per_um: float) -> list[Array]:
    zoom, layers = px_per_um / PX_PER_UM, [example.rgb, example.target, example.known]
    size = np.array(example.rgb.shape[1::-1])
    centre = size / 2 + rng.uniform(-1, 1, 2) * np.maximum((size - 0.6 * VIEW_PX / zoom) / 2, 4 * PX_PER_UM)
    if example.focus is not None or rng.random() < 0.5:
        wanted = example.target[::4, ::4, WHITE_CORE] > 200 if example.focus is None else example.focus[::4, ::4]
        if len(middles := np.argwhere(wanted)):
            centre = 4.0 * middles[rng.integers(len(middles)), ::-1] + rng.normal(0, 4 * PX_PER_UM, 2)
    if zoom < 0.5:  # bilinear sampling alone would alias
        layers[0] = cv2.GaussianBlur(example.rgb, (0, 0), 0.35 / zoom)
    view = views.random_view(rng, centre, zoom, VIEW_PX)
    rgb, target, known = (views.warp(layer, view, VIEW_PX) for layer in layers)
    if rng.random() < 0.1:  # an image that was coarse to begin with
        rgb = cv2.resize(rescale(rgb, rng.uniform(0.5, 0.9)), (VIEW_PX, VIEW_PX))
    return [rgb, target, known]


class _Views(IterableDataset[tuple[object, ...]]):
    """An endless stream of turned and zoomed views, in their own colours."""

    def __init__(self, pools: Pools, labs: list[str]) -> None:
        self.pools, self.labs = pools, labs

    def __iter__(self) -> Iterator[tuple[object, ...]]:
        cv2.setNumThreads(0)
        rng = np.random.default_rng(int(torch.randint(2**31, ())))
        bounds = np.cumsum([share for share, _ in self.pools])
        while True:
            _, pool = self.pools[int(np.searchsorted(bounds, rng.uniform(0, bounds[-1])))]
            example = pool[int(rng.integers(len(pool)))]
            log_scale = rng.uniform(-1.3, 1.0) if rng.random() < 0.25 else rng.normal(0, 0.14)
            rgb, target, known = _view(rng, example, SEGMENTATION_PX_PER_UM * np.exp(log_scale))
            is_outlined = example.kind == ANALYSER and known[..., WHITE].min() > 127 and target[..., WHITE].any()
            on_black = example.kind == CUT_OUT or (is_outlined and rng.random() < _ON_BLACK)
            if on_black:
                target[..., [RED, RED_CORE, PLATELET]], known[..., [RED, RED_CORE, PLATELET]] = 0, 255
            if abs(log_scale) > 0.6:  # far from the working scale, only the scale itself is asked for in earnest
                known //= 8
            palette = self.labs.index(example.lab) if example.lab in self.labs else len(self.labs)
            scale = np.float32(log_scale if example.true_scale else np.nan)
            yield rgb, target, known, scale, np.float32(example.glass / 255), palette, np.float32(on_black)


def batches(pools: Pools, palettes: Mapping[str, Palette]) -> Iterator[Batch]:
    """Endless batches on the training device. A picture whose laboratory has no palette has the usual one."""
    device = fitting.device()
    stains = augmentation.Stains([*palettes.values(), USUAL_PALETTE], device)
    # Only a GPU needs more than one core to feed it, and only forked workers share the examples' memory.
    workers = (os.cpu_count() or 1) // 2 if device.type == "cuda" and sys.platform == "linux" else 0
    loader = DataLoader(
        _Views(pools, list(palettes)),
        BATCH,
        num_workers=workers,
        pin_memory=workers > 0,
        multiprocessing_context="fork" if workers else None,
    )
    for parts in loader:
        *layers, log_scale, glass, palette, on_black = (part.to(device, non_blocking=True) for part in parts)
        rgb, target, known = (layer.permute(0, 3, 1, 2) / 255 for layer in layers)
        glass, strength = glass[..., None, None], 0.2 + 0.8 * Draws.like(rgb).chance(0.65)
        rgb = stains.restain(augmentation.density(rgb, glass).contiguous(), glass, palette, strength)
        rgb = augmentation.turn_hues(rgb, 0.4 * strength)
        rgb = augmentation.rephotograph(rgb, SEGMENTATION_PX_PER_UM, strength)
        rgb = rgb.lerp(augmentation.cut_out(rgb, target[:, WHITE, None]), on_black.view(-1, 1, 1, 1))
        yield Batch(rgb, target, known, log_scale)
