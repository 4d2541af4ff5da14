"""A coarse match of thumbnails, which finds a capture's range of disparity and the exposures of its views."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from .exposure import Balance, fit_balance
from .plane_sweep import central_lines, matching_cost
from .thumbnails import shrink_factor, thumbnails
from .view_order import ViewOrder

_SIDE = 160
_UNIQUE = 0.85  # The best candidate's cost over that of the best one elsewhere.
_RAREST = 0.003  # The share of the frame that earns a pass of its own.
_OVERLAP = 0.25  # Of a pass's range, since a model is weakest at its ends.


def plan_search(
    views: Tensor, order: ViewOrder, searched: tuple[float, float] | None
) -> tuple[Balance | None, list[int]]:
    """Find what a disparity estimator needs in order to match (U, V, C, H, W) `views`, taken in `order`.

    Returns:
        The balance that evens out their exposures, or None if they agree; and the offsets by which to shift the
        `searched` range so that it covers the scene. The first offset is 0, and is the only one without a range.
    """
    factor = shrink_factor(views.shape[3:], _SIDE)
    with torch.autocast("cpu", enabled=False):
        small = thumbnails(views, order.places(views.shape[:2]), factor)
        rough, certain = _rough_disparity(small)
        balance = fit_balance(small, rough)
    return balance, _offsets(factor * rough[certain], rough.numel(), searched)


def _rough_disparity(views: Tensor) -> tuple[Tensor, Tensor]:
    """Search a quarter of the frame each way. Return an (H, W) disparity, and where no other fits nearly as well."""
    rows, columns = (slice(max(0, count // 2 - 1), count // 2 + 2) for count in views.shape[:2])
    grey = views[rows, columns].mean(2, keepdim=True)
    # Details alone, at a mean of about a half, so that exposure does not count.
    details = (grey - gaussian_blur(grey, 2.0)) / grey.abs().mean((3, 4), keepdim=True).clamp(min=1e-8) / 8
    limit = max(2, max(views.shape[3:]) // 4)
    candidates = torch.arange(-limit, limit + 1.0)
    lines = central_lines(details[None], 1)
    costs = torch.cat([_smoothed_cost(lines, some)[0] for some in candidates.split(8)])
    lowest, best = (costs + 1e-4 * candidates.abs()[:, None, None]).min(0, keepdim=True)
    before, after = (costs.gather(0, (best + step).clamp(0, 2 * limit)) for step in (-1, 1))
    fraction = (0.5 * (before - after) / (torch.maximum(before, after) - lowest)).nan_to_num(0).clamp(-0.5, 0.5)
    elsewhere = costs.masked_fill_((candidates[:, None, None] - candidates[best]).abs() <= 1, math.inf).amin(0)
    disparity = candidates[best] + fraction
    smooth = F.max_pool2d(disparity, 5, 1, 2) + F.max_pool2d(-disparity, 5, 1, 2) < 2
    return disparity[0], smooth[0] & (lowest[0] + 0.01 < _UNIQUE * elsewhere)


def _smoothed_cost(lines: list[Tensor], candidates: Tensor) -> Tensor:
    return gaussian_blur(torch.stack([matching_cost(line, candidates) for line in lines]).mean(0), 2.5)


def _offsets(found: Tensor, pixels: int, searched: tuple[float, float] | None) -> list[int]:
    """Return the whole disparities to move the `searched` range by, so that it covers those `found`. Zero is first."""
    if searched is None:
        return [0]
    low, high = searched
    stride = max(1, math.floor((high - low) * (1 - _OVERLAP)))
    inside = (found >= low) & (found <= high)
    passes = torch.where(inside, 0, ((found - (low + high) / 2) / stride).round().long() * stride)
    offsets, counts = passes.unique(return_counts=True)
    return sorted({0, *offsets[counts > _RAREST * pixels].tolist()}, key=abs)
