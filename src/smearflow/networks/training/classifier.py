"""The classifier: a small ConvNeXt that learns from the labels and from an ensemble of larger ones.

ConvNeXt has no batch normalisation, whose statistics would belong to the laboratories that it was trained on.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from smearflow.arrays import Array
from smearflow.cell_types import LABELS
from smearflow.networks.shipped import EMBEDDING_SIZE
from smearflow.networks.training import fitting
from smearflow.networks.training.cell_batches import Batch, CellBatches

STUDENT = "convnext_atto.d2_in1k"
TEACHERS = ("convnext_tiny.fb_in22k", "convnext_pico.d1_in1k")
BATCH, QUICK_BATCH = 128, 40
TEACHER_SHARE = 0.5  # of the student's steps
_STUDENT_RATE, _TEACHER_RATE, _QUICK_RATE, _CONTINUED_RATE = 8e-4, 2.5e-4, 5e-4, 3.5e-4
_MARGIN_PX = 8  # the network sees the crop's middle 21 µm
_SMOOTHING = 0.03
_PRIOR_SHARE = 0.3
_USUAL_CHROMATIN, _LEVELLING = (0.6, 0.85, 0.4), 0.8  # the shares of red, green and blue that it absorbs
_DISTILLATION, _DISTILLATION_TEMPERATURE = 0.75, 2.0


def white_balanced(rgb: Tensor) -> Tensor:
    """As shares of the glass's colour, so that neither a colour cast nor dim light changes an answer.

    A cell that was cut out on black has no glass, and keeps its colours.
    """
    coarse = functional.avg_pool2d(rgb, 4).flatten(2)
    brightness = coarse.mean(dim=1, keepdim=True)
    is_brightest = (brightness >= brightness.topk(64, dim=2).values[..., -1:]).float()
    brightest = (coarse * is_brightest).sum(dim=2, keepdim=True) / is_brightest.sum(dim=2, keepdim=True)
    is_cut_out = (brightness < 0.02).float().mean(dim=2, keepdim=True) > 0.5
    glass = torch.where(is_cut_out, 2.2 * brightest.mean(dim=1, keepdim=True), brightest)
    return rgb / glass.clamp(min=0.05)[..., None]


def levelled(light: Tensor) -> Tensor:
    """White-balanced crops with the chromatin brought most of the way to one colour and depth, whatever the stain."""
    absorbed = 1 - light
    blocks = functional.avg_pool2d(absorbed, 4)[..., 4:-4, 4:-4].flatten(2)
    green = blocks[:, 1:2]
    is_darkest = (green >= green.topk(32, dim=2).values[..., -1:]).float()
    chromatin = ((blocks * is_darkest).sum(dim=2) / is_darkest.sum(dim=2)).clamp(min=0.1)
    gain = torch.stack([usual / own for usual, own in zip(_USUAL_CHROMATIN, chromatin.mT, strict=True)], dim=1)
    return 1 - absorbed * gain.pow(_LEVELLING)[..., None, None]


def _pretrained(backbone: str, drop_path: float) -> nn.Module:
    """With linear layers in place of any 1×1 convolutions: they are the same, and quicker in 8 bits."""
    weights = timm.create_model(backbone, pretrained=True, num_classes=EMBEDDING_SIZE).state_dict()
    body: nn.Module = timm.create_model(backbone, num_classes=EMBEDDING_SIZE, drop_path_rate=drop_path, conv_mlp=False)
    body.load_state_dict({name: weights[name].view_as(own) for name, own in body.state_dict().items()})
    return body


class Classifier(nn.Module):
    """From crops, (cells, 3, CROP_PX, CROP_PX) between 0 and 1, to logits and embeddings."""

    def __init__(self, backbone: str, drop_path: float) -> None:
        super().__init__()
        self.body = _pretrained(backbone, drop_path)
        self.norm = nn.LayerNorm(EMBEDDING_SIZE)
        self.head = nn.Linear(EMBEDDING_SIZE, len(LABELS))

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        middle = levelled(white_balanced(rgb)[..., _MARGIN_PX:-_MARGIN_PX, _MARGIN_PX:-_MARGIN_PX])
        embedding = self.norm(self.body(((middle - 0.6) / 0.25).contiguous(memory_format=torch.channels_last)))
        return self.head(embedding), embedding


class FromPixels(nn.Module):
    """A classifier that reads crops as inference has them: (cells, CROP_PX, CROP_PX, 3) in uint8."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.classifier = classifier

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor]:
        outputs: tuple[Tensor, Tensor] = self.classifier(rgb.float().permute(0, 3, 1, 2) / 255)
        return outputs


