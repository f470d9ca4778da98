"""The segmentation network: the first stages of a pretrained MobileNetV4, and a thin decoder."""

from collections.abc import Iterator
from pathlib import Path

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearflow.networks import shipped
from smearflow.networks.export import to_onnx
from smearflow.networks.training import fitting
from smearflow.networks.training.field_batches import Batch

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
_RATE = 3e-3
_MAP_WEIGHTS = (2.0, 2.0, 2.0, 0.7, 1.2, 2.5)
_PLATELET_WEIGHT = 4.0  # platelets cover so few pixels that the network would rather ignore them


def _block(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding="same", bias=False), nn.BatchNorm2d(outputs), nn.ReLU()
    )


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.coarse, self.fine = nn.Conv2d(coarse, outputs, 1), nn.Conv2d(fine, outputs, 1, bias=False)
        self.mix = _block(outputs, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        joined = functional.interpolate(self.coarse(coarse), scale_factor=2.0) + self.fine(fine)
        mixed: Tensor = self.mix(joined.relu())
        return mixed


class SegmentationNetwork(nn.Module):
    """Gives the logits of each map, and per 16 px the log of the image's scale with the weight to give it."""

    def __init__(self) -> None:
        super().__init__()
        backbone = timm.create_model(BACKBONE, pretrained=True, num_classes=0)
        stem = nn.Sequential(backbone.get_submodule("conv_stem"), backbone.get_submodule("bn1"))
        self.down = nn.ModuleList([stem, *(backbone.get_submodule(f"blocks.{stage}") for stage in range(3))])
        self.up = nn.ModuleList([_Up(96, 64, 64), _Up(64, 32, 32), _Up(32, 32, 16)])
        self.maps = nn.Sequential(nn.Conv2d(16, 4 * len(shipped.MAPS), 1), nn.PixelShuffle(2))
        self.scale = nn.Sequential(_block(96, 96, 1), nn.Conv2d(96, 2, 1))

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        levels = [(rgb.float().permute(0, 3, 1, 2) - 114.0) / 58.0]
        for stage in self.down:
            levels.append(stage(levels[-1]))
        features = levels[-1]
        for stage, fine in zip(self.up, levels[-2:0:-1], strict=True):
            features = stage(features, fine)
        return 2 * self.maps(features), self.scale(levels[-1])


def train(
    model: SegmentationNetwork, batches: Iterator[Batch], steps: int, checkpoint: Path, log: fitting.Log
) -> bytes:
    """Train for `steps`, or resume from the checkpoint, and return the network as ONNX."""
    map_weights = torch.tensor(_MAP_WEIGHTS, device=fitting.device()).view(-1, 1, 1)

    def losses() -> dict[str, Tensor]:
        batch = next(batches)
        with fitting.mixed_precision():
            logits, scale = (output.float() for output in model(255 * batch.rgb.permute(0, 2, 3, 1)))
        weights = batch.known * map_weights
        weights[:, shipped.PLATELET] *= 1 + (_PLATELET_WEIGHT - 1) * batch.target[:, shipped.PLATELET]
        maps = functional.binary_cross_entropy_with_logits(logits, batch.target, weights)
        seen = (scale[:, 0].flatten(1) * scale[:, 1].flatten(1).softmax(dim=1)).sum(dim=1)
        errors = functional.smooth_l1_loss(seen, batch.log_scale.nan_to_num(), beta=0.1, reduction="none")
        return {"maps": 10 * maps, "scale": 0.8 * (errors * batch.log_scale.isfinite()).mean()}

    fitting.fit(model, losses, steps, _RATE, checkpoint, log)
    return to_onnx(model.cpu(), ["maps", "scale"], any_size=True)
