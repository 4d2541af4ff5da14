"""Bicubic downsampling."""

from dataclasses import dataclass
from numbers import Integral

from torch import Tensor

from ..ops import resize
from ..utils.random import BatchRandom
from .base import Degradation


@dataclass(frozen=True)
class Downsample(Degradation):
    """Shrink each view with MATLAB's antialiased bicubic filter, as BasicLFSR does.

    `y = imresize(x, 1 / scale)`, of ceil(H / scale) by ceil(W / scale) pixels, neither rounded nor clipped.

    Attributes:
        scale: the input's size over the output's.

    Raises:
        ValueError: the scale is not a whole number of 1 or more.

    Example:
        >>> import torch
        >>> Downsample(4)(torch.rand(2, 3, 5, 3, 16, 12)).shape
        torch.Size([2, 3, 5, 3, 4, 3])
    """

    scale: int = 4

    def __post_init__(self) -> None:
        if not isinstance(self.scale, Integral) or self.scale < 1:
            raise ValueError(f"scale must be a whole number of 1 or more, as in Downsample(4); got {self.scale!r}")

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Shrink (B, U, V, C, H, W) `views`."""
        return resize(views, 1 / self.scale)
