"""Resampling views by the centre view's disparity."""

import math
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import uses_kernel, with_higher_derivatives
from .tensors import center_view, check_light_field, precise_dtype

Padding = Literal["border", "zeros"]


def warp_to_center(x: Tensor, disparity: Tensor, padding: Padding = "border") -> Tensor:
    """Line every view up with the centre view: `out[u, v](y, x) = x[u, v](y - d·(u - U // 2), x - d·(v - V // 2))`.

    Args:
        x: (B, U, V, C, H, W), with any strides. It is sampled bilinearly.
        disparity: (B, H, W) on the centre view, in pixels per view step.
        padding: what lies outside a view, its nearest "border" pixel or "zeros".

    Returns:
        (B, U, V, C, H, W) in the type of `x`; the arithmetic is float32 at least.

    Raises:
        ValueError: if the shape of `disparity` does not fit `x`, or `padding` is unknown.

    Example:
        >>> warp_to_center(torch.rand(1, 3, 5, 2, 8, 6), torch.zeros(1, 8, 6)).shape
        torch.Size([1, 3, 5, 2, 8, 6])
    """
    _check_operands(x, disparity, padding, "warp_to_center")
    if uses_kernel(x, "warp_to_center"):
        from .kernels.warp import fused_warp

        y = fused_warp(x, disparity, padding == "border", occlusion=False)
        return with_higher_derivatives(y, partial(warp_to_center, padding=padding), x, disparity)
    return _sample(x, disparity, padding).to(x.dtype)


def occlusion_maps(x: Tensor, disparity: Tensor, padding: Padding = "border") -> Tensor:
    """Measure how well each view agrees with the centre view once warped to it: `(1 - |warped - centre|)^2`.

    Args:
        x: (B, U, V, C, H, W) in [0, 1]. The absolute difference is averaged over channels.
        disparity: (B, H, W), as for `warp_to_center`.
        padding: as for `warp_to_center`.

    Returns:
        (B, U, V, 1, H, W): one where a view sees the centre's point, and less where that point is hidden.

    Raises:
        ValueError: if the shape of `disparity` does not fit `x`, or `padding` is unknown.

    Example:
        >>> occlusion_maps(torch.rand(1, 3, 5, 3, 8, 6), torch.zeros(1, 8, 6)).shape
        torch.Size([1, 3, 5, 1, 8, 6])
    """
    _check_operands(x, disparity, padding, "occlusion_maps")
    if uses_kernel(x, "occlusion_maps"):
        from .kernels.warp import fused_warp

        y = fused_warp(x, disparity, padding == "border", occlusion=True)
        return with_higher_derivatives(y, partial(occlusion_maps, padding=padding), x, disparity)
    centre = center_view(x)[:, None, None]
    difference = (_sample(x, disparity, padding) - centre).abs().mean(3, keepdim=True)
    return (1 - difference).square().to(x.dtype)


def refocus(x: Tensor, disparity: Tensor | float, aperture: float | None = None) -> Tensor:
    """Synthesise a photograph that is focused at `disparity`, by averaging the views warped to the centre.

    Args:
        x: (B, U, V, C, H, W), with any strides.
        disparity: one number, or a (B, H, W) map, which brings everything into focus.
        aperture: use only the views within this many steps of the centre. By default, all.

    Returns:
        (B, C, H, W).

    Raises:
        ValueError: if `aperture` is negative, or the shape of `disparity` does not fit `x`.

    Example:
        >>> refocus(torch.rand(1, 3, 5, 2, 8, 6), 0.5).shape
        torch.Size([1, 2, 8, 6])
    """
    check_light_field(x, "refocus")
    if aperture is not None and not aperture >= 0:
        raise ValueError(f"aperture must be zero or more view steps, got {aperture}")
    if not isinstance(disparity, Tensor) or disparity.ndim == 0:
        disparity = torch.as_tensor(disparity, device=x.device).to(precise_dtype(x)).expand(len(x), *x.shape[4:])
    down, across = (torch.arange(count, device=x.device) - count // 2 for count in x.shape[1:3])
    used = down[:, None] ** 2 + across**2 <= (math.inf if aperture is None else aperture) ** 2
    shares = (used / used.sum()).to(x.dtype).flatten()
    return (shares @ warp_to_center(x, disparity).flatten(3).flatten(1, 2)).unflatten(1, x.shape[3:])


def _sample(x: Tensor, disparity: Tensor, padding: Padding) -> Tensor:
    _, rows, columns, _, height, width = x.shape
    dtype = precise_dtype(x)

    def coordinates(pixels: Tensor, views: int, length: int) -> Tensor:
        steps = torch.arange(views, device=x.device) - views // 2
        positions = pixels - disparity[:, None].to(dtype) * steps[:, None, None]
        if padding == "border":
            positions = positions.clamp(0, length - 1)
        return (2 * positions + 1) / length - 1

    ys = coordinates(torch.arange(height, device=x.device)[:, None], rows, height)
    xs = coordinates(torch.arange(width, device=x.device), columns, width)
    grid = torch.stack(torch.broadcast_tensors(xs[:, None], ys[:, :, None]), -1)
    warped = F.grid_sample(x.flatten(0, 2).to(dtype), grid.flatten(0, 2), align_corners=False)
    return warped.unflatten(0, x.shape[:3])


def _check_operands(x: Tensor, disparity: Tensor, padding: Padding, op: str) -> None:
    check_light_field(x, op)
    expected = (x.shape[0], *x.shape[4:])
    if disparity.shape != expected:
        raise ValueError(f"{op} expects a (B, H, W) = {expected} disparity, got shape {tuple(disparity.shape)}")
    if padding not in ("border", "zeros"):
        raise ValueError(f'padding must be "border" or "zeros", got {padding!r}')