def _logits(model: nn.Module, batch: Batch) -> Tensor:
    with fitting.mixed_precision():
        logits: Tensor = model(batch.rgb)[0]
    return logits.float()


def _label_loss(logits: Tensor, batch: Batch) -> Tensor:
    """Cross-entropy, in which a coarse label allows several types.

    The laboratory's own mix of types is added to the logits, so the network gains little by guessing the type from
    the laboratory: blasts come from only a few.
    """
    log_p = (logits + _PRIOR_SHARE * batch.log_prior).log_softmax(dim=1)
    right = log_p.masked_fill(~batch.allowed, -torch.inf).logsumexp(dim=1)
    return -((1 - _SMOOTHING) * right + _SMOOTHING * log_p.mean(dim=1)).mean()


def _teachers(batches: CellBatches, steps: int, checkpoint: Path, log: fitting.Log) -> Callable[[Batch], Tensor]:
    ensemble = nn.ModuleList(Classifier(name, drop_path=0.15) for name in TEACHERS)

    def losses() -> dict[str, Tensor]:
        batch = batches.draw(BATCH)
        return {f"teacher_{at}": _label_loss(_logits(member, batch), batch) for at, member in enumerate(ensemble)}

    fitting.fit(ensemble, losses, steps, _TEACHER_RATE, checkpoint, log, all_on_device=True)

    @torch.no_grad()
    def mean_logits(batch: Batch) -> Tensor:
        return torch.stack([_logits(member, batch) for member in ensemble]).mean(dim=0)

    return mean_logits


def train(batches: CellBatches, steps: int, folder: Path, log: fitting.Log) -> FromPixels:
    """Train the teachers, then the student for `steps`. `folder` takes the checkpoints."""
    teach = _teachers(batches, max(1, round(steps * TEACHER_SHARE)), folder / "teachers.pt", log)
    student, softness = Classifier(STUDENT, drop_path=0.05), _DISTILLATION_TEMPERATURE

    def losses() -> dict[str, Tensor]:
        batch = batches.draw(BATCH)
        logits = _logits(student, batch)
        taught = functional.cross_entropy(logits / softness, (teach(batch) / softness).softmax(dim=1)) * softness**2
        return {"labels": (1 - _DISTILLATION) * _label_loss(logits, batch), "distillation": _DISTILLATION * taught}

    fitting.fit(student, losses, steps, _STUDENT_RATE, folder / "student.pt", log, all_on_device=True)
    return FromPixels(student)


def train_quickly(batches: CellBatches, steps: int, folder: Path, log: fitting.Log, starts: list[Path]) -> FromPixels:
    """Train the student on the labels alone. It goes on from the mean of the students in the folders `starts`, if any.

    The mean is a working network because all students begin with the same weights, the new layers' included.
    """
    with torch.random.fork_rng():
        torch.manual_seed(0)
        student = Classifier(STUDENT, drop_path=0.0)
    if starts:
        saved = [torch.load(start / "student.pt", map_location="cpu", weights_only=True)["model"] for start in starts]
        student.load_state_dict({name: torch.stack([one[name] for one in saved]).mean(dim=0) for name in saved[0]})
    for name, weights in student.named_parameters():
        if "conv_dw" in name:  # on a CPU, the depthwise kernels' gradients would take a third of the time
            weights.requires_grad_(False)

    def losses() -> dict[str, Tensor]:
        batch = batches.draw(QUICK_BATCH)
        return {"labels": _label_loss(_logits(student, batch), batch)}

    fitting.fit(student, losses, steps, _CONTINUED_RATE if starts else _QUICK_RATE, folder / "student.pt", log)
    return FromPixels(student)


@torch.no_grad()
def outputs(model: FromPixels, crops: Array) -> tuple[Array, Array]:
    """Logits and embeddings of crops in uint8."""
    parts = [model(some.to(fitting.device())) for some in torch.from_numpy(crops).split(BATCH)]
    logits, embeddings = (torch.cat(part).cpu().numpy() for part in zip(*parts, strict=True))
    return np.asarray(logits), np.asarray(embeddings)
