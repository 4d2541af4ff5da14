"""One call of a model: the order, exposure, colour and precision of what it gets, and of what it gives."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from ..geometry.exposure import Balance, apply_gain
from ..geometry.orientation import both_axes_reversed, find_order
from ..geometry.view_order import ViewOrder
from ..lightfield import LightField
from ..ops import resize
from ..ops.statistics import Place, placing_tile
from ..ops.symmetry import tile_start
from ..registry.spec import ModelSpec
from ..tasks import Task
from ..utils.devices import autocast
from .color import from_model, on_grid_of, to_model
from .ensemble import mean_over_symmetries


@dataclass(frozen=True)
class Runner:
    """Run a model on (U, V, C, H, W) `views`. It must be in eval mode on `device`, and `spec` must state its scale.

    The model sees the views put in `order`, evened out by `balance` and multiplied by `gain`. Its views come back in
    the order and at the brightness given. A disparity map, and the spec's `to_views`, are for the views in `order`.
    """

    views: Tensor
    model: nn.Module
    spec: ModelSpec
    device: torch.device
    precision: str
    self_ensemble: bool = False
    order: ViewOrder | None = None
    progress: bool = True
    seed: int = 0
    gain: float = 1.0
    balance: Balance | None = None

    @property
    def task(self) -> Task:
        return self.spec.get_task()

    @property
    def scale(self) -> int:
        return self.spec.scale or 1

    @property
    def size(self) -> tuple[int, int]:
        return self.views.shape[3], self.views.shape[4]

    @property
    def output_shape(self) -> tuple[int, ...]:
        """Return the whole result's shape, with its grid in the order given."""
        order = self.order or ViewOrder()
        shape = self.task.output_shape((1, *order.grid(self.views.shape[:2]), *self.views.shape[2:]), self.scale)[1:]
        return (*order.grid(shape[:2]), *shape[2:]) if self.task.outputs_views else shape

    def predict(
        self, batch: Tensor, rows: slice, columns: slice, model: Callable[[Tensor], Tensor] | None = None
    ) -> Tensor:
        """Run the model, or another, on a `batch` from these `rows` and `columns`. The result is in its own colours."""
        down, across = range(self.size[0])[rows], range(self.size[1])[columns]

        def call(x: Tensor, symmetry: int) -> Tensor:
            with placing_tile(Place(*tile_start(down, across, self.size, symmetry), self.seed)):
                # A copy, so that a model that works in place cannot change the user's light field.
                copy = x.clone(memory_format=torch.contiguous_format)
                return self.spec.run(self.model if model is None else model, copy)

        order = self.order or ViewOrder()
        x = order.apply(self._exposed(batch.to(self.device)), 1)
        if self.balance is not None:
            x = self.balance.apply(x, self.gain)
        x = to_model(x, self.spec)
        with autocast(self.precision, self.device):
            y = mean_over_symmetries(call, x, self.spec) if self.self_ensemble else call(x, 0)
        return order.undo(y, 1) if self.task.outputs_views else y

    def finish(self, prediction: Tensor, views: Tensor) -> Tensor:
        """Give a `prediction` the channels and brightness of the `views` that it came from."""
        if not self.task.outputs_views:
            return prediction
        exposed = self._exposed(views := on_grid_of(prediction, views.to(self.device)))
        result = from_model(prediction, exposed, self.spec)
        if self.gain == 1:
            return result
        hot = views - exposed / self.gain
        return result / self.gain + resize(hot, self.scale) if hot.any() else result / self.gain

    def check_finite(self, prediction: Tensor) -> None:
        if not prediction.sum().isfinite():
            advice = "check its weights" if self.precision == "fp32" else "try precision=fp32"
            raise FloatingPointError(f"the model gave NaN or infinite values in {self.precision}; {advice}")

    def _exposed(self, views: Tensor) -> Tensor:
        return apply_gain(views, self.gain)


def order_for(task: Task, light_field: LightField, *, stable_sign: bool = False) -> ViewOrder:
    """Find the order in which a model of this `task` should get the views. `stable_sign` is as in `find_order`."""
    order = find_order(light_field, stable_sign=stable_sign)
    if task.needs_depth_order and not order.changes and both_axes_reversed(light_field):
        return order.opposite()
    return order


def spec_in_order(spec: ModelSpec, order: ViewOrder) -> ModelSpec:
    """Restate a caller's `to_views`, which is for the views as they were given, for the views in `order`."""
    if spec.to_views is None or not spec.takes_to_views:
        return spec
    return replace(spec, to_views=order.grid(spec.to_views))
