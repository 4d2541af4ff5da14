"""A model with its objective, optimiser and moving average."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..losses import rmse_loss
from ..registry.spec import ModelSpec
from ..tasks import Batch, Score, get_task
from ..utils.devices import autocast
from .distributed import DistributedContext
from .muon import step_matrices_in_batches
from .recipe import Recipe

_LEAST_SCALE = 2.0**-4
_LOSSES: dict[str | None, Score | None] = {None: None, "l1": F.l1_loss, "rmse": rmse_loss}


def checked_loss(loss: object) -> Tensor:
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        raise ValueError(f"a loss must be one number as a tensor, got {getattr(loss, 'shape', loss)}")
    return loss


class _Objective(nn.Module):
    """The loss as a module's forward pass, which is what data parallelism and compilation wrap."""

    def __init__(self, model: nn.Module, spec: ModelSpec, loss: Score | None) -> None:
        super().__init__()
        self.model, self.spec, self.loss = model, spec, loss

    def forward(self, views: Tensor, target: Tensor, *rest: Tensor) -> Tensor:
        own = getattr(self.model, "training_loss", None)
        if self.loss is None and own is not None:
            return own((views, target, *rest))
        return (self.loss or get_task(self.spec.task).loss)(self.spec.run(self.model, views), target)


class TrainState:
    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        recipe: Recipe,
        loss: Score | None,
        processes: DistributedContext,
        precision: str,
    ) -> None:
        from timm.optim import create_optimizer_v2  # Takes seconds to import.
        from timm.utils import ModelEmaV3

        self.trained = [weight for weight in model.parameters() if weight.requires_grad]
        if not self.trained:
            raise ValueError(f"{recipe.model} has no weights to train")
        self.model, self.recipe, self.device, self.precision = model, recipe, processes.device, precision
        self.loss = loss or _LOSSES[recipe.loss]
        objective = _Objective(model, spec, self.loss).to(self.device)
        if recipe.compile:
            objective.compile()
        self.objective = processes.averaging_gradients(objective)
        name = {"muon": "nmuon", "adam": "adamw"}[recipe.optimizer]
        self.optimizer = create_optimizer_v2(model, name, recipe.learning_rate, recipe.weight_decay)
        if recipe.optimizer == "muon":
            self.optimizer.register_step_pre_hook(step_matrices_in_batches)
        # A mean over millions of pixels has gradients that the default scale would leave subnormal in fp16.
        self.scaler = torch.amp.GradScaler(self.device.type, 2.0**20, growth_interval=200, enabled=precision == "fp16")
        # With its warm-up, the average of a short run does not stay at the first weights.
        self.average = None if recipe.ema is None else ModelEmaV3(model, recipe.ema, use_warmup=True)
        for weight, averaged in zip(model.parameters(), self.result.parameters(), strict=True):
            if not weight.requires_grad:
                averaged.data = weight.data  # A frozen backbone is gigabytes, and is its own average.

    @property
    def result(self) -> nn.Module:
        """What is validated and saved."""
        return self.model if self.average is None else self.average.module

    def backward(self, batches: list[Batch]) -> Tensor:
        """Sum the batches' gradients. Returns the mean loss and the gradient's norm, without waiting for the device."""
        self.optimizer.zero_grad()
        losses = []
        for index, batch in enumerate(batches, 1):
            with getattr(self.objective, "no_sync", nullcontext)() if index < len(batches) else nullcontext():
                with autocast(self.precision, self.device):
                    loss = checked_loss(self.objective(*batch))
                with autocast("fp32", self.device):  # Each gradient takes its forward pass's type, and no TF32.
                    self.scaler.scale(loss / len(batches)).backward()
            losses.append(loss.detach().float().reshape(()))
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([weight.grad for weight in self.trained if weight.grad is not None])
        if self.recipe.clip is not None:
            nn.utils.clip_grads_with_norm_(self.trained, self.recipe.clip, norm)
        # In fp16 an overflow is routine: the scaler skips that step.
        return torch.stack([torch.stack(losses).mean(), norm.nan_to_num() * 0 if self.scaler.is_enabled() else norm])

    def update(self, learning_rate: float, step: int) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.scaler.get_scale() < _LEAST_SCALE:
            raise FloatingPointError(
                f"the gradient is not finite in fp16 at any scale, at step {step}; try precision fp32"
            )
        if self.average is not None:
            self.average.update(self.model, step)

    def state(self) -> dict[str, Any]:
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load(self, state: dict[str, Any]) -> None:
        for name, part in self._parts().items():
            if state[name]:  # A scaler that was off has none.
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}
        return parts if self.average is None else parts | {"average": self.average.module}
