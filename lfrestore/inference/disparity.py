"""Running a disparity model over whatever range and exposures a capture has."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..models.plane_sweep import central_lines, matching_cost
from ..ops import warp_to_center
from ..ops.blur import gaussian_blur
from ..spec import ModelSpec
from .exposure import exposure_gain, fit_balance
from .job import Job
from .thumbnails import shrink_factor, thumbnails
from .view_order import ViewOrder

_SIDE, _WINDOW = 160, 9
_UNIQUE = 0.85  # The best candidate's cost over that of the best one elsewhere.
_RAREST = 0.003  # The share of the frame that earns a pass of its own.
_OVERLAP = 0.25  # Of a pass's range, since a model is weakest at its ends.
_HEAD_START = 0.03  # For the pass that most of the frame needs. It settles blank regions.


@torch.no_grad()
def estimate_disparity(job: Job, tile: int | None) -> Tensor:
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
        reach = min(max(grid) // 2, getattr(job.model, "reach", max(grid)))
        margin = job.spec.tile_margin + reach * max(map(abs, offsets)) + _WINDOW
        spec = replace(job.spec, tile_margin=margin, value_range=(0, 1))
        job = replace(job, model=_Widened(job.model, job.spec, offsets), spec=spec)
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
    return (candidates[best] + fraction)[0], lowest[0] + 0.01 < _UNIQUE * elsewhere


def _smoothed(lines: list[Tensor], candidates: Tensor) -> Tensor:
    return gaussian_blur(torch.stack([matching_cost(line, candidates) for line in lines]).mean(0), 2.5)


def _offsets(found: Tensor, pixels: int, searched: tuple[float, float] | None) -> list[int]:
    """Return the whole disparities to centre passes of the model on, the most needed first. Zero is among them."""
    if searched is None:
        return [0]
    low, high = searched
    stride = max(1, math.floor((high - low) * (1 - _OVERLAP)))
    inside = (found >= low) & (found <= high)
    passes = torch.where(inside, 0, ((found - (low + high) / 2) / stride).round().long() * stride)
    offsets, counts = passes.unique(return_counts=True)
    needed = [int(offsets[index]) for index in counts.argsort(descending=True) if counts[index] > _RAREST * pixels]
    return needed if 0 in needed else [*needed, 0]


class _Widened(nn.Module):
    """Runs a model on views that are refocused at each offset. Each pixel keeps the answer that matches them best."""

    def __init__(self, model: nn.Module, spec: ModelSpec, offsets: list[int]) -> None:
        super().__init__()
        self.model, self.model_spec, self.offsets = model, spec, offsets

    def forward(self, x: Tensor) -> Tensor:
        best, lowest = x.new_zeros(len(x), *x.shape[4:]), x.new_full((len(x), *x.shape[4:]), math.inf)
        for index, offset in enumerate(self.offsets):
            refocused = warp_to_center(x, torch.full_like(best, offset)) if offset else x.clone()
            disparity = self.model_spec.run(self.model, refocused) + offset
            cost = _mismatch(x, disparity) + (_HEAD_START if index else 0)
            best, lowest = torch.where(cost < lowest, disparity, best), torch.minimum(cost, lowest)
        return best


def _mismatch(x: Tensor, disparity: Tensor) -> Tensor:
    """Return (B, H, W) in [0, 1]: how badly a disparity lines up the centre view's neighbours, round each pixel."""
    rows, columns = (slice(max(0, count // 2 - 1), count // 2 + 2) for count in x.shape[1:3])
    warped = warp_to_center(x[:, rows, columns], disparity)
    errors = (warped - x[:, x.shape[1] // 2, x.shape[2] // 2, None, None]).abs()
    return F.avg_pool2d((errors / (errors + 0.02)).mean((1, 2)), 5, 1, 2, count_include_pad=False).mean(1)
