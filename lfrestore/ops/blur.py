"""Gaussian blur of each view."""

import math

import torch
from torch import Tensor

from .tensors import mirrored_indices


def gaussian_blur(x: Tensor, sigma: float) -> Tensor:
    """Blur (..., H, W) images of any size, with a mirrored border and a radius of three sigmas.

    It sums slices, because autocast and TF32 would round a convolution.
    """
    radius = math.ceil(3 * sigma)
    for dim in (-2, -1):
        length = x.shape[dim]
        padded = x.index_select(dim, mirrored_indices(torch.arange(-radius, length + radius, device=x.device), length))
        x = window_sum(padded, dim, gaussian_kernel1d(sigma, radius))
    return x


def gaussian_kernel1d(sigma: float, radius: int) -> list[float]:
    """Return 2·radius + 1 Gaussian weights that sum to one."""
    heights = [math.exp(-0.5 * (offset / sigma) ** 2) for offset in range(-radius, radius + 1)]
    return [height / sum(heights) for height in heights]


def window_sum(x: Tensor, dim: int, weights: list[float]) -> Tensor:
    """Correlate `x` with `weights` along `dim`, without padding."""
    length = x.shape[dim] - len(weights) + 1
    total = x.narrow(dim, 0, length) * weights[0]
    for offset in range(1, len(weights)):
        total.add_(x.narrow(dim, offset, length), alpha=weights[offset])
    return total
