"""A model's size and arithmetic."""

import math

import torch
from torch.utils.flop_counter import FlopCounterMode

from ..ops import backend
from ..registry.metadata import unwrapped
from ..registry.spec import BASICLFSR_PATCH
from .protocol import EvaluatedModel


@torch.no_grad()
def count_flops(evaluated: EvaluatedModel, grid: tuple[int, int]) -> int | None:
    """Count the FLOPs of convolutions, matrix products and attention for one 32x32 input, two a multiply-add."""
    spec = evaluated.spec
    side = spec.patch or BASICLFSR_PATCH
    x = torch.zeros(1, *grid, 3 if spec.color == "rgb" else 1, side, side, device=evaluated.device)
    on_cpu = {
        torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: _attention_flops,
        torch.ops.aten.mkldnn_convolution: _convolution_flops,
    }
    try:
        with backend("torch"), FlopCounterMode(display=False, custom_mapping=on_cpu) as counter:
            spec.run(unwrapped(evaluated.model), x)
    except Exception:  # A model that cannot be traced can still be scored; one that cannot run says so then.
        return None
    return counter.get_total_flops()


def _convolution_flops(x: torch.Size, weight: torch.Size, *_: object, out_shape: torch.Size) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _attention_flops(query: torch.Size, key: torch.Size, value: torch.Size, *_: object, **__: object) -> int:
    return 2 * math.prod(query[:-1]) * key[-2] * (query[-1] + value[-1])
