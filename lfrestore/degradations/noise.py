"""Gaussian noise."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..utils.random import BatchRandom
from .base import Amount, Degradation, check_amount, draw_amount


@dataclass(frozen=True)
class Noise(Degradation):
    """Add white Gaussian noise to every channel of every view.

    `y = x + n · level / 255`, where `n` is standard normal. The result is neither clipped nor rounded.

    Attributes:
        level: the standard deviation in 8-bit steps, or a range (low, high) from which each scene draws its own.

    Raises:
        ValueError: the level is negative or not finite.

    Example:
        >>> noisy = Noise(15)(torch.zeros(1, 5, 5, 3, 64, 64), seed=1)
        >>> round(255 * noisy.std().item())
        15
    """

    level: Amount

    def __post_init__(self) -> None:
        check_amount(self.level, "a noise level")

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Add noise to (B, U, V, C, H, W) `views`."""
        deviation = (draw_amount(self.level, random) / 255).to(views.dtype)
        return torch.addcmul(views, random.noise_like(views), deviation)
