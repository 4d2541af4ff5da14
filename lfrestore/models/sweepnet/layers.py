"""The 2-D parts that SweepNet's two stages share."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def conv(before: int, after: int, taps: int = 3, *, stride: int = 1, bias: bool = True) -> nn.Conv2d:
    """Make a convolution that keeps the frame's size, or divides it by `stride`."""
    return nn.Conv2d(before, after, taps, stride, (taps - 1) // 2, bias=bias)


def channels_last(x: Tensor) -> Tensor:
    """Lay (N, C, H, W) out as convolutions want it."""
    return x.contiguous(memory_format=torch.channels_last)


def doubled(x: Tensor) -> Tensor:
    """Enlarge (N, C, H, W) by two."""
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(x, scale_factor=2, mode="bilinear")


def box_mean(x: Tensor, radius: int) -> Tensor:
    """Average (N, C, H, W) over a square window."""
    side = 2 * radius + 1
    padded = F.pad(x, [radius] * 4, mode="replicate")
    for dim in (-2, -1):
        length = padded.shape[dim] - side + 1
        padded = sum((padded.narrow(dim, start, length) for start in range(1, side)), padded.narrow(dim, 0, length))
    return padded / side**2


def compressed(x: Tensor) -> Tensor:
    """Apply a signed logarithm, so that faint and strong contrast are both in a network's range."""
    return x.abs().log1p().copysign(x)


class UNet(nn.Module):
    """A small U-Net that returns its features at every scale, the finest first."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.first = conv(inputs, widths[0])
        self.down = nn.ModuleList(
            nn.Sequential(conv(fine, coarse, 2, stride=2), nn.ReLU(), conv(coarse, coarse), nn.ReLU())
            for fine, coarse in pairwise(widths)
        )
        self.up = nn.ModuleList(conv(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.merge = nn.ModuleList(conv(width, width) for width in widths[:-1])

    def forward(self, x: Tensor) -> list[Tensor]:
        levels = [self.first(channels_last(x)).relu()]
        for down in self.down:
            levels.append(down(levels[-1]))
        for level in reversed(range(len(self.up))):
            mixed = levels[level] + doubled(self.up[level](levels[level + 1]))
            levels[level] = mixed + self.merge[level](mixed).relu()
        return levels
