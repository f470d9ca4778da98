"""The optimisation loop and the ONNX export that both networks share."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
Log = Callable[[int, dict[str, float]], None]
_REPORT_EVERY = 200


def standardise(rgb: Tensor) -> Tensor:
    """(n, height, width, 3) in uint8 to what the pretrained layers expect."""
    return (rgb.float().permute(0, 3, 1, 2) - 114.0) / 58.0


def fit(
    model: nn.Module, losses: Callable[[], dict[str, Tensor]], steps: int, rate: float, checkpoint: Path, log: Log
) -> None:
    """Minimise the sum of `losses` with AdamW in one cycle. A checkpoint that exists is resumed."""
    model.to(memory_format=torch.channels_last).train()
    kernels = [p for p in model.parameters() if p.ndim > 1]
    others = [p for p in model.parameters() if p.ndim <= 1]
    groups = [{"params": kernels, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, total_steps=steps + 1, pct_start=0.1)
    parts = {"model": model, "optimiser": optimiser, "schedule": schedule}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, weights_only=True).items():
            parts[name].load_state_dict(state)  # type: ignore[attr-defined]
    recent: list[dict[str, float]] = []
    for step in range(schedule.last_epoch + 1, steps + 1):
        values = losses()
        torch.stack(list(values.values())).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        recent.append({name: value.item() for name, value in values.items()})
        if step % _REPORT_EVERY == 0 or step == steps:
            log(step, {f"loss_{name}": float(np.mean([row[name] for row in recent])) for name in values})
            recent.clear()
            draft = checkpoint.with_suffix(".part")
            torch.save({name: part.state_dict() for name, part in parts.items()}, draft)  # type: ignore[attr-defined]
            draft.replace(checkpoint)
    model.eval()
