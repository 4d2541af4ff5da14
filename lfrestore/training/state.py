"""A model with its loss, optimiser and moving average."""

from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from ..registry.spec import ModelSpec
from ..tasks import Batch
from ..utils.devices import autocast
from .distributed import DistributedContext
from .muon import step_matrices_in_batches
from .objective import NAMED_LOSSES, Loss, Objective, own_parameters
from .recipe import OWN_OPTIMIZERS, Recipe

_LEAST_SCALE = 2.0**-4


class TrainState:
    """Hold everything that a step changes. `saved` is the state dict that `load` will get, if the run is resumed."""

    def __init__(
        self,
        model: nn.Module,
        spec: ModelSpec,
        recipe: Recipe,
        loss: Loss | None,
        processes: DistributedContext,
        precision: str,
        saved: dict[str, Any] | None = None,
    ) -> None:
        from timm.optim import create_optimizer_v2  # Takes seconds to import.
        from timm.utils import ModelEmaV3

        self.trained = [weight for weight in model.parameters() if weight.requires_grad]
        if not self.trained:
            raise ValueError(f"{recipe.model} has no weights to train")
        self.model, self.recipe, self.device, self.precision = model, recipe, processes.device, precision
        self.loss = NAMED_LOSSES.get(recipe.loss) if loss is None else loss
        objective = Objective(model, spec, self.loss).to(self.device)
        if recipe.compile:
            objective.compile()
        self.objective = processes.averaging_gradients(objective)
        name = OWN_OPTIMIZERS.get(recipe.optimizer, recipe.optimizer)
        self.optimizer = create_optimizer_v2(model, name, recipe.learning_rate, recipe.weight_decay)
        # A run that began without training its loss goes on that way.
        self._loss_weights = own_parameters(loss, model) if saved is None or "loss" in saved else []
        if self._loss_weights:
            self.optimizer.add_param_group({"params": self._loss_weights, "weight_decay": 0.0})
            self.trained += self._loss_weights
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
        """Return the network that is validated and saved: the moving average, if there is one."""
        return self.model if self.average is None else self.average.module

    def backward(self, batches: list[Batch]) -> tuple[Tensor, dict[str, Tensor]]:
        """Average the batches' gradients, without waiting for the device.

        Returns:
            The mean loss and the gradient's norm as one tensor, and the mean of each named term of the loss.
        """
        self.optimizer.zero_grad()
        losses = []
        terms: dict[str, Tensor] = {}
        for index, batch in enumerate(batches, 1):
            with getattr(self.objective, "no_sync", nullcontext)() if index < len(batches) else nullcontext():
                with autocast(self.precision, self.device):
                    loss, named = self.objective(*batch)
                with autocast("fp32", self.device):  # Each gradient takes its forward pass's type, and no TF32.
                    self.scaler.scale(loss / len(batches)).backward()
            losses.append(loss.detach().float())
            terms |= {name: terms.get(name, 0) + term / len(batches) for name, term in named.items()}
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.get_total_norm([weight.grad for weight in self.trained if weight.grad is not None])
        if self.recipe.clip is not None:
            nn.utils.clip_grads_with_norm_(self.trained, self.recipe.clip, norm)
        # In fp16 an overflow is routine: the scaler skips that step.
        norm = norm.nan_to_num() * 0 if self.scaler.is_enabled() else norm
        return torch.stack([torch.stack(losses).mean(), norm]), terms

    def update(self, learning_rate: float, step: int) -> None:
        """Take the optimiser's step, and update the moving average."""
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

    def state_dict(self) -> dict[str, Any]:
        """Collect what a checkpoint holds."""
        return {name: part.state_dict() for name, part in self._parts().items()}

    def load(self, state: dict[str, Any]) -> None:
        """Restore a `state_dict`."""
        for name, part in self._parts().items():
            if state[name]:  # A scaler that was off has none.
                part.load_state_dict(state[name])

    def _parts(self) -> dict[str, Any]:
        parts = {"model": self.model, "optimizer": self.optimizer, "scaler": self.scaler}
        parts |= {"loss": self.loss} if self._loss_weights else {}
        return parts if self.average is None else parts | {"average": self.average.module}
