"""Matching the corner views of a cell without weights: their disparity, and the range that it spans."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from .corner_sweep import Cell, CornerSweep

_SATURATION = 0.04  # Of a difference, so that one view that is hidden does not decide a match.
_WIDE, _WIDE_SHARE = 4, 0.3
_COARSE, _SMALLEST_COARSE_SIDE = 3, 24
_UNIQUE, _RAREST, _SPARE_PLANES = 0.7, 5e-4, 4


def matching_costs(cell: Cell, sweep: CornerSweep) -> Tensor:
    """Compare each view with the other three, and return the (B, planes, 4, H, W) costs along its rays."""
    grey = cell.views.mean(2)[:, None]
    return torch.cat([_costs(grey, part) for _, part in sweep.split(grey)], 1)


@torch.no_grad()
def matching_logits(cell: Cell, sweep: CornerSweep) -> Tensor:
    """Score the planes along each view's rays, as (B, planes, 4, H, W). The poorer the best match, the flatter."""
    costs = matching_costs(cell, sweep)
    return costs.div_(-0.15 * costs.amin(1, keepdim=True) - 0.003)


@torch.no_grad()
def occupied_planes(cell: Cell, reach: int) -> Tensor:
    """Return the whole disparities within ±`reach` that the scene spans, with some to spare, by a coarse match."""
    everything = torch.arange(-reach, reach + 1, device=cell.views.device)
    if min(cell.views.shape[3:]) < _COARSE * _SMALLEST_COARSE_SIDE:
        return everything
    small = F.avg_pool2d(cell.views.mean(2), _COARSE)[:, :, None]
    planes = everything[reach - reach // _COARSE : reach + reach // _COARSE + 1]
    costs = matching_costs(Cell(small, cell.corners), CornerSweep(cell.corners, planes))
    lowest, best = costs.min(1, keepdim=True)
    around = (best + torch.arange(-1, 2, device=best.device).view(3, 1, 1, 1)).clamp(0, len(planes) - 1)
    unique = lowest + 0.01 < _UNIQUE * costs.scatter_(1, around, 1).amin(1, keepdim=True)
    found = _COARSE * planes[best[unique].bincount(minlength=len(planes)) > _RAREST * best.numel()]
    if not len(found):
        return everything
    return everything[(everything >= found[0] - _SPARE_PLANES) & (everything <= found[-1] + _SPARE_PLANES)]


def _costs(grey: Tensor, sweep: CornerSweep) -> Tensor:
    aligned = sweep.to_volume(grey)
    differences = (aligned[:, :, :, None] - aligned[:, :, None]).abs_()
    costs = sweep.to_views(differences.div_(differences + _SATURATION).sum(3)).flatten(0, 1).div_(3)
    wide = gaussian_blur(F.avg_pool2d(costs, _WIDE, ceil_mode=True), 1.0)
    return (
        gaussian_blur(costs, 1.0)
        .add_(F.interpolate(wide, costs.shape[2:], mode="bilinear"), alpha=_WIDE_SHARE)
        .view_as(aligned)
    )
