"""Gaussian blur."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..ops.tensors import precise_dtype
from ..utils.random import BatchRandom
from .base import Amount, Degradation, check_amount, draw_amount

_RADIUS = 10


@dataclass(frozen=True)
class Blur(Degradation):
    """Blur each view with a 21x21 Gaussian, as LF-DMnet does.

    `y = k * x`, where `k(i, j) ∝ exp(-(i² + j²) / (2·sigma²))` sums to one. Views are reflected about their edge
    pixels. The kernel keeps its size, so it cuts off a Gaussian whose sigma is above about 4.

    Attributes:
        sigma: in pixels of the views that it gets, or a range (low, high) from which each scene draws its own.

    Raises:
        ValueError: sigma is negative or not finite.

    Example:
        >>> Blur(1.5)(torch.rand(2, 3, 5, 3, 16, 12)).shape
        torch.Size([2, 3, 5, 3, 16, 12])
    """

    sigma: Amount

    def __post_init__(self) -> None:
        check_amount(self.sigma, "a blur's sigma")

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Blur (B, U, V, C, H, W) `views`."""
        if self.sigma == 0:
            return views.clone()
        sigma = draw_amount(self.sigma, random).to(precise_dtype(views)).clamp(min=0.01)
        offsets = torch.arange(-_RADIUS, _RADIUS + 1, device=views.device).view(-1, *[1] * 6)
        weights = (-0.5 * (offsets / sigma) ** 2).softmax(0)
        # A row of views at a time, to bound memory.
        rows = [_filter(_filter(row, weights, -2), weights, -1).to(views.dtype) for row in views.split(1, 1)]
        return torch.cat(rows, 1)


def _filter(x: Tensor, weights: Tensor, dim: int) -> Tensor:
    """Filter along `dim`, reflecting as often as needed: `F.pad` refuses a view smaller than the kernel's radius."""
    length = x.shape[dim]
    period = max(1, 2 * length - 2)
    wrapped = torch.arange(-_RADIUS, length + _RADIUS, device=x.device) % period
    padded = x.index_select(dim, torch.minimum(wrapped, period - wrapped))
    total = padded.narrow(dim, 0, length) * weights[0]
    for offset in range(1, len(weights)):
        total.addcmul_(padded.narrow(dim, offset, length), weights[offset])
    return total
