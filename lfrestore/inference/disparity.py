"""Running a disparity model over whatever range and exposures a capture has."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from ..geometry.exposure import exposure_gain
from ..geometry.search_range import plan_search
from ..geometry.view_order import ViewOrder
from ..models.plane_sweep import PlaneSweep
from ..ops import warp_to_center
from ..registry.metadata import unwrapped
from ..registry.spec import ModelSpec
from .tiled_runner import TiledRunner


@torch.no_grad()
def estimate_disparity(job: TiledRunner, tile: int | None) -> Tensor:
    """Return a disparity `job`'s (H, W) map, with the views' exposures evened out and its range widened to theirs."""
    order, grid = job.order or ViewOrder(), job.views.shape[:2]
    if grid == (1, 1):
        return job.output(tile)
    balance, offsets = plan_search(job.views, order, job.spec.disparity_range)
    job = replace(job, gain=exposure_gain(job.views), balance=balance)
    if offsets != [0]:
        widened = _Widened(job.model, job.spec, offsets)
        job = replace(job, model=widened, spec=replace(job.spec, tile_margin=widened.margin(grid), value_range=(0, 1)))
    return job.output(tile)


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
        swept = self.sweep(x.mean(3, keepdim=True), self.offsets)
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
