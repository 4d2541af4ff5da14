"""A light field's disparity without a network: for the centre view, and projected to the other views."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightField
from ..ops import rgb_to_luma
from ..ops.blur import gaussian_blur
from ..utils.devices import autocast
from .exposure import apply_gain, exposure_gain
from .plane_sweep import DEFAULT_LIMIT, plane_sweep
from .search_range import plan_search
from .view_order import ViewOrder

_MEDIAN, _REACH = 5, 2


def _central(views: Tensor) -> Tensor:
    rows, columns = (min(count, 2 * _REACH + 1) for count in views.shape[:2])
    return LightField(views).central((rows, columns)).data


@torch.no_grad()
def sweep_central_views(views: Tensor) -> Tensor:
    """Return one plain plane sweep's (H, W) disparity for (U, V, C, H, W) views, in the order and exposure given."""
    return plane_sweep(rgb_to_luma(_central(views))[None], reach=_REACH)[0]


def disparity_or_estimate(light_field: LightField) -> Tensor:
    """Return the light field's own (H, W) disparity if all of it is finite, and else a smoothed plane sweep's.

    A median filter removes outliers, which simulated water would show as patches of haze. A single view gets zeros.
    """
    if light_field.disparity is not None and light_field.disparity.isfinite().all():
        return light_field.disparity.to(light_field.data)
    if light_field.grid == (1, 1):
        return light_field.data.new_zeros(light_field.size)
    estimate = _balanced_sweep(_central(light_field.data))
    for dim, pad in ((0, [0, 0, _MEDIAN, _MEDIAN]), (1, [_MEDIAN, _MEDIAN, 0, 0])):
        estimate = F.pad(estimate[None], pad, mode="replicate")[0].unfold(dim, 2 * _MEDIAN + 1, 1).median(-1).values
    return gaussian_blur(estimate, 0.7)


@torch.no_grad()
def _balanced_sweep(views: Tensor) -> Tensor:
    """Sweep (U, V, C, H, W) views over whatever range they have, with their exposures evened out."""
    balance, offsets = plan_search(views, ViewOrder(), (-DEFAULT_LIMIT, DEFAULT_LIMIT))
    views = apply_gain(views, gain := exposure_gain(views))
    with autocast("fp32", views.device):
        luma = rgb_to_luma(views if balance is None else balance.apply(views, gain))
        return plane_sweep(luma[None], reach=_REACH, offsets=offsets)[0]


def project_disparity(disparity: Tensor, steps: Tensor) -> Tensor:
    """Project the centre view's (B, H, W) disparity to (B, N, H, W), for views at (N, 2) `steps` down and across.

    Where two points land together the nearer wins, and what the centre view cannot see takes the farther neighbour's.
    """
    batch, height, width = disparity.shape
    ys, xs = (torch.arange(length, device=disparity.device) for length in (height, width))
    moved = disparity[:, None]
    y = (ys[:, None] - moved * steps[:, 0, None, None]).round().long()
    x = (xs - moved * steps[:, 1, None, None]).round().long()
    inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
    index = torch.where(inside, y * width + x, height * width).flatten(2)
    landed = disparity.new_full((batch, len(steps), height * width + 1), -torch.inf)
    landed.scatter_reduce_(2, index, moved.expand(-1, len(steps), -1, -1).flatten(2), "amax")
    # Negated, so that a maximum picks the farthest neighbour, and a hole never wins.
    farness = torch.where(landed.isinf(), landed, -landed)[..., :-1].unflatten(2, (height, width))
    for side in (3, 3, 5, 9, 17):
        if not farness.isinf().any():
            break
        spread = F.max_pool2d(F.max_pool2d(farness, (side, 1), 1, (side // 2, 0)), (1, side), 1, (0, side // 2))
        farness = torch.where(farness.isinf(), spread, farness)
    return torch.where(farness.isinf(), moved, -farness)
