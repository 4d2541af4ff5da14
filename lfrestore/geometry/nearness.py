"""How near each pixel is, from 0 to 1, which is all that parallax tells without a calibrated camera."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import warp_to_center
from ..ops.blur import gaussian_blur
from ..ops.tensors import known_range, trimmed_range
from ..utils.axes import central_slices
from .disparity import project_disparity
from .occlusions import nearer_side
from .parallax import fit_parallax
from .plane_sweep import central_lines
from .thumbnails import grey_thumbnails, shrink_factor, thumbnails

_SIDE, _REACH, _CANDIDATES = 224, 2, 24
_MARGIN, _SATURATION, _PULL = 0.5, 0.02, 0.2
_DISTANCE, _EDGE = 30.0, 0.3  # Costs fade by 1 / e over so many pixels, or across a step of so many deviations.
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
    center = thumbnails(views, torch.tensor([grid[0] // 2 * grid[1] + grid[1] // 2]), factor)
    margin = _MARGIN * (high - low)
    candidates = torch.linspace(low - margin, high + margin, _CANDIDATES)
    costs = _spread(_costs(grey[None, :, :, None], candidates), center[0])
    side = nearer_side(views, parallax)
    disparity = _best(costs, candidates)
    sign = side or int(side_by_haze(center, disparity))
    # Under water, what shows no texture is most likely far away.
    lowest = costs.amin(0)
    sure = (costs.mean(0) - lowest) / (lowest + 1e-6)
    farthest = sign * known_range(sign * disparity[0][sure >= sure.quantile(0.4)], 100)[0]
    pull = _PULL * lowest.median() * (candidates - farthest).abs() / (high - low)
    disparity = sign * _best(costs + pull[:, None, None], candidates)
    steps = torch.cartesian_prod(*(torch.arange(count) - count // 2 for count in grid))
    maps = as_nearness(project_disparity(disparity, sign * steps), disparity)
    return Nearness(maps[0].unflatten(0, grid).to(views.device), bool(side))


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


def _costs(grey: Tensor, candidates: Tensor) -> Tensor:
    """Return (D, H, W) matching costs. In each line of views the better side counts, since the other may be hidden."""
    costs = grey.new_zeros(len(candidates), *grey.shape[-2:])
    for line in central_lines(grey, _REACH):
        for cost, candidate in zip(costs, candidates, strict=True):
            views = warp_to_center(line, candidate.expand_as(cost)[None]).flatten(0, 3)
            middle = len(views) // 2
            errors = (views - views[middle]).abs_().clamp_(max=_SATURATION)
            sides = [side.mean(0) for side in (errors[:middle], errors[middle + 1 :]) if len(side)]
            cost += torch.minimum(sides[0], sides[-1])
    return costs


def _spread(costs: Tensor, image: Tensor) -> Tensor:
    """Average (D, H, W) costs along rows and columns, as far as the (C, H, W) image keeps its colour.

    This is Gastal and Oliveira's recursive filter. It reaches across blank regions, and stops at outlines.
    """
    image = gaussian_blur(image / (image.std((1, 2)).mean() + 1e-3), 0.6)
    costs = torch.cat([costs, torch.ones_like(costs[:1])])
    for dim in (1, 2):
        kept = (-1 / _DISTANCE - image.diff(dim=dim).abs().mean(0) / _EDGE).exp().unbind(dim - 1)
        costs = costs.movedim(dim, 0).contiguous()
        forward, backward = costs.clone(), costs.clone()
        for index, (ahead, behind) in enumerate(zip(kept, kept[::-1], strict=True)):
            forward[index + 1].addcmul_(forward[index], ahead)
            backward[-2 - index].addcmul_(backward[-1 - index], behind)
        costs = (forward + backward - costs).movedim(0, dim)
    return costs[:-1] / costs[-1]


def _best(costs: Tensor, candidates: Tensor) -> Tensor:
    """Return the (1, H, W) disparity of least cost, between candidates by a parabola."""
    index = costs.argmin(0, keepdim=True).clamp(1, len(costs) - 2)
    before, at, after = (costs.gather(0, index + step) for step in (-1, 0, 1))
    fraction = (0.5 * (before - after) / (before + after - 2 * at).clamp(min=1e-9)).clamp(-1, 1)
    return candidates[index] + fraction * (candidates[1] - candidates[0])
