"""The typing network: a pretrained MobileNetV4 on a crop around one cell."""

from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn

from smearflow.cell_types import LABELS
from smearflow.networks import EMBEDDING_SIZE
from smearflow.training import fitting
from smearflow.training.cell_crops import CellCrops

_BATCH = 48
_SMOOTHING = 0.03


class Typer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(fitting.BACKBONE, pretrained=True)
        self.body = nn.Sequential(*(backbone.get_submodule(name) for name in ("conv_stem", "bn1", "blocks")))
        self.embed = nn.Sequential(nn.Dropout(0.1), nn.Linear(960, EMBEDDING_SIZE), nn.BatchNorm1d(EMBEDDING_SIZE))
        self.head = nn.Sequential(nn.ReLU(), nn.Dropout(0.1), nn.Linear(EMBEDDING_SIZE, len(LABELS)))

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        embedding = self.embed(self.body(fitting.standardise(rgb)).mean(dim=(2, 3)))
        return self.head(embedding), embedding


def train(cells: CellCrops, steps: int, checkpoints: Path, path: Path, log: fitting.Log) -> None:
    torch.manual_seed(0)
    model, rng = Typer(), np.random.default_rng(0)

    def losses() -> dict[str, Tensor]:
        crops, allowed = map(torch.from_numpy, cells.batch(rng, _BATCH))
        log_p = model(crops)[0].log_softmax(dim=1)
        right = log_p.masked_fill(~allowed, -torch.inf).logsumexp(dim=1)  # a coarse label allows several types
        return {"type": -((1 - _SMOOTHING) * right + _SMOOTHING * log_p.mean(dim=1)).mean()}

    fitting.fit(model, losses, steps, 1.2e-3, checkpoints / "typer.pt", log)
    path.write_bytes(fitting.export(model, ["logits", "embedding"]))
