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
def estimate_disparity(runner: TiledRunner, tile: int | None) -> Tensor:
    """Run a disparity model, with the views' exposures evened out and its range widened to theirs. Return (H, W)."""
    order, grid = runner.order or ViewOrder(), runner.views.shape[:2]
    if grid == (1, 1):
        return runner.output(tile)
    balance, offsets = plan_search(runner.views, order, runner.spec.disparity_range)
    runner = replace(runner, gain=exposure_gain(runner.views), balance=balance)
    if offsets != [0]:
        widened = _Widened(runner.model, runner.spec, offsets)
        runner = replace(
            runner, model=widened, spec=replace(runner.spec, tile_margin=widened.margin(grid), value_range=(0, 1))
        )
    return runner.output(tile)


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
