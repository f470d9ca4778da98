"""The optimisation loop that the networks share."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from torch import Tensor, nn

Log = Callable[[int, dict[str, float]], None]
_REPORT_EVERY = 250
_WARM_UP = 0.06  # of the steps
_STEPS_BEFORE_RECORDING = 3  # in which cuDNN chooses its kernels and the optimiser makes its state


def device() -> torch.device:
    """The GPU, if there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def mixed_precision() -> torch.autocast:
    """bfloat16 where the hardware is quicker with it."""
    is_quick = torch.cuda.is_available() or torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.autocast(device().type, torch.bfloat16, enabled=is_quick)


def replayed(step: Callable[[], Tensor]) -> Iterator[Tensor]:
    """The results of one `step` after another, from a CUDA graph: launching its small kernels singly is slower."""
    stream = torch.cuda.Stream()
    for _ in range(_STEPS_BEFORE_RECORDING):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            result = step()
        torch.cuda.synchronize()
        yield result
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        result = step()
    while True:
        graph.replay()
        yield result.clone()


def fit(
    model: nn.Module,
    losses: Callable[[], dict[str, Tensor]],
    steps: int,
    rate: float,
    checkpoint: Path,
    log: Log,
    *,
    all_on_device: bool = False,
) -> None:
    """Minimise the sum of `losses` with AdamW, whose rate warms up to `rate` and falls along a cosine.

    A `checkpoint` that exists is resumed, so its path must name the whole configuration. `log` gets the mean
    losses every few hundred steps. `all_on_device` says that `losses` needs nothing from the CPU, not even its
    batch, so that a GPU can record one step and replay it.
    """
    torch.backends.cudnn.benchmark = True
    torch.set_flush_denormal(True)  # the tails of blurring kernels would slow a CPU
    model.to(device(), memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    kernels = [p for p in model.parameters() if p.ndim > 1]
    others = [p for p in model.parameters() if p.ndim <= 1]
    groups = [{"params": kernels, "weight_decay": 0.05}, {"params": others, "weight_decay": 0.0}]
    is_replayed, done = all_on_device and device().type == "cuda", 0
    optimiser = torch.optim.AdamW(groups, torch.tensor(rate, device=device()), fused=True, capturable=is_replayed)
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=device(), weights_only=True)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["step"]
    names: list[str] = []

    def learn() -> Tensor:
        optimiser.zero_grad()
        named = losses()
        names[:] = named
        values = torch.stack(list(named.values()))
        values.sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        optimiser.step()
        return values.detach()

    recent, replays = [], replayed(learn)
    for step in range(done + 1, steps + 1):
        share = min(step / (_WARM_UP * steps), 1) * (1 + math.cos(math.pi * (step - 1) / steps)) / 2
        for group in optimiser.param_groups:
            group["lr"].fill_(rate * share)
        recent.append(next(replays) if is_replayed else learn())
        if step % _REPORT_EVERY == 0 or step == steps:
            means = torch.stack(recent).mean(dim=0).tolist()
            log(step, {f"loss_{name}": mean for name, mean in zip(names, means, strict=True)})
            recent.clear()
            draft = checkpoint.with_suffix(".part")
            torch.save({"model": model.state_dict(), "optimiser": optimiser.state_dict(), "step": step}, draft)
            draft.replace(checkpoint)
    model.eval()
