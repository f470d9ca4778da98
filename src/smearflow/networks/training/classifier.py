"""The typing network: the mean of two pretrained MobileNetV4s that see one cell differently, and so err differently."""

from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from smearflow.cell_types import LABELS
from smearflow.images.colour import USUAL_GLASS
from smearflow.networks.export import to_onnx
from smearflow.networks.shipped import EMBEDDING_SIZE
from smearflow.networks.training import fitting
from smearflow.networks.training.cell_crops import CellCrops

_BATCH = 48
_SMOOTHING = 0.03


class Plain(nn.Module):
    """Sees the whole crop as it is."""

    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(fitting.BACKBONE, pretrained=True)
        self.body = nn.Sequential(*(backbone.get_submodule(name) for name in ("conv_stem", "bn1", "blocks")))
        self.embed = nn.Sequential(nn.Dropout(0.1), nn.Linear(960, EMBEDDING_SIZE), nn.BatchNorm1d(EMBEDDING_SIZE))
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.1), nn.Linear(EMBEDDING_SIZE, len(LABELS)))

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.body(fitting.standardise(rgb)).mean(dim=(2, 3)))
        return self.head(embedding), embedding


class Levelled(Plain):
    """Sees the middle 18 µm, each colour scaled so that the cell is as dark in it as any other, whatever the stain."""

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        darkness = torch.tensor(USUAL_GLASS.tolist()) - rgb[:, 16:-16, 16:-16].float()
        level = darkness[:, 28:-28, 28:-28].square().mean(dim=(1, 2), keepdim=True).sqrt()
        return super().forward(230 - 130 * darkness / (level + 10))


class Typer(nn.ModuleList):
    def forward(self, rgb: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.stack(parts).mean(dim=0) for parts in zip(*(member(rgb) for member in self), strict=True))


def _trained(kind: type[Plain], cells: CellCrops, steps: int, checkpoints: Path, log: fitting.Log) -> Plain:
    name = kind.__name__.lower()
    rng = np.random.default_rng(list(name.encode()))
    torch.manual_seed(rng.integers(2**31))
    model = kind()

    def losses() -> dict[str, Tensor]:
        crops, allowed = map(torch.from_numpy, cells.batch(rng, _BATCH))
        log_p = model(crops)[0].log_softmax(dim=1)
        right = log_p.masked_fill(~allowed, -torch.inf).logsumexp(dim=1)  # a coarse label allows several types
        return {name: -((1 - _SMOOTHING) * right + _SMOOTHING * log_p.mean(dim=1)).mean()}

    fitting.fit(model, losses, steps, 1.2e-3, checkpoints / f"typer_{name}.pt", log)
    return model


def train(cells: CellCrops, steps: int, checkpoints: Path, path: Path, log: fitting.Log) -> None:
    model = Typer(_trained(kind, cells, steps, checkpoints, log) for kind in (Plain, Levelled))
    path.write_bytes(to_onnx(model, ["logits", "embedding"]))
