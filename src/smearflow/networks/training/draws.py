"""Random numbers for a batch of pictures, shaped so that each picture gets its own."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Draws:
    """Each method gives a tensor of (pictures, channels, 1, 1), on the pictures' device."""

    count: int
    device: torch.device

    @classmethod
    def like(cls, batch: Tensor) -> Draws:
        """Draws for each row of a tensor."""
        return cls(len(batch), batch.device)

    def normal(self, sd: float, channels: int = 1) -> Tensor:
        """About 0."""
        return sd * torch.randn(self.count, channels, 1, 1, device=self.device)

    def factor(self, log_sd: float, channels: int = 1) -> Tensor:
        """About 1, and as likely to halve as to double."""
        return self.normal(log_sd, channels).exp()

    def uniform(self, low: float, high: float, channels: int = 1) -> Tensor:
        """Between two bounds."""
        return low + (high - low) * torch.rand(self.count, channels, 1, 1, device=self.device)

    def chance(self, probability: float | Tensor) -> Tensor:
        """1 with a probability, and otherwise 0."""
        return (self.uniform(0, 1) < probability).float()

    def matrix(self, sd: float) -> Tensor:
        """(pictures, 3, 3), about 0."""
        return sd * torch.randn(self.count, 3, 3, device=self.device)


Rows = slice | Tensor


def where(chosen: Tensor, change: Callable[[Rows], Tensor], images: Tensor) -> Tensor:
    """`change(rows)` for the pictures whose `chosen` is 1, and the others as they are.

    A GPU changes them all, which is quicker than waiting to hear which were chosen.
    """
    if images.is_cuda:
        return images.lerp(change(slice(None)), chosen)
    rows = chosen.flatten().nonzero()[:, 0]
    return images.index_copy(0, rows, change(rows)) if len(rows) else images
