"""MATLAB's bicubic `imresize`."""

import math

import torch
from torch import Tensor

from .tensors import check_floating, mirrored_indices, precise_dtype


def resize(x: Tensor, scale: float | None = None, *, size: tuple[int, int] | None = None) -> Tensor:
    """Resize (..., H, W) as MATLAB's `imresize` does: cubic with a = -0.5, antialiased, with a symmetric border.

    Give either `scale`, for ceil(scale·H) by ceil(scale·W) pixels, or `size`. Values are not rounded or clamped.

    >>> resize(torch.rand(3, 5, 1, 32, 22), 1 / 4).shape
    torch.Size([3, 5, 1, 8, 6])
    """
    check_floating(x, "resize")
    height, width = x.shape[-2:]
    if scale is not None and size is None and scale > 0:
        size, scales = (math.ceil(height * scale), math.ceil(width * scale)), (scale, scale)
    elif scale is None and size is not None and min(size) > 0:
        scales = (size[0] / height, size[1] / width)
    else:
        raise ValueError(f"resize expects either a positive scale or a positive size, got {scale=} and {size=}")
    y = x.to(precise_dtype(x))
    # Gathering whole rows is the faster pass, so it takes the larger image.
    for dim in (-2, -1) if scales[0] < 1 else (-1, -2):
        y = _resample(y, dim, size[dim], scales[dim])
    return y.to(x.dtype)


def _resample(x: Tensor, dim: int, length: int, scale: float) -> Tensor:
    indices, weights = _taps(x.shape[dim], length, scale, x.device)
    weights = weights.to(x.dtype).to(x.device)
    if dim == -2:
        weights = weights[..., None]
    y = x.index_select(dim, indices[0]) * weights[0]
    for tap in range(1, len(indices)):
        y.addcmul_(x.index_select(dim, indices[tap]), weights[tap])
    return y


def _taps(source: int, target: int, scale: float, device: torch.device) -> tuple[Tensor, Tensor]:
    """Source indices and weights, each (taps, target)."""
    exact = torch.device("cpu") if device.type == "mps" else device  # MPS has no float64.
    squeeze = min(scale, 1.0)
    centres = (torch.arange(target, dtype=torch.float64, device=exact) + 0.5) / scale - 0.5
    positions = (centres - 2 / squeeze).floor() + torch.arange(1, math.ceil(4 / squeeze) + 1, device=exact)[:, None]
    t = ((centres - positions) * squeeze).abs().clamp(max=2)
    weights = torch.where(t <= 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
    return mirrored_indices(positions.long(), source).to(device), weights / weights.sum(0)
