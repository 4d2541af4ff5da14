"""SweepNet: disparity from a plane sweep of sectors, aggregated and refined by two small networks."""

import math
import random
from dataclasses import replace
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...geometry.plane_sweep import check_two_views
from ...ops.color import as_rgb
from ...ops.tensors import center_view, check_light_field
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from .layers import box_mean
from .refinement import Refinement
from .sectors import aligned_sectors, sector_steps, swept_differences
from .volume import SIZE_MULTIPLE, Aggregation

_REACH = 4  # The most views used on each side of the centre.
_TOLERANCE = 0.25  # In candidates: the error whose probability the confidence gives.
_DEFAULT_LIMIT, _LARGEST = 4.0, 1024
_MOST_CANDIDATES, _OVERLAP = 64, 4
_CONTEXT = 32  # Pixels.
_VIEW_VALUES, _PIXEL_VALUES, _CANDIDATE_VALUES = 20, 400, 90

_TRAINING_CANDIDATES = 17
_SMALLER_GRIDS = ((3, 3), (3, 3), (1, 9), (9, 1), (2, 2), (1, 2), (2, 1), (4, 4), (7, 7), (3, 9), (8, 3))
_SMALLER_SHARE, _ASTRAY_SHARE = 0.25, 0.08


class _Stages(NamedTuple):
    logits: Tensor
    coarse: Tensor
    fine: Tensor
    confidence: Tensor


