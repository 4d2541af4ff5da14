"""Checks and small tensor helpers that the ops share."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

DIMS = {"u": 1, "v": 2, "h": 4, "w": 5}

_Function = TypeVar("_Function", bound=Callable[..., Any])


def check_light_field(x: Tensor, op: str) -> None:
    """Raise a `ValueError` that names `op` unless `x` is a 6-D float tensor."""
    if not isinstance(x, Tensor) or x.ndim != 6:
        got = f"shape {tuple(x.shape)}" if isinstance(x, Tensor) else type(x).__name__
        raise ValueError(f"{op} expects a (B, U, V, C, H, W) tensor, got {got}; of a LightField, pass data[None]")
    check_floating(x, op)


def check_floating(x: Tensor, op: str) -> None:
    """Raise a `ValueError` that names `op` unless `x` is a float tensor."""
    if not isinstance(x, Tensor):
        raise ValueError(f"{op} expects a tensor, got {type(x).__name__}; of a LightField, pass its data")
    if not x.is_floating_point():
        raise ValueError(f"{op} expects floating-point values, got {x.dtype}; divide 8-bit values by 255 first")


def center_view(x: Tensor) -> Tensor:
    """Return the centre view of (B, U, V, ...), as (B, ...)."""
    return x[:, x.shape[1] // 2, x.shape[2] // 2]


def untraced(function: _Function) -> _Function:
    """Have `torch.compile` call `function` as it traces, and take the result for a constant.

    This is `torch.compiler.assume_constant_result`, without the second that importing the compiler takes.
    """
    vars(function)["_dynamo_marked_constant"] = True
    return function


@untraced
def is_exporting() -> bool:
    """Tell whether `torch.export` is tracing. Traced by torch 2.11, PyTorch's own says so under `torch.compile` too."""
    return torch.compiler.is_exporting()


def is_transformed() -> bool:
    """Tell whether ops are being compiled, traced or run under `torch.func`, where eager shortcuts do not work."""
    return torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active()


def autocast_input(x: Tensor) -> Tensor:
    """Cast `x` to the type that autocast would give a convolution."""
    if x.dtype != torch.float64 and not x.is_meta and torch.is_autocast_enabled(x.device.type):
        return x.to(torch.get_autocast_dtype(x.device.type))
    return x


def tf32_matmuls() -> bool:
    """Tell whether CUDA's matrix products may round to TF32."""
    return torch.backends.cuda.matmul.fp32_precision == "tf32"


def precise_dtype(x: Tensor) -> torch.dtype:
    """Return the type of `x`, or float32 if that is wider. Sums and coordinates need more than 16 bits."""
    return torch.promote_types(x.dtype, torch.float32)


def mirrored_indices(positions: Tensor, length: int) -> Tensor:
    """Map positions onto an axis of `length` by symmetric padding, which repeats the edge pixel."""
    wrapped = positions % positions.new_full((1,), 2 * length)  # ONNX takes a free size only as a tensor.
    return torch.minimum(wrapped, 2 * length - 1 - wrapped)


def channels_innermost(x: Tensor) -> Tensor:
    """Return the same (B, U, V, C, H, W) values, stored densely in the order (B, U, V, H, W, C)."""
    return x.movedim(3, -1).contiguous().movedim(-1, 3)


def join_channels(parts: Sequence[Tensor]) -> Tensor:
    """Concatenate light fields along C, with channels innermost in memory."""
    return torch.cat([part.movedim(3, -1) for part in parts], -1).movedim(-1, 3)


def cropped_to_multiple(views: Tensor, multiple: int) -> Tensor:
    """Crop (..., H, W) at the bottom and the right, so that H and W divide by `multiple`."""
    height, width = (length // multiple * multiple for length in views.shape[-2:])
    if min(height, width) == 0:
        raise ValueError(f"expected views of {multiple} pixels a side or more, got {tuple(views.shape[-2:])}")
    return views[..., :height, :width]


def trimmed_range(x: Tensor, one_in: int) -> tuple[Tensor, Tensor]:
    """Return the lowest and highest values along the last axis, ignoring 1 / `one_in` of them at each end."""
    ordered, tail = x.sort().values, x.shape[-1] // one_in
    return ordered[..., tail], ordered[..., -1 - tail]


def known_range(x: Tensor, one_in: int) -> tuple[float, float]:
    """Return the `trimmed_range` of all the finite values, or zeros if there are none."""
    known = x[x.isfinite()]
    low, high = trimmed_range(known, one_in) if known.numel() else (0, 0)
    return float(low), float(high)


def add_into(temporary: Tensor, other: Tensor) -> Tensor:
    """Return the sum, which overwrites `temporary` unless gradients are being recorded."""
    return temporary + other if torch.is_grad_enabled() else temporary.add_(other)
