"""How each protocol runs a model."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn

from ..degradations import Degradation
from ..geometry.exposure import exposure_gain
from ..geometry.view_order import ViewOrder
from ..inference.color import from_model
from ..inference.disparity import run_disparity_model
from ..inference.runner import order_for, spec_in_order
from ..inference.tiled_runner import TiledRunner
from ..io.options import ReadOptions
from ..lightfield import LightField
from ..models import Interpolation
from ..ops import rgb_to_luma
from ..registry.metadata import unwrapped
from ..registry.spec import BASICLFSR_MARGIN, BASICLFSR_PATCH, ModelSpec
from ..tasks import Task
from ..utils.suggest import unknown_name

# With what each is for. All but "full-frame" stand beside published figures, so they correct nothing in the input.
PROTOCOLS = {
    "basiclfsr": "super-resolution of bicubically downsampled views",
    "lf-dmnet": "super-resolution of blurred or noisy views",
    "distgasr": "new views between given ones",
    "full-frame": "running models as restore does",
}
_DISTGASR_BORDER = 22


class BenchmarkOptions(ReadOptions):
    """Choose views as BasicLFSR does: towards the top left where they cannot be centred, unlike `load`."""

    def window(self, grid: tuple[int, int], path: Path) -> tuple[slice, slice]:
        counts = [part.stop - part.start for part in super().window(grid, path)]
        rows, columns = (slice((held - n) // 2, (held + n) // 2) for held, n in zip(grid, counts, strict=True))
        return rows, columns


def checked_protocol(protocol: str | None, task: Task) -> str:
    """Return the `protocol`, or the task's default, and refuse one that is not for this task."""
    if protocol is None:
        return task.protocols[0]
    if protocol not in PROTOCOLS:
        raise unknown_name("protocol", protocol, PROTOCOLS)
    if protocol not in task.protocols:
        raise ValueError(
            f"the {protocol} protocol is for {PROTOCOLS[protocol]}; these scenes and {task.name} models run under "
            + " or ".join(task.protocols)
        )
    return protocol


def scoring_task(spec: ModelSpec, degradation: Degradation | None) -> Task:
    """Return the task that scores a model of this `spec` under this `degradation`."""
    return spec.get_task() if degradation is None else spec.get_task().for_degradation(degradation)


@dataclass(frozen=True)
class EvaluatedModel:
    """A model in eval mode on `device`, with how it is to be run. Its `spec` states its scale."""

    label: str
    model: nn.Module
    spec: ModelSpec
    protocol: str
    device: torch.device
    precision: str
    tile: int | None
    self_ensemble: bool
    seed: int = 0
    degradation: Degradation | None = None

    @property
    def task(self) -> Task:
        return scoring_task(self.spec, self.degradation)

    @property
    def outputs_luma(self) -> bool:
        return self.task.scores_luma and (self.spec.color == "luma" or self._interpolates)

    @property
    def _interpolates(self) -> bool:
        return isinstance(unwrapped(self.model), Interpolation)

    @property
    def corrects_order(self) -> bool:
        return self.protocol == "full-frame" and self.spec.uses_parallax

    def predict(self, views: Tensor, progress: bool, order: ViewOrder | None = None) -> Tensor:
        """Run the model, and return its output on the device. It is clamped if the task says so.

        Under `full-frame` the model gets the views as in `restore`: in their `order`, which is found unless given.
        """
        order = (order or order_for(self.task, LightField(views))) if self.corrects_order else ViewOrder()
        self.spec.check_grid(order.grid(views.shape[:2]))
        views, spec = views.to(self.device), spec_in_order(self.spec, order)
        gain = exposure_gain(views) if self.protocol == "full-frame" and self.task.brightens else 1.0
        # Luma has an offset, so a gain must come before it.
        if self.outputs_luma and gain == 1:
            views, spec = rgb_to_luma(views), replace(spec, color="any")
        if self.protocol == "basiclfsr" and not self._interpolates:
            spec = replace(spec, patch=BASICLFSR_PATCH, tile_margin=BASICLFSR_MARGIN)
        settings = self.device, self.precision, self.self_ensemble, order, progress, self.seed, gain
        runner = TiledRunner(views, self.model, spec, *settings)
        if not self.task.outputs_views:
            return run_disparity_model(runner, self.tile)
        output = runner.output(self.tile)
        if self.outputs_luma and gain != 1:
            return rgb_to_luma(output)
        return output.clamp_(0, 1) if self.task.clamps else output

    def comparable(self, output: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Put both on the device and, if the task scores luma, convert them to it."""
        target = target.to(self.device)
        if not self.task.scores_luma:
            return output, target
        return output if self.outputs_luma else rgb_to_luma(output), rgb_to_luma(target)

    def inside_border(self, views: Tensor) -> Tensor:
        """Cut off the border that the protocol does not score."""
        if self.protocol != "distgasr":
            return views
        if min(views.shape[-2:]) <= 2 * _DISTGASR_BORDER:
            raise ValueError(
                f"the distgasr protocol cuts {_DISTGASR_BORDER} pixels from each side, and these views are "
                f"{views.shape[-2]}x{views.shape[-1]}; use protocol=full-frame (--protocol)"
            )
        return views[..., _DISTGASR_BORDER:-_DISTGASR_BORDER, _DISTGASR_BORDER:-_DISTGASR_BORDER]

    def in_color(self, output: Tensor, views: Tensor) -> Tensor:
        """Give an `output` the channels of the `views` that it came from, and clamp it."""
        if self.outputs_luma:
            output = from_model(output, views.to(self.device), replace(self.spec, color="luma"))
        return output.clamp(0, 1)
