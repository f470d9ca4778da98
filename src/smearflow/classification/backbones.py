"""Pretrained CNNs for the published methods: as fixed describers of whole images, or fine-tuned on cells."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import timm
import torch
from timm.layers.format import get_spatial_dim
from torch import Tensor, nn
from torch.nn import functional

from smearflow.arrays import Array
from smearflow.classification.model import DESCRIBED_STAGES
from smearflow.errors import InputError
from smearflow.networks.export import to_onnx

PLAIN = "plain"  # a small CNN with no pretraining, for comparison
_BATCH, _RATE = 20, 0.001
_MOST_SHIFT_PX = 6


class Backbone(nn.Module):
    """From uint8 images to the features under a network's classifier. `options` go to timm."""

    def __init__(self, name: str, **options: Any) -> None:
        super().__init__()
        self.body: Any
        settings: dict[str, Any] = {"mean": (0.5,) * 3, "std": (0.25,) * 3}
        if name == PLAIN:
            widths = (3, 16, 32, 64, 64)
            stages = [(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in pairwise(widths)]
            self.body = nn.Sequential(
                *(layer for stage in stages for layer in stage), nn.AdaptiveAvgPool2d(1), nn.Flatten()
            )
        else:
            try:
                self.body = timm.create_model(
                    f"local-dir:{name}" if Path(name).is_dir() else name, pretrained=True, num_classes=0, **options
                )
            except Exception as error:  # timm and the model hub each have errors of their own
                raise InputError(f"Could not load the network {name!r}: {str(error).splitlines()[0]}") from error
            settings = self.body.pretrained_cfg
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(settings[key]).view(3, 1, 1)) for key in ("mean", "std"))

    def forward(self, rgb: Tensor) -> Tensor:
        features: Tensor = self.body((rgb.float().permute(0, 3, 1, 2) - self.mean) / self.std)
        return features


class _Stages(nn.Module):
    """The mean of each channel of a network's last stages. The earlier ones keep the textures that tell cells apart."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.backbone = Backbone(name, features_only=True, out_indices=tuple(range(-DESCRIBED_STAGES, 0)))

    def forward(self, rgb: Tensor) -> Tensor:
        sides = get_spatial_dim(getattr(self.backbone.body, "output_fmt", "NCHW"))
        return torch.cat([stage.mean(dim=sides) for stage in self.backbone(rgb)], dim=1)


class _Joined(nn.Module):
    def __init__(self, name: str, example: Tensor, measurements: int, classes: int) -> None:
        super().__init__()
        self.backbone = Backbone(name).eval()
        width = self.backbone(example).shape[1]
        self.norm, self.head = nn.BatchNorm1d(width), nn.Linear(width + measurements, classes)

    def forward(self, rgb: Tensor, measurements: Tensor) -> Tensor:
        logits: Tensor = self.head(torch.cat([self.norm(self.backbone(rgb)), measurements], dim=1))
        return logits


def describer(name: str, side: int) -> bytes:
    """The ONNX of a pretrained network, by its timm name or folder, that gives features of `side` × `side` images.

    Parameters
    ----------
    name : str
        A timm name, or a folder.
    side : int
        In pixels.

    Returns
    -------
    bytes
        ONNX, from `rgb` to `features`.
    """
    return to_onnx(Backbone(name) if name == PLAIN else _Stages(name), ["features"], side=side)


def _augmented(crop: Array, rng: np.random.Generator) -> Array:
    """Turned by any angle, perhaps flipped, and slightly moved."""
    centre = (len(crop) - 1) / 2
    motion = np.asarray(cv2.getRotationMatrix2D((centre, centre), rng.uniform(0, 360), 1.0), float)
    motion[:, 2] += rng.uniform(-_MOST_SHIFT_PX, _MOST_SHIFT_PX, 2)
    flipped = crop[::-1].copy() if rng.random() < 0.5 else crop
    return cv2.warpAffine(flipped, motion, crop.shape[:2], borderMode=cv2.BORDER_REFLECT)


def fine_tune(name: str, crops: Array, measurements: Array, targets: Array, epochs: int) -> bytes:
    """Train a backbone and a last layer that also reads measurements, by AdamW in one cycle.

    The paper's constant rate of gradient descent needs its thousand epochs.

    Parameters
    ----------
    name : str
        A timm name, a folder, or PLAIN.
    crops : (cells, side, side, 3) array of uint8
    measurements : (cells, columns) array of float32
        Standardised.
    targets : (cells,) array of int
        The classes, numbered from 0.
    epochs : int

    Returns
    -------
    bytes
        ONNX, from `rgb` and `measurements` to logits.
    """
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = _Joined(name, torch.from_numpy(crops[:1]), measurements.shape[1], int(targets.max()) + 1).train()
    model.to(memory_format=torch.channels_last)
    batches = max(1, len(crops) // _BATCH)
    optimiser = torch.optim.AdamW(model.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _RATE, total_steps=epochs * batches + 1, pct_start=0.15)
    has_bfloat16 = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(len(crops)), batches):
            varied = np.stack([_augmented(crop, rng) for crop in crops[batch]])
            with torch.autocast("cpu", torch.bfloat16, enabled=has_bfloat16):
                logits = model(torch.from_numpy(varied), torch.from_numpy(measurements[batch]))
            functional.cross_entropy(logits.float(), torch.from_numpy(targets[batch]), label_smoothing=0.05).backward()
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
    return to_onnx(model, ["logits"], side=crops.shape[1], measurements=measurements.shape[1])
