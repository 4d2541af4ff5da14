"""A run's loss: the caller's, the model's own, or its task's."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

from ..losses import rmse_loss
from ..registry.spec import ModelSpec
from ..tasks import get_task

Loss = Callable[[Tensor, Tensor], Tensor | Mapping[str, Tensor]]

NAMED_LOSSES: dict[str | None, Loss] = {"l1": F.l1_loss, "rmse": rmse_loss}
_TOTAL_NAMES = ("loss", "total")


class LossValue(NamedTuple):
    """Hold the loss to minimise, and any named terms to log."""

    total: Tensor
    terms: dict[str, Tensor]


def loss_value(result: object) -> LossValue:
    """Check what a loss returned. Named terms add up, unless one named "loss" or "total" is their sum already."""
    if not isinstance(result, Mapping) or not result:
        return LossValue(_one_number(result, "a loss"), {})
    terms = {str(name): _one_number(term, f"the loss term {name!r}") for name, term in result.items()}
    own_total = next((name for name in _TOTAL_NAMES if name in terms), None)
    total = terms.pop(own_total) if own_total else sum(terms.values())
    assert isinstance(total, Tensor)
    return LossValue(total, {name: term.detach().float() for name, term in terms.items()})


def own_parameters(loss: object, model: nn.Module) -> list[nn.Parameter]:
    """List the trainable parameters that a loss has besides the model's."""
    if not isinstance(loss, nn.Module):
        return []
    shared = set(model.parameters())
    return [weight for weight in loss.parameters() if weight.requires_grad and weight not in shared]


class Objective(nn.Module):
    """Compute the loss in a module's forward pass, which is what data parallelism and compilation wrap."""

    def __init__(self, model: nn.Module, spec: ModelSpec, loss: Loss | None) -> None:
        super().__init__()
        self.model, self.spec, self.loss = model, spec, loss

    def forward(self, views: Tensor, target: Tensor, *rest: Tensor) -> LossValue:
        """Run the model on a batch, and compute its loss."""
        own = getattr(self.model, "training_loss", None)
        if self.loss is None and own is not None:
            return loss_value(own((views, target, *rest)))
        return loss_value((self.loss or get_task(self.spec.task).loss)(self.spec.run(self.model, views), target))


def _one_number(value: object, name: str) -> Tensor:
    if not isinstance(value, Tensor) or value.numel() != 1:
        raise ValueError(f"{name} must be one number as a tensor, got {getattr(value, 'shape', value)}")
    return value.reshape(())
