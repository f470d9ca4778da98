"""Pretrained CNNs for the published methods: as fixed describers of whole images, or fine-tuned on cells."""

from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearflow.arrays import Array
from smearflow.errors import InputError
from smearflow.networks.export import to_onnx

PLAIN = "plain"  # a small CNN with no pretraining, for comparison
_BATCH, _RATE = 20, 0.001


class Backbone(nn.Module):
    """From uint8 images to the features under a network's classifier."""

    def __init__(self, name: str) -> None:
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
                    f"local-dir:{name}" if Path(name).is_dir() else name, pretrained=True, num_classes=0
                )
            except Exception as error:  # timm and the model hub each have errors of their own
                raise InputError(f"Could not load the network {name!r}: {str(error).splitlines()[0]}") from error
            settings = self.body.pretrained_cfg
        self.mean, self.std = (nn.Buffer(255 * torch.tensor(settings[key]).view(3, 1, 1)) for key in ("mean", "std"))

    def forward(self, rgb: Tensor) -> Tensor:
        features: Tensor = self.body((rgb.float().permute(0, 3, 1, 2) - self.mean) / self.std)
        return features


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
    return to_onnx(Backbone(name), ["features"], side=side)


def fine_tune(name: str, crops: Array, measurements: Array, targets: Array, epochs: int) -> bytes:
    """Stochastic gradient descent at the paper's rate and batch size, on turned and flipped crops."""
    torch.manual_seed(0)
    rng = np.random.default_rng(0)
    model = _Joined(name, torch.from_numpy(crops[:1]), measurements.shape[1], int(targets.max()) + 1).train()
    model.to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), _RATE, momentum=0.9)
    for _ in range(epochs):
        for batch in np.array_split(rng.permutation(len(crops)), max(1, len(crops) // _BATCH)):
            varied = np.stack([np.rot90(crop[:: rng.choice([-1, 1])], int(rng.integers(4))) for crop in crops[batch]])
            logits = model(torch.from_numpy(varied), torch.from_numpy(measurements[batch]))
            functional.cross_entropy(logits, torch.from_numpy(targets[batch])).backward()
            optimiser.step()
            optimiser.zero_grad()
    return to_onnx(model, ["logits"], side=crops.shape[1], measurements=measurements.shape[1])
