"""OACC-Net's occlusion-aware cost volume."""

from collections.abc import Iterator, Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import uses_kernel, with_higher_derivatives
from .tensors import autocast_input, check_light_field, precise_dtype
from .warp import warp_to_center

_KERNEL_VIEWS, _KERNEL_SUMS = 128, 64
_LONGEST_SHEAR = 16  # Bounds the padding.


def cost_volume(
    x: Tensor, disparities: Sequence[float], weight: Tensor | None = None, maps: Tensor | None = None
) -> Tensor:
    """Shift every view to the centre at each candidate disparity, and reduce the views to matching costs.

    Args:
        x: (B, U, V, C, H, W) features, taken as zero outside each view.
        disparities: D candidates, whole or fractional, in pixels per view step.
        weight: (C, K, U, V): K weighted sums over the views for each channel, which is a grouped 1x1 convolution.
            Without it, the shifted views themselves are returned, so K = U·V.
        maps: (B, U, V, 1, H, W) from `occlusion_maps`. Each shifted view is multiplied by its map over the mean map.

    Returns:
        (B, C·K, D, H, W), ready for a 3-D convolution.

    Raises:
        ValueError: if the shape of `weight` or `maps` does not fit `x`.

    Example:
        >>> cost_volume(torch.rand(1, 3, 5, 2, 8, 6), range(-4, 5), torch.rand(2, 16, 3, 5)).shape
        torch.Size([1, 32, 9, 8, 6])
    """
    check_light_field(x, "cost_volume")
    x = x if weight is None else autocast_input(x)
    batch, rows, columns, channels, height, width = x.shape
    if weight is not None and (weight.shape[0], *weight.shape[2:]) != (channels, rows, columns):
        raise ValueError(
            f"cost_volume expects a ({channels}, K, {rows}, {columns}) weight, got shape {tuple(weight.shape)}"
        )
    if maps is not None:
        if maps.shape != (batch, rows, columns, 1, height, width):
            raise ValueError(
                f"cost_volume expects maps of shape {(batch, rows, columns, 1, height, width)}, got {tuple(maps.shape)}"
            )
        maps = (maps / maps.mean((1, 2), keepdim=True)).to(x.dtype)
    fits = weight is not None and rows * columns <= _KERNEL_VIEWS and weight.shape[1] <= _KERNEL_SUMS
    if fits and uses_kernel(x, "cost_volume"):
        from .kernels.cost import fused_costs

        y = fused_costs(x, weight, maps, [float(disparity) for disparity in disparities]).movedim(-1, 1)
        return with_higher_derivatives(y, partial(_costs, disparities), x, weight, maps)
    return _costs(disparities, x, weight, maps)


def _costs(disparities: Sequence[float], x: Tensor, weight: Tensor | None, maps: Tensor | None) -> Tensor:
    costs = []
    for views in _shifted(x, disparities):
        views = (views if maps is None else views * maps).flatten(4).flatten(1, 2).movedim(1, -1)
        cost = views if weight is None else views @ weight.flatten(2).mT.to(x.dtype)
        costs.append(cost.transpose(1, 2))
    return torch.stack(costs, 1).flatten(3).unflatten(2, x.shape[4:]).movedim(-1, 1)


def _shifted(x: Tensor, disparities: Sequence[float]) -> Iterator[Tensor]:
    """Yield `warp_to_center` at each disparity. A whole disparity needs only a strided view of the padded input."""
    batch, rows, columns, _, height, width = x.shape
    whole = [int(disparity) for disparity in disparities if disparity % 1 == 0 and abs(disparity) <= _LONGEST_SHEAR]
    down, across = (max(map(abs, [0, *whole])) * (count // 2) for count in (rows, columns))
    padded = F.pad(x, [across, across, down, down]).contiguous()
    b, u, v, c, h, w = padded.stride()
    for disparity in disparities:
        if disparity in whole:
            d = int(disparity)
            first = (down + d * (rows // 2)) * h + across + d * (columns // 2)
            yield padded.as_strided(x.shape, (b, abs(u - d * h), abs(v - d * w), c, h, w), first)
        else:
            plane = x.new_full((1,), disparity, dtype=precise_dtype(x))
            yield warp_to_center(x, plane.expand(batch, height, width), "zeros")
