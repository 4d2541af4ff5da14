"""oneDNN's convolution with its activation, for inference in bf16 on a CPU."""

import torch
from torch import Tensor

from ..utils.devices import has_fast_bf16
from .tensors import is_transformed


def fuses(x: Tensor) -> bool:
    """Tell whether `activated_convolution` takes `x`. It has no gradient."""
    eager_inference = not is_transformed() and not torch.is_grad_enabled()
    return eager_inference and x.is_cpu and x.dtype == torch.bfloat16 and x.numel() > 0 and has_fast_bf16()


def activated_convolution(
    x: Tensor, weight: Tensor, bias: Tensor | None, padding: list[int], dilation: list[int], slope: float
) -> Tensor:
    """Convolve and apply LeakyReLU in one pass. In bf16 a second pass would add a third to the time."""
    strides = [1] * len(padding)
    return torch.ops.mkldnn._convolution_pointwise(
        x, weight, bias, padding, strides, dilation, 1, "leaky_relu", [slope], ""
    )
