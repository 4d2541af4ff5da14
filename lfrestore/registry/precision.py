"""The precision that a model runs in when the caller names none."""

import torch
from torch import nn

from ..utils.devices import choose_precision, has_fast_bf16
from .metadata import has_recorded_weights, spec_of, weights_of

HARMLESS_LOSS = 0.01  # dB


def precision_for(model: nn.Module, precision: str | None, device: torch.device) -> str:
    """Return the precision asked for, or else the fastest that is known to cost `model` no quality on `device`.

    On CUDA the model's spec says which. On a CPU with bf16 instructions it is bf16, if the weights' record has a
    measured loss of at most `HARMLESS_LOSS` and they have not changed since. Otherwise it is fp32.
    """
    if precision in (None, "auto") and device.type == "cpu" and has_fast_bf16():
        record = weights_of(model)
        loss = None if record is None else record.precision_loss.get("bf16")
        if loss is not None and loss <= HARMLESS_LOSS and has_recorded_weights(model):
            return "bf16"
    return choose_precision(precision, device, spec_of(model).precisions[0])
