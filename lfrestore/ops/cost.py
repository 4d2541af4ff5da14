"""OACC-Net's occlusion-aware cost volume."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .tensors import check_light_field, precise_dtype
from .warp import warp_to_center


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

    >>> cost_volume(torch.rand(1, 3, 5, 2, 8, 6), range(-4, 5), torch.rand(2, 16, 3, 5)).shape
    torch.Size([1, 32, 9, 8, 6])
    """
    check_light_field(x, "cost_volume")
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
    x = x.contiguous()  # The sum over views reads one channel at a time.
    costs = []
    for disparity in disparities:
        plane = x.new_full((1,), disparity, dtype=precise_dtype(x))
        views = warp_to_center(x, plane.expand(batch, height, width), "zeros")
        views = (views if maps is None else views * maps).flatten(4).flatten(1, 2).transpose(1, 2)
        cost = views if weight is None else weight.flatten(2).to(x.dtype) @ views
        costs.append(cost.flatten(1, 2).mT)
    return torch.stack(costs, 1).unflatten(2, (height, width)).movedim(-1, 1)
