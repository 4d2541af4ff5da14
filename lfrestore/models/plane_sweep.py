"""Disparity with no weights: try each candidate, and keep the one at which the views agree."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import warp_to_center
from ..ops.tensors import check_light_field, precise_dtype
from ..registry.models import register_model
from ..registry.spec import ModelSpec

_DEFAULT_LIMIT = 8.0
_MOST_CANDIDATES, _LARGEST_WINDOW = 8192, 64
_SATURATION = 0.003  # Differences well above this count alike, so views that an occluder hides cannot outvote the rest.
_PULL_TO_ZERO = 1e-3  # Settles blank regions, where every candidate fits.
_EDGE_VARIANCE = 1e-4  # Contrast under the root of this is no edge for the guided filter.
_SAMPLES_AT_ONCE = {"cpu": 2**20, "cuda": 2**25}  # A CPU wants its cache; a GPU wants few launches.


@register_model("plane_sweep", "disparity")
class PlaneSweep(nn.Module):
    """(B, U, V, C, H, W) to the centre view's (B, H, W) disparity, for any grid of two views or more.

    It matches the centre view against the views of its row and column. Costs are smoothed by a guided filter, which
    keeps edges, and a V through the best three candidates gives the fraction.

    Args:
        min_disparity: the lowest candidate, in pixels per view step; by default -8.
        max_disparity: the highest; by default 8. Where neither is given, `restore` widens the range to fit the views.
        step: between candidates. By default the farthest view moves half a pixel.
        radius: of the smoothing window.
        reach: views used on each side of the centre, at most.
    """

    def __init__(
        self,
        min_disparity: float | None = None,
        max_disparity: float | None = None,
        step: float | None = None,
        radius: int = 4,
        reach: int = 4,
    ) -> None:
        super().__init__()
        stated = min_disparity is not None or max_disparity is not None
        min_disparity = -_DEFAULT_LIMIT if min_disparity is None else min_disparity
        max_disparity = _DEFAULT_LIMIT if max_disparity is None else max_disparity
        if not -math.inf < min_disparity < max_disparity < math.inf:
            raise ValueError(f"expected min_disparity < max_disparity, got {min_disparity} and {max_disparity}")
        if not ((step is None or 0 < step < math.inf) and 0 <= radius <= _LARGEST_WINDOW >= reach >= 1):
            raise ValueError(
                f"expected step > 0, radius from 0 and reach from 1, both up to {_LARGEST_WINDOW}; "
                f"got {step}, {radius} and {reach}"
            )
        if (max_disparity - min_disparity) / (step or 0.5 / reach) > _MOST_CANDIDATES:
            raise ValueError(
                f"expected at most {_MOST_CANDIDATES} candidates from {min_disparity} to {max_disparity}; "
                "narrow the range, or take a larger step"
            )
        self.min_disparity, self.max_disparity = min_disparity, max_disparity
        self.step, self.radius, self.reach = step, radius, reach
        self.spec = ModelSpec(
            "disparity",
            scale=1,
            color="luma",
            tile_margin=math.ceil(reach * max(abs(min_disparity), abs(max_disparity))) + 2 * radius + 2,
            working_values=32,
            disparity_range=None if stated else (min_disparity, max_disparity),
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.search(x)[0]

    def search(self, x: Tensor, offset: float = 0) -> tuple[Tensor, Tensor]:
        """Return the best disparity in the range moved by `offset`, and its cost, both as (B, H, W)."""
        check_light_field(x, "plane_sweep")
        batch, rows, columns, _, height, width = x.shape
        if rows * columns == 1:
            raise ValueError("disparity needs two views or more, got a 1x1 grid; check views= (--views)")
        x = x.to(precise_dtype(x))
        row, column = rows // 2, columns // 2
        lines = central_lines(x, self.reach)
        step = self.step or 0.5 / min(self.reach, max(row, column))
        count = max(3, math.ceil((self.max_disparity - self.min_disparity) / step) + 1)
        low, high = self.min_disparity + offset, self.max_disparity + offset
        candidates = torch.linspace(low, high, count, dtype=x.dtype, device=x.device)
        at_once = max(1, _SAMPLES_AT_ONCE.get(x.device.type, 2**22) // max(line.numel() for line in lines))

        smooth = _GuidedFilter(x[:, row, column].mean(1, keepdim=True), self.radius)
        lowest = _RunningMinimum(x.new_full((batch, 1, height, width), math.inf))
        for chunk in candidates.split(at_once):
            costs = smooth(torch.stack([matching_cost(line, chunk) for line in lines]).sum(0))
            lowest.update(costs + _PULL_TO_ZERO * chunk.abs()[:, None, None])
        return low + lowest.position() * ((high - low) / (count - 1)), lowest.cost.squeeze(1)


def central_lines(x: Tensor, reach: int) -> list[Tensor]:
    """The centre view's column and row of views, ready for `matching_cost`. A line of one view is left out."""
    row, column = x.shape[1] // 2, x.shape[2] // 2
    lines = [
        x[:, max(row - reach, 0) : row + reach + 1, column, None],
        x[:, row, None, max(column - reach, 0) : column + reach + 1],
    ]
    return [_softened(line) for line in lines if line.shape[1] * line.shape[2] > 1]


def matching_cost(line: Tensor, candidates: Tensor) -> Tensor:
    """One row or column of views, and D candidates, to (B, D, H, W)."""
    batch, *_, height, width = line.shape
    planes = candidates.repeat(batch)[:, None, None].expand(-1, height, width)
    views = warp_to_center(line.repeat_interleave(len(candidates), 0), planes).flatten(1, 2)
    errors = (views - views[:, views.shape[1] // 2, None]).abs()
    return (errors / (errors + _SATURATION)).sum((1, 2)).unflatten(0, (batch, -1))


def _softened(views: Tensor) -> Tensor:
    """Blurred by [1, 2, 1] / 4. Otherwise half-pixel shifts, whose interpolation smooths noise, would seem best."""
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
        """(B, H, W) in candidates. At the ends of the range a neighbour is infinite, and the fraction is zero."""
        fraction = 0.5 * (self.before - self.after) / (torch.maximum(self.before, self.after) - self.cost)
        return (self.index + fraction.nan_to_num(0, 0, 0)).squeeze(1)
