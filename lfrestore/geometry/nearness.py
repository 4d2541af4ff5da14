"""How near each pixel is, from 0 to 1, which is all that parallax tells without a calibrated camera."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from ..ops.tensors import trimmed_range
from ..utils.axes import central_slices
from .disparity import project_disparity
from .occlusions import nearer_side
from .parallax import fit_parallax
from .plane_sweep import plane_sweep
from .thumbnails import grey_thumbnails, shrink_factor

_SIDE, _REACH, _CANDIDATES = 224, 2, 24
_LEAST_SPREAD = 0.25  # Pixels of the thumbnails, between the nearest thing and the farthest in the outermost view.


class Nearness(NamedTuple):
    """A scene's nearness, at a reduced size.

    Attributes:
        maps: (U, V, h, w), linear in disparity, from 0 at its first percentile to 1 at its last.
        certain: occlusions show which end is the near one. Otherwise the hazier end is taken as the far one.
    """

    maps: Tensor
    certain: bool


@torch.no_grad()
@torch.autocast("cpu", enabled=False)
def estimate_nearness(views: Tensor) -> Nearness | None:
    """Estimate the nearness of (U, V, C, H, W) views by a plane sweep, or return None if they show no depth.

    Reversing both angular axes, which changes the sign of every disparity, gives the same answer.

    Example:
        >>> estimate_nearness(torch.rand(1, 1, 3, 32, 48).expand(3, 3, -1, -1, -1)) is None
        True
    """
    views = views.float()
    parallax = fit_parallax(views)
    if parallax.disparity is None or parallax.order.changes:
        return None
    grid, factor = (views.shape[0], views.shape[1]), shrink_factor(views.shape[3:], _SIDE)
    used = min(grid[0], 2 * _REACH + 1), min(grid[1], 2 * _REACH + 1)
    low, high = (end / factor for end in parallax.disparity)
    if (high - low) * (max(used) // 2) < _LEAST_SPREAD:
        return None
    grey = 0.4 * grey_thumbnails(views, parallax.order.places(grid)[central_slices(grid, used)], factor)
    margin = 0.5 * (high - low)
    step = (high - low + 2 * margin) / _CANDIDATES
    disparity = plane_sweep(grey[None, :, :, None], low - margin, high + margin, step, reach=_REACH)
    disparity = gaussian_blur(disparity, 0.7)
    side = nearer_side(views, parallax)
    center = F.adaptive_avg_pool2d(views[None, grid[0] // 2, grid[1] // 2], disparity.shape[-2:]).cpu()
    sign = side or int(side_by_haze(center, disparity))
    steps = torch.cartesian_prod(*(torch.arange(count) - count // 2 for count in grid))
    maps = project_disparity(sign * disparity, sign * steps)
    return Nearness(as_nearness(maps, sign * disparity)[0].unflatten(0, grid).to(views.device), bool(side))


def as_nearness(maps: Tensor, disparity: Tensor) -> Tensor:
    """Scale (B, ...) disparity `maps` to [0, 1], by the first and last percentiles of the (B, H, W) `disparity`."""
    lowest, highest = (end.view(-1, *[1] * (maps.ndim - 1)) for end in trimmed_range(disparity.flatten(1), 100))
    return ((maps - lowest + 5e-3) / (highest - lowest + 1e-2)).clamp(0, 1)


def side_by_haze(image: Tensor, disparity: Tensor) -> Tensor:
    """Return 1 for each (B, C, H, W) image whose higher disparities have the less haze, and otherwise -1.

    Haze lifts the darkest values of the water's own colour, and lowers contrast.
    """
    small = F.adaptive_avg_pool2d(torch.cat([image, disparity[:, None]], 1), 32)
    image, disparity = small[:, :-1], small[:, -1:]
    strongest, weakest = image.amax(1, keepdim=True), image.amin(1, keepdim=True)
    top, floor = (sign * F.max_pool2d(sign * strongest, 5, 1, 2) for sign in (1, -1))
    haze = 2 * floor - top + F.avg_pool2d(strongest - weakest, 5, 1, 2, count_include_pad=False)
    covariance = (haze * (disparity - disparity.mean((2, 3), keepdim=True))).mean((1, 2, 3))
    return torch.where(covariance > 0, -1, 1)
