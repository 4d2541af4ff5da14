"""Plane-sweep stereo: try each candidate disparity, and keep the one at which the views agree best."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import warp_to_center
from ..ops.tensors import check_light_field, precise_dtype

DEFAULT_LIMIT = 8.0  # Pixels per view step, each way.

_SATURATION = 0.003  # Differences well above this count alike, so views that an occluder hides cannot outvote the rest.
_PULL_TO_ZERO = 1e-3  # Settles blank regions, where every candidate fits.
_EDGE_VARIANCE = 1e-4  # Contrast under the root of this is no edge for the guided filter.
_SAMPLES_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}  # A CPU wants its cache; a GPU wants few launches.


def plane_sweep(
    x: Tensor,
    min_disparity: float = -DEFAULT_LIMIT,
    max_disparity: float = DEFAULT_LIMIT,
    step: float | None = None,
    radius: int = 4,
    reach: int = 4,
    offsets: Sequence[float] = (0,),
) -> Tensor:
    """Estimate the centre view's disparity by matching it against the views of its row and column.

    Costs are smoothed by a guided filter, which keeps edges. A V fitted to the best candidate and its two neighbours
    gives sub-pixel precision.

    Args:
        x: (B, U, V, C, H, W), with two views or more.
        min_disparity: the lowest candidate, in pixels per view step.
        max_disparity: the highest candidate.
        step: the distance between candidates. By default the farthest view moves half a pixel.
        radius: the radius of the smoothing window, in pixels.
        reach: the most views to use on each side of the centre.
        offsets: the range is searched once for each of these shifts, and each pixel takes its best match.

    Returns:
        The (B, H, W) disparity, in pixels per view step.

    Raises:
        ValueError: if `x` is not 6-D, or has a single view.

    Example:
        >>> plane_sweep(torch.rand(1, 2, 3, 1, 8, 10), -1, 1).shape
        torch.Size([1, 8, 10])
    """
    check_light_field(x, "plane_sweep")
    batch, rows, columns, _, height, width = x.shape
    check_two_views((rows, columns))
    x = x.to(precise_dtype(x))
    row, column = rows // 2, columns // 2
    lines = central_lines(x, reach)
    step = step or 0.5 / min(reach, max(row, column))
    count = max(3, math.ceil((max_disparity - min_disparity) / step) + 1)
    at_once = max(1, _SAMPLES_AT_ONCE.get(x.device.type, 2**22) // max(line.numel() for line in lines))
    smooth = _GuidedFilter(x[:, row, column].mean(1, keepdim=True), radius)

    def search(low: float, high: float) -> tuple[Tensor, Tensor]:
        lowest = _RunningMinimum(x.new_full((batch, 1, height, width), math.inf))
        for chunk in torch.linspace(low, high, count, dtype=x.dtype, device=x.device).split(at_once):
            costs = smooth(torch.stack([matching_cost(line, chunk) for line in lines]).sum(0))
            lowest.update(costs + _PULL_TO_ZERO * chunk.abs()[:, None, None])
        return low + lowest.position() * ((high - low) / (count - 1)), lowest.cost.squeeze(1)

    maps, costs = zip(*(search(min_disparity + offset, max_disparity + offset) for offset in offsets), strict=True)
    return torch.stack(maps).gather(0, torch.stack(costs).min(0, keepdim=True).indices)[0]


def check_two_views(grid: Sequence[int]) -> None:
    """Raise `ValueError` if this (U, V) is a single view, which shows no parallax."""
    if math.prod(grid) == 1:
        raise ValueError("disparity needs two views or more, got a 1x1 grid; check views= (--views)")


def central_lines(x: Tensor, reach: int) -> list[Tensor]:
    """Return the central column and row of views, blurred for `matching_cost`. A line of one view is left out."""
    row, column = x.shape[1] // 2, x.shape[2] // 2
    lines = [
        x[:, max(row - reach, 0) : row + reach + 1, column, None],
        x[:, row, None, max(column - reach, 0) : column + reach + 1],
    ]
    return [_binomial_blur(line) for line in lines if line.shape[1] * line.shape[2] > 1]


def matching_cost(line: Tensor, candidates: Tensor) -> Tensor:
    """Return the (B, D, H, W) cost of matching one row or column of views to its centre, at D disparities."""
    batch, *_, height, width = line.shape
    planes = candidates.repeat(batch)[:, None, None].expand(-1, height, width)
    views = warp_to_center(line.repeat_interleave(len(candidates), 0), planes).flatten(1, 2)
    errors = (views - views[:, views.shape[1] // 2, None]).abs()
    return (errors / (errors + _SATURATION)).sum((1, 2)).unflatten(0, (batch, -1))


def _binomial_blur(views: Tensor) -> Tensor:
    """Blur by [1, 2, 1] / 4. Otherwise half-pixel shifts, whose interpolation smooths noise, would seem best."""
    padded = F.pad(views.flatten(0, 2), [1] * 4, mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1).unflatten(0, views.shape[:3])


class _GuidedFilter:
    """Smooths (B, D, H, W) costs, but not across the edges of a (B, 1, H, W) guide."""

    def __init__(self, guide: Tensor, radius: int) -> None:
        self.guide, self.radius = guide, radius
        self.mean = self._box(guide)
        self.variance = self._box(guide * guide) - self.mean**2 + _EDGE_VARIANCE

    def __call__(self, costs: Tensor) -> Tensor:
        mean = self._box(costs)
        slope = (self._box(costs * self.guide) - mean * self.mean) / self.variance
        return self._box(slope) * self.guide + self._box(mean - slope * self.mean)

    def _box(self, x: Tensor) -> Tensor:
        side = 2 * self.radius + 1
        padded = F.pad(x, [self.radius] * 4, mode="replicate")
        return padded.unfold(-2, side, 1).sum(-1).unfold(-1, side, 1).sum(-1) / side**2


class _RunningMinimum:
    """The lowest cost at each pixel and its two neighbours, kept as candidates stream by, so no volume is held."""

    def __init__(self, unknown: Tensor) -> None:
        self.before = self.cost = self.after = self.last = unknown
        self.index = torch.zeros_like(unknown, dtype=torch.long)
        self.seen = 0

    def update(self, costs: Tensor) -> None:
        self.after = torch.where(self.index == self.seen - 1, costs[:, :1], self.after)
        cost, index = costs.min(1, keepdim=True)
        padded = torch.cat([self.last, costs, torch.full_like(cost, math.inf)], 1)
        better = cost < self.cost
        self.before = torch.where(better, padded.gather(1, index), self.before)
        self.after = torch.where(better, padded.gather(1, index + 2), self.after)
        self.index = torch.where(better, index + self.seen, self.index)
        self.cost = torch.minimum(cost, self.cost)
        self.last, self.seen = costs[:, -1:], self.seen + costs.shape[1]

    def position(self) -> Tensor:
        """Return the (B, H, W) fractional index of the minimum. At the ends of the range the fraction is zero."""
        fraction = 0.5 * (self.before - self.after) / (torch.maximum(self.before, self.after) - self.cost)
        return (self.index + fraction.nan_to_num(0, 0, 0)).squeeze(1)