@register_model("sweepnet", "disparity")
class SweepNet(nn.Module):
    """Estimates disparity in spite of noise, on any grid of two views or more and over any range.

    It takes (B, U, V, C, H, W) views, RGB or grey, of which it uses the central 9x9. It returns the centre view's
    (B, H, W) disparity. `estimate` gives a confidence too.

    Args:
        min_disparity: the lowest disparity, in pixels per view step; by default -4.
        max_disparity: the highest; by default 4. Where neither is given, `restore` widens the range to fit the views.

    Raises:
        ValueError: if the range is empty, or goes beyond ±1024.

    Example:
        >>> SweepNet(-1, 1)(torch.rand(1, 2, 3, 3, 8, 10)).shape
        torch.Size([1, 8, 10])
    """

    free_arguments = ("min_disparity", "max_disparity")

    def __init__(self, min_disparity: float | None = None, max_disparity: float | None = None) -> None:
        super().__init__()
        low = -_DEFAULT_LIMIT if min_disparity is None else min_disparity
        high = _DEFAULT_LIMIT if max_disparity is None else max_disparity
        self.limits = check_limits((low, high))
        stated = min_disparity is not None or max_disparity is not None
        self.spec = replace(spec_for((5, 5), self.limits), disparity_range=None if stated else self.limits)
        self.aggregation, self.refinement = Aggregation(), Refinement()
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.estimate(x)[0]

    def estimate(self, x: Tensor, limits: tuple[float, float] | None = None) -> tuple[Tensor, Tensor]:
        """Return the (B, H, W) disparity within `limits`, by default the model's own, and its confidence."""
        check_light_field(x, "sweepnet")
        check_two_views(x.shape[1:3])
        x, limits = _central(x, (2 * _REACH + 1,) * 2), limits or self.limits
        step = _step(x.shape[1:3])
        found, confidence = x.new_zeros(2, len(x), *x.shape[4:], dtype=torch.float32)
        best = torch.full_like(found, -math.inf)
        for some in _passes(x.shape[1:3], limits):
            stages = self._stages(x, torch.full((len(x),), some.start, device=x.device), len(some))
            support = box_mean(stages.confidence[:, None], 1)[:, 0]
            keep, best = support < best, torch.maximum(support, best)
            found = torch.where(keep, found, (stages.fine + some.start) * step)
            confidence = torch.where(keep, confidence, stages.confidence.sigmoid())
        disparity = found.clamp(*limits)
        return disparity, confidence * ((found - disparity).abs() < _TOLERANCE * step)

    def training_loss(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Compute both stages' losses, on candidates around each scene's range, and at times on a part of the grid."""
        views, truth = batch
        views = _central(views, random.choice(_SMALLER_GRIDS) if random.random() < _SMALLER_SHARE else (9, 9))
        truth = truth / _step(views.shape[1:3])
        low, high = truth.flatten(1).aminmax(dim=1)
        spare = _TRAINING_CANDIDATES - 2 - (high - low)
        # Some searches miss a part of the scene, so that the confidence learns to say so.
        astray = (torch.rand_like(spare) < _ASTRAY_SHARE) * torch.randn_like(spare) * _TRAINING_CANDIDATES * 0.7
        first = (low - 0.5 - spare * torch.rand_like(spare) + astray).round()
        truth = truth - first[:, None, None]
        searched = (truth >= 0) & (truth <= _TRAINING_CANDIDATES - 1)
        stages = self._stages(views, first, _TRAINING_CANDIDATES, apart=True)
        candidates = torch.arange(_TRAINING_CANDIDATES, device=truth.device)[:, None, None]
        shares = (1 - (candidates - truth[:, None]).abs()).clamp(min=0)
        error = (stages.fine - truth).abs()
        right = (error < _TOLERANCE).float()
        terms = {
            "volume": -(shares * stages.logits.log_softmax(1)).sum(1),
            "coarse": (stages.coarse - truth).abs().clamp(max=1),
            "fine": (error / 0.05).log1p(),
        }
        losses = {name: (term * searched).mean() for name, term in terms.items()}
        return losses | {"confidence": 0.5 * F.binary_cross_entropy_with_logits(stages.confidence, right)}

    def _stages(self, x: Tensor, first: Tensor, count: int, apart: bool = False) -> _Stages:
        """Search `count` candidates from each scene's `first`. Positions in the result count from that one.

        With `apart`, no gradient goes from the second stage to the first.
        """
        rows, columns, _, height, width = x.shape[1:]
        step, first = _step((rows, columns)), first.float()
        x = x.float()
        if height % SIZE_MULTIPLE or width % SIZE_MULTIPLE:
            padding = [0, -width % SIZE_MULTIPLE, 0, -height % SIZE_MULTIPLE]
            x = F.pad(x.flatten(1, 3), padding, mode="replicate").unflatten(1, x.shape[1:4])
        centre = as_rgb(center_view(x))
        with torch.no_grad():
            differences = swept_differences(x.mean(3), (first[:, None] + torch.arange(count, device=x.device)) * step)
        logits, noise = self.aggregation(differences, centre)
        coarse, peak = _strongest_mode(logits)
        with torch.no_grad():
            sectors = as_rgb(aligned_sectors(x, (coarse[:, 0] + first[:, None, None]) * step))
        steps = sector_steps((rows, columns), x.device) * step
        start = coarse.detach() if apart else coarse
        fine, confidence = self.refinement(start, peak.detach(), sectors, centre, steps, noise)
        frame = ..., slice(height), slice(width)
        return _Stages(logits[frame], *(image[:, 0][frame] for image in (coarse, fine, confidence)))


def check_limits(limits: tuple[float, float]) -> tuple[float, float]:
    """Return a search range, or raise `ValueError` if it is empty or too wide."""
    if len(limits) != 2 or not -_LARGEST <= limits[0] < limits[1] <= _LARGEST:
        raise ValueError(f"expected a range of disparity that rises, within ±{_LARGEST}; got {tuple(limits)}")
    return limits[0], limits[1]


def spec_for(grid: tuple[int, ...], limits: tuple[float, float]) -> ModelSpec:
    """Describe SweepNet on this (U, V) and range, which set its tiles' margin and its memory."""
    farthest = min(max(grid) // 2, _REACH) * max(map(abs, limits))
    values = _PIXEL_VALUES + _CANDIDATE_VALUES * len(_passes(grid, limits)[0])
    return ModelSpec(
        "disparity",
        scale=1,
        color="rgb",
        size_multiple=SIZE_MULTIPLE,
        tile_margin=_CONTEXT + math.ceil(farthest),
        precisions=("fp32", "bf16"),
        working_values=_VIEW_VALUES + values // math.prod(grid),
    )


def _passes(grid: tuple[int, ...], limits: tuple[float, float]) -> list[range]:
    """List the multiples of the step to try, in overlapping parts of one size, so that memory stays bounded."""
    # One more at each end lets a peak at a limit have both its sides.
    first, stop = math.floor(limits[0] / _step(grid)) - 1, math.ceil(limits[1] / _step(grid)) + 2
    count = max(1, math.ceil((stop - first - _OVERLAP) / (_MOST_CANDIDATES - _OVERLAP)))
    stride = math.ceil((stop - first - _OVERLAP) / count)
    return [range(first + index * stride, first + (index + 1) * stride + _OVERLAP) for index in range(count)]


def _step(grid: tuple[int, ...]) -> float:
    """Return the disparity between candidates: what moves the farthest view by a pixel, and at most a half."""
    return 1 / min(max(max(grid) // 2, 2), _REACH)


def _central(x: Tensor, grid: tuple[int, int]) -> Tensor:
    for dim, most in enumerate(grid, 1):
        count = min(most, x.shape[dim])
        x = x.narrow(dim, x.shape[dim] // 2 - count // 2, count)
    return x


def _strongest_mode(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and the mass of the likeliest three candidates in a row. A mean of all would blur outlines."""
    padded = F.pad(logits.softmax(1), [0, 0, 0, 0, 1, 1])
    before, at, after = padded[:, :-2], padded[:, 1:-1], padded[:, 2:]
    best = (before + 1.5 * at + after).max(1, keepdim=True).indices
    before, at, after = (share.gather(1, best) for share in (before, at, after))
    mass = before + at + after
    return best + (after - before) / mass, mass
