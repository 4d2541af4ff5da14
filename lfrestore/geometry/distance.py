"""How near things are, in every view."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ..inference.disparity import estimate_disparity
from ..inference.tiled_runner import TiledRunner
from ..lightfield import LightField
from ..models import PlaneSweep
from ..ops import rgb_to_luma, warp_to_center
from ..ops.blur import gaussian_blur
from ..utils.axes import central_slices
from .orientation import both_axes_reversed, find_order
from .view_order import ViewOrder

_MEDIAN, _REACH = 5, 2
_CLEARLY_LOWER = 0.9


def order_of(light_field: LightField) -> ViewOrder:
    """Find the order in which one disparity lines the views up: the light field's own, if it has one."""
    order = find_order(light_field, stable_sign=True)
    if light_field.disparity is None:
        return order
    # A stored map may be for another order than its views are in.
    disparity = light_field.disparity.to(light_field.data).nan_to_num(0, 0, 0)
    places, axes = replace(order, reversed_axes=()).places(light_field.grid), []
    rows, columns = places.shape
    for axis, line in enumerate([(min(rows, 3), 1), (1, min(columns, 3))]):
        chosen = places[central_slices((rows, columns), line)]
        views = LightField(light_field.data[chosen // light_field.grid[1], chosen % light_field.grid[1]])
        as_given, opposite = (
            (warp_to_center(views.data[None], sign * disparity[None]) - views.center).abs().mean() for sign in (1, -1)
        )
        axes += [axis] if opposite < _CLEARLY_LOWER * as_given else []
    return replace(order, reversed_axes=tuple(axes))


def in_order(light_field: LightField, order: ViewOrder) -> LightField:
    return replace(light_field, data=order.apply(light_field.data))


def in_depth_order(light_field: LightField) -> tuple[LightField, ViewOrder]:
    """Put the views in an order in which nearer things have the higher disparities, and return that order too."""
    ordered = in_order(light_field, order := order_of(light_field))
    if not both_axes_reversed(ordered):
        return ordered, order
    disparity = ordered.disparity
    if disparity is not None and disparity.isfinite().all():
        # Reversing an even number of views puts another one in the centre.
        step = torch.tensor([[count % 2 - 1 for count in ordered.grid]], device=disparity.device)
        disparity = in_other_views(disparity[None], step)[0, 0]
    reversed_views = ordered.data.flip(0, 1)
    return replace(ordered, data=reversed_views, disparity=None if disparity is None else -disparity), order.opposite()


def mirrored_axes(light_field: LightField) -> list[int]:
    """Return the angular axes to flip, where flipping alone gives `order_of` the light field."""
    order = order_of(light_field)
    return list(order.reversed_axes) if order.swept_axis is None and not order.transposed else []


def _central(views: Tensor) -> Tensor:
    rows, columns = (min(count, 2 * _REACH + 1) for count in views.shape[:2])
    return LightField(views).central((rows, columns)).data


@torch.no_grad()
def swept(views: Tensor) -> Tensor:
    """Return one plain plane sweep's (H, W) disparity for (U, V, C, H, W) views, in the order and exposure given."""
    return PlaneSweep(reach=_REACH)(rgb_to_luma(_central(views))[None])[0]


def disparity_of(light_field: LightField) -> Tensor:
    """Its own (H, W), or an estimate without the speckles that would show as patches of haze. Zero for one view."""
    if light_field.disparity is not None and light_field.disparity.isfinite().all():
        return light_field.disparity.to(light_field.data)
    if light_field.grid == (1, 1):
        return light_field.data.new_zeros(light_field.size)
    sweep, views = PlaneSweep(reach=_REACH), _central(light_field.data)
    estimate = estimate_disparity(TiledRunner(views, sweep, sweep.spec, views.device, "fp32", progress=False), None)
    for dim, pad in ((0, [0, 0, _MEDIAN, _MEDIAN]), (1, [_MEDIAN, _MEDIAN, 0, 0])):
        estimate = F.pad(estimate[None], pad, mode="replicate")[0].unfold(dim, 2 * _MEDIAN + 1, 1).median(-1).values
    return gaussian_blur(estimate, 0.7)


def in_other_views(disparity: Tensor, steps: Tensor) -> Tensor:
    """The centre view's (B, H, W) disparity as (B, N, H, W), from N views that lie (N, 2) `steps` down and across.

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
