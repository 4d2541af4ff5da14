"""SweepNet: disparity from a plane sweep of sectors, aggregated and refined by two small networks."""

import math
import random
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.color import as_rgb
from ...ops.tensors import check_light_field
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from .refinement import Refinement
from .sectors import aligned_sectors, sector_steps, swept_differences
from .volume import SIZE_MULTIPLE, Aggregation

REACH = 4  # The most views used on each side of the centre.
TOLERANCE = 0.25  # In candidates: the error whose probability the confidence gives.

_TRAINING_CANDIDATES = 17
_SMALLER_GRIDS = ((3, 3), (3, 3), (1, 9), (9, 1), (2, 2), (1, 2), (2, 1), (4, 4), (7, 7), (3, 9), (8, 3))
_SMALLER_SHARE = 0.25


class _Stages(NamedTuple):
    logits: Tensor
    coarse: Tensor
    fine: Tensor
    confidence: Tensor


@register_model("sweepnet", "disparity")
class SweepNet(nn.Module):
    """Estimates disparity under noise, for any grid of two views or more."""

    def __init__(self, min_disparity: float = -4, max_disparity: float = 4) -> None:
        super().__init__()
        self.min_disparity, self.max_disparity = min_disparity, max_disparity
        self.spec = ModelSpec("disparity", scale=1, color="rgb", tile_margin=48, precisions=("fp32", "bf16"))
        self.aggregation, self.refinement = Aggregation(), Refinement()
        self.to(memory_format=torch.channels_last)

    def forward(self, x: Tensor) -> Tensor:
        return self.estimate(x, self.min_disparity, self.max_disparity)[0]

    def estimate(self, x: Tensor, low: float, high: float) -> tuple[Tensor, Tensor]:
        """Search from `low` to `high`. Return the (B, H, W) disparity and its confidence."""
        check_light_field(x, "sweepnet")
        x = _central(x, (2 * REACH + 1,) * 2)
        step = candidate_step(x.shape[1:3])
        first, last = math.floor(low / step) - 1, math.ceil(high / step) + 1
        stages = self._stages(x, x.new_full((len(x),), first), last - first + 1)
        return ((stages.fine + first) * step).clamp(low, high), stages.confidence.sigmoid()

    def training_loss(self, batch: tuple[Tensor, Tensor]) -> dict[str, Tensor]:
        """Compute both stages' losses, on candidates around each scene's range, and at times on a part of the grid."""
        views, truth = batch
        views = _central(views, random.choice(_SMALLER_GRIDS) if random.random() < _SMALLER_SHARE else (9, 9))
        truth = truth / candidate_step(views.shape[1:3])
        low, high = truth.flatten(1).aminmax(dim=1)
        spare = _TRAINING_CANDIDATES - 2 - (high - low)
        first = (low - 0.5 - spare * torch.rand_like(spare)).round()
        truth = truth - first[:, None, None]
        searched = (truth >= 0) & (truth <= _TRAINING_CANDIDATES - 1)
        stages = self._stages(views, first, _TRAINING_CANDIDATES, apart=True)
        candidates = torch.arange(_TRAINING_CANDIDATES, device=truth.device)[:, None, None]
        shares = (1 - (candidates - truth[:, None]).abs()).clamp(min=0)
        error = (stages.fine - truth).abs()
        right = (error < TOLERANCE).float()
        terms = {
            "volume": -(shares * stages.logits.log_softmax(1)).sum(1),
            "coarse": (stages.coarse - truth).abs().clamp(max=1),
            "fine": (error / 0.05).log1p(),
            "confidence": 0.3 * F.binary_cross_entropy_with_logits(stages.confidence, right, reduction="none"),
        }
        return {name: (term * searched).mean() for name, term in terms.items()}

    def _stages(self, x: Tensor, first: Tensor, count: int, apart: bool = False) -> _Stages:
        """Search `count` candidates from each scene's `first`. Positions in the result count from that one.

        With `apart`, no gradient goes from the second stage to the first.
        """
        rows, columns, _, height, width = x.shape[1:]
        step, first = candidate_step((rows, columns)), first.float()
        x = x.float()
        if height % SIZE_MULTIPLE or width % SIZE_MULTIPLE:
            padding = [0, -width % SIZE_MULTIPLE, 0, -height % SIZE_MULTIPLE]
            x = F.pad(x.flatten(1, 3), padding, mode="replicate").unflatten(1, x.shape[1:4])
        centre = as_rgb(x[:, rows // 2, columns // 2])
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


def candidate_step(grid: tuple[int, ...]) -> float:
    """Return the disparity between candidates: what moves the farthest view by a pixel, and at most a half."""
    return 1 / min(max(max(grid) // 2, 2), REACH)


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
