"""Running a disparity model over whatever range and exposures a capture has."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, cast

import torch
from torch import Tensor, nn

from ..geometry.exposure import apply_gain, exposure_gain
from ..geometry.filling import fill_disparity
from ..geometry.plane_sweep import check_two_views
from ..geometry.search_range import plan_search
from ..geometry.view_order import ViewOrder
from ..models.plane_sweep import PlaneSweep
from ..models.sweepnet.network import SweepNet, spec_for
from ..ops import warp_to_center
from ..registry.metadata import unwrapped
from ..registry.spec import ModelSpec
from .tiled_runner import TiledRunner

_COARSE_RANGE = 2  # The scene's range is found in parts of this much each way.
# Added to the confidence's logit: on whole rendered frames, the shipped weights are right more often than they say.
_CALIBRATION = 0.6


@torch.no_grad()
def run_disparity_model(runner: TiledRunner, tile: int | None) -> Tensor:
    """Run a disparity model, with the views' exposures evened out and its range widened to theirs. Return (H, W)."""
    if isinstance(unwrapped(runner.model), SweepNet):
        return run_sweepnet(runner, tile)[0]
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


@torch.no_grad()
def run_sweepnet(
    runner: TiledRunner, tile: int | None, limits: tuple[float, float] | None = None, fill: bool = True
) -> tuple[Tensor, Tensor]:
    """Return the (H, W) disparity and confidence. Unless `limits` or the model state a range, it covers the scene."""
    order, grid, network = runner.order or ViewOrder(), runner.views.shape[:2], unwrapped(runner.model)
    assert isinstance(network, SweepNet)
    check_two_views(grid)
    widens = limits is None and runner.spec.disparity_range is not None
    balance, offsets = plan_search(runner.views, order, (-_COARSE_RANGE, _COARSE_RANGE) if widens else None)
    low, high = limits or network.limits
    if widens:
        low, high = min(low, min(offsets) - _COARSE_RANGE), max(high, max(offsets) + _COARSE_RANGE)
    gain = exposure_gain(runner.views)
    changes: dict[str, Any] = {"spec": spec_for(grid, (low, high)), "gain": gain, "balance": balance}
    disparity, confidence = _SweepNetRunner(**vars(runner) | changes, limits=(low, high)).output(tile)
    if fill:
        places = order.places(grid)
        centre = runner.views[divmod(int(places[places.shape[0] // 2, places.shape[1] // 2]), grid[1])]
        disparity = fill_disparity(disparity, confidence, apply_gain(centre, gain)).clamp(low, high)
    return disparity, (confidence.logit() + _CALIBRATION).sigmoid()


@dataclass(frozen=True, kw_only=True)
class _SweepNetRunner(TiledRunner):
    """Runs SweepNet within `limits`. The output is (2, H, W): the disparity, then the confidence."""

    limits: tuple[float, float]

    @property
    def output_shape(self) -> tuple[int, ...]:
        return 2, *self.size

    def predict(
        self, batch: Tensor, rows: slice, columns: slice, model: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        network, confidences = cast(SweepNet, unwrapped(self.model)), []

        def estimate(x: Tensor) -> Tensor:
            disparity, confidence = network.estimate(x, self.limits)
            confidences.append(confidence)
            return disparity

        disparity = super().predict(batch, rows, columns, estimate)
        # Of a self-ensemble's calls, the first is on the views as they are.
        return torch.stack([disparity, confidences[0][:, : disparity.shape[1], : disparity.shape[2]]], 1)

    def _frame_means(self, tile: int) -> list[Tensor]:
        return []

    def _store(self, place: Tensor, prediction: Tensor, views: Tensor, rows: slice, columns: slice) -> None:
        for part, predicted in zip(place, prediction, strict=True):
            super()._store(part, predicted, views, rows, columns)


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
