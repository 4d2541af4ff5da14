"""MATLAB's bicubic `imresize`."""

import math

import torch
from torch import Tensor

from .tensors import check_floating, mirrored_indices, precise_dtype


def resize(x: Tensor, scale: float | None = None, *, size: tuple[int, int] | None = None) -> Tensor:
    """Resize (..., H, W) as MATLAB's `imresize` does: cubic with a = -0.5, antialiased, with a symmetric border.

    Give either `scale`, for ceil(scale·H) by ceil(scale·W) pixels, or `size`. Values are not rounded or clamped.

    Raises:
        ValueError: if `x` is not a float tensor, or if not exactly one of `scale` and `size` is given and positive.

    Example:
        >>> resize(torch.rand(3, 5, 1, 32, 22), 1 / 4).shape
        torch.Size([3, 5, 1, 8, 6])
    """
    check_floating(x, "resize")
    height, width = x.shape[-2:]
    if scale is not None and size is None and scale > 0:
        scales = (scale, scale)
        size = (_scaled(height, scale), _scaled(width, scale))
    elif scale is None and size is not None and size[0] > 0 and size[1] > 0:
        scales = (_ratio(size[0], height), _ratio(size[1], width))
    else:
        raise ValueError(f"resize expects either a positive scale or a positive size, got {scale=} and {size=}")
    y = x.to(precise_dtype(x))
    # Gathering whole rows is the faster pass, so it takes the larger image.
    for dim in (-2, -1) if scales[0] < 1 else (-1, -2):
        y = _enlarge(y, dim, int(scales[dim])) if scales[dim] % 1 == 0 else _resample(y, dim, size[dim], scales[dim])
    return y.to(x.dtype)


def _scaled(length: int, scale: float) -> int:
    """Round `length · scale` up, in whole numbers where possible, so that an exported size stays free."""
    if scale % 1 == 0:
        return length * int(scale)
    divisor = round(1 / scale)
    return (length + divisor - 1) // divisor if divisor * scale == 1 else math.ceil(length * scale)


def _ratio(target: int, source: int) -> float:
    """Divide two lengths. While exporting they may be symbols, whose ratio must be whole or one over a whole number."""
    if isinstance(target, int) and isinstance(source, int):
        return target / source
    return int(target // source) if target >= source else 1 / int(source // target)


def _enlarge(x: Tensor, dim: int, factor: int) -> Tensor:
    """Upsample by a whole number: each of its phases is one fixed filter over the five nearest pixels."""
    if factor == 1:
        return x.clone()
    length = x.shape[dim]
    padded = x.index_select(dim, mirrored_indices(torch.arange(-2, length + 2, device=x.device), length))
    phases = (torch.arange(factor, dtype=x.dtype, device=x.device) + 0.5) / factor - 0.5
    weights = cubic(phases - torch.arange(-2, 3, device=x.device)[:, None])
    # The phases lie just outside W, so that the inner loops are long.
    taps = [padded.narrow(dim, tap, length).unsqueeze(-2) for tap in range(5)]
    y = taps[0] * weights[0, :, None]
    for tap in range(1, 5):
        y.addcmul_(taps[tap], weights[tap, :, None])
    return y.mT.flatten(-2) if dim == -1 else y.flatten(-3, -2)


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
    """Return the source indices and weights, each as (taps, target)."""
    exact = torch.device("cpu") if device.type == "mps" else device  # MPS has no float64.
    squeeze = min(scale, 1.0)
    centres = (torch.arange(target, dtype=torch.float64, device=exact) + 0.5) / scale - 0.5
    positions = (centres - 2 / squeeze).floor() + torch.arange(1, math.ceil(4 / squeeze) + 1, device=exact)[:, None]
    weights = cubic((centres - positions) * squeeze)
    return mirrored_indices(positions.long(), source).to(device), weights / weights.sum(0)


def cubic(distance: Tensor) -> Tensor:
    """Evaluate Keys's cubic kernel with a = -0.5."""
    t = distance.abs().clamp(max=2)
    return torch.where(t <= 1, (1.5 * t - 2.5) * t * t + 1, ((2.5 - 0.5 * t) * t - 4) * t + 2)
