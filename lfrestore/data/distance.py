"""How near things are, in every view."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..inference.orientation import REVERSED_AXIS, find_orientation
from ..lightfield import LightField
from ..models import PlaneSweep
from ..ops import rgb_to_luma, warp_to_center
from ..ops.blur import gaussian_blur

_MEDIAN, _REACH = 5, 2
_CLEARLY_LOWER = 0.9


def mirrored_axes(light_field: LightField) -> list[int]:
    """The angular axes to flip, so that one disparity lines the views up: its own, if it has one."""
    if light_field.disparity is None:
        axis = REVERSED_AXIS.get(find_orientation(light_field))
        return [] if axis is None else [axis]
    # A map that `restore` gave a mirrored capture is for the corrected order.
    disparity = light_field.disparity.to(light_field.data).nan_to_num(0, 0, 0)
    (rows, columns), axes = light_field.grid, []
    for axis, line in enumerate([(min(rows, 3), 1), (1, min(columns, 3))]):
        views = light_field.central(line)
        as_given, opposite = (
            (warp_to_center(views.data[None], sign * disparity[None]) - views.center).abs().mean() for sign in (1, -1)
        )
        axes += [axis] if opposite < _CLEARLY_LOWER * as_given else []
    return axes


def flipped(light_field: LightField, axes: list[int]) -> LightField:
    return LightField(light_field.data.flip(axes), light_field.disparity) if axes else light_field


@torch.no_grad()
def swept(views: Tensor) -> Tensor:
    """`plane_sweep`'s (H, W) disparity for (U, V, C, H, W) views, taken in the order given.

    Threads that read scenes call this. `restore` would reseed PyTorch's generator under a model that is running.
    """
    rows, columns = (min(count, 2 * _REACH + 1) for count in views.shape[:2])
    return PlaneSweep(reach=_REACH)(rgb_to_luma(LightField(views).central((rows, columns)).data)[None])[0]


def disparity_of(light_field: LightField) -> Tensor:
    """Its own (H, W), or an estimate without the speckles that would show as patches of haze. Zero for one view."""
    if light_field.disparity is not None and light_field.disparity.isfinite().all():
        return light_field.disparity.to(light_field.data)
    if light_field.grid == (1, 1):
        return light_field.data.new_zeros(light_field.size)
    estimate = swept(light_field.data)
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
