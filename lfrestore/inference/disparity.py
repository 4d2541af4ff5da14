"""Running a disparity model over whatever range and exposures a capture has."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..geometry.exposure import exposure_gain, fit_balance
from ..geometry.thumbnails import shrink_factor, thumbnails
from ..geometry.view_order import ViewOrder
from ..models.plane_sweep import PlaneSweep, central_lines, matching_cost
from ..ops import warp_to_center
from ..ops.blur import gaussian_blur
from ..registry.metadata import unwrapped
from ..registry.spec import ModelSpec
from .tiled_runner import TiledRunner

_SIDE = 160
_UNIQUE = 0.85  # The best candidate's cost over that of the best one elsewhere.
_RAREST = 0.003  # The share of the frame that earns a pass of its own.
_OVERLAP = 0.25  # Of a pass's range, since a model is weakest at its ends.


@torch.no_grad()
def estimate_disparity(job: TiledRunner, tile: int | None) -> Tensor:
    """Return a disparity `job`'s (H, W) map, with the views' exposures evened out and its range widened to theirs."""
    order, grid = job.order or ViewOrder(), job.views.shape[:2]
    if grid == (1, 1):
        return job.output(tile)
    factor = shrink_factor(job.size, _SIDE)
    with torch.autocast("cpu", enabled=False):
        small = thumbnails(job.views, order.places(grid), factor)
        rough, certain = _rough_disparity(small)
        balance = fit_balance(small, rough)
    job = replace(job, gain=exposure_gain(job.views), balance=balance)
    offsets = _offsets(factor * rough[certain], rough.numel(), job.spec.disparity_range)
    if offsets != [0]:
        widened = _Widened(job.model, job.spec, offsets)
        job = replace(job, model=widened, spec=replace(job.spec, tile_margin=widened.margin(grid), value_range=(0, 1)))
    return job.output(tile)


def _rough_disparity(views: Tensor) -> tuple[Tensor, Tensor]:
    """Search a quarter of the frame each way. Return an (H, W) disparity, and where no other fits nearly as well."""
    rows, columns = (slice(max(0, count // 2 - 1), count // 2 + 2) for count in views.shape[:2])
    grey = views[rows, columns].mean(2, keepdim=True)
    # Details alone, at a mean of about a half, so that exposure does not count.
    details = (grey - gaussian_blur(grey, 2.0)) / grey.abs().mean((3, 4), keepdim=True).clamp(min=1e-8) / 8
    limit = max(2, max(views.shape[3:]) // 4)
    candidates = torch.arange(-limit, limit + 1.0)
    lines = central_lines(details[None], 1)
    costs = torch.cat([_smoothed(lines, some)[0] for some in candidates.split(8)])
    lowest, best = (costs + 1e-4 * candidates.abs()[:, None, None]).min(0, keepdim=True)
    before, after = (costs.gather(0, (best + step).clamp(0, 2 * limit)) for step in (-1, 1))
    fraction = (0.5 * (before - after) / (torch.maximum(before, after) - lowest)).nan_to_num(0).clamp(-0.5, 0.5)
    elsewhere = costs.masked_fill_((candidates[:, None, None] - candidates[best]).abs() <= 1, math.inf).amin(0)
    disparity = candidates[best] + fraction
    smooth = F.max_pool2d(disparity, 5, 1, 2) + F.max_pool2d(-disparity, 5, 1, 2) < 2
    return disparity[0], smooth[0] & (lowest[0] + 0.01 < _UNIQUE * elsewhere)


def _smoothed(lines: list[Tensor], candidates: Tensor) -> Tensor:
    return gaussian_blur(torch.stack([matching_cost(line, candidates) for line in lines]).mean(0), 2.5)


def _offsets(found: Tensor, pixels: int, searched: tuple[float, float] | None) -> list[int]:
    """Return the whole disparities to move the `searched` range by, so that it covers those `found`. Zero is one."""
    if searched is None:
        return [0]
    low, high = searched
    stride = max(1, math.floor((high - low) * (1 - _OVERLAP)))
    inside = (found >= low) & (found <= high)
    passes = torch.where(inside, 0, ((found - (low + high) / 2) / stride).round().long() * stride)
    offsets, counts = passes.unique(return_counts=True)
    return sorted({0, *offsets[counts > _RAREST * pixels].tolist()}, key=abs)


class _Widened(nn.Module):
    """Runs a model over its range moved by each offset. A plane sweep of them all says which holds for each pixel."""

    def __init__(self, model: nn.Module, spec: ModelSpec, offsets: list[int]) -> None:
        super().__init__()
        assert spec.disparity_range is not None
        self.model, self.model_spec, self.offsets = model, spec, offsets
        own = unwrapped(model)
        self.sweep = own if isinstance(own, PlaneSweep) else PlaneSweep(*spec.disparity_range, step=0.5, reach=2)
        self.is_sweep = self.sweep is own

    def margin(self, grid: tuple[int, ...]) -> int:
        """Return the context that a tile needs, in pixels."""
        reach = min(max(grid) // 2, self.sweep.reach if self.is_sweep else max(grid))
        return max(self.model_spec.tile_margin, self.sweep.spec.tile_margin) + reach * max(map(abs, self.offsets))

    def forward(self, x: Tensor) -> Tensor:
        grey = x.mean(3, keepdim=True)
        maps, costs = map(torch.stack, zip(*(self.sweep.search(grey, offset) for offset in self.offsets), strict=True))
        swept = maps.gather(0, costs.argmin(0, keepdim=True))[0]
        if self.is_sweep:
            return swept
        answers = torch.stack([self._answer(x, offset) for offset in self.offsets])
        # Past its range a model gives anything, so the nearest range counts as much as the nearest answer.
        centres = swept.new_tensor(self.offsets)[:, None, None, None] + self.sweep.max_disparity
        centres -= (self.sweep.max_disparity - self.sweep.min_disparity) / 2
        misses = (answers - swept).abs() + (centres - swept).abs()
        return answers.gather(0, misses.argmin(0, keepdim=True))[0]

    def _answer(self, x: Tensor, offset: int) -> Tensor:
        refocused = warp_to_center(x, x.new_full((len(x), *x.shape[4:]), offset))
        return self.model_spec.run(self.model, refocused) + offset
