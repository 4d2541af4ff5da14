"""The choice between an op's plain definition and its Triton kernel."""

import functools
import importlib.util
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .selfcheck import results
from .tensors import untraced

Backend = Literal["auto", "torch", "triton"]

INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"

_HAS_TRITON = importlib.util.find_spec("triton") is not None
# Triton builds its launcher with the system's C compiler, which slim containers lack.
_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
# Kernels count pixels in int32 and may add a shift as long as the tensor; element offsets are int64.
_PIXEL_LIMIT = 2**30
# Where "auto" checks kernels. The interpreter is never faster than a definition.
_CHECKED_DEVICES = () if INTERPRETED else ("cuda",)

_chosen: Backend = "auto"
_thread = threading.local()


@contextmanager
def backend(name: Backend) -> Iterator[None]:
    """Force the plain definitions ("torch") or the kernels ("triton") inside a `with` block, in every thread.

    Raises:
        ValueError: if `name` is unknown. Under "triton", an op raises it too where its kernel cannot run.

    Example:
        >>> with backend("torch"):
        ...     pass
    """
    global _chosen
    if name not in get_args(Backend):
        raise ValueError(f"backend must be one of {', '.join(get_args(Backend))}; got {name!r}")
    previous, _chosen = _chosen, name
    try:
        yield
    finally:
        _chosen = previous


def uses_kernel(x: Tensor, name: str) -> bool:
    """Tell whether the op `name` runs as its Triton kernel on the light field `x`."""
    if _chosen == "torch":
        return False
    if _chosen == "triton":
        if _needs_definition():
            return False
        reason = _constant_obstacle(x.device, x.dtype)
        if reason is None and not _fits_indices(x):
            reason = "kernels take between 1 and 2^30 pixels"
        if reason is not None:
            raise ValueError(f'backend("triton") cannot run here: {reason}')
        return True
    # A subclass, such as a sharded or a fake tensor, knows only PyTorch's own operators.
    if x.device.type not in _CHECKED_DEVICES or type(x) not in (Tensor, torch.nn.Parameter):
        return False
    least = _least_size(name, x.device, x.dtype, torch.is_grad_enabled())
    return least is not None and x.numel() >= least and _fits_indices(x)


def _fits_indices(x: Tensor) -> bool:
    return 0 < x.numel() < _PIXEL_LIMIT * x.shape[3]


@functools.cache
def obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    """Say why no kernel can run on `device` in `dtype`, if none can."""
    if not _HAS_TRITON:
        return "Triton is not installed"
    if dtype not in (torch.float32, torch.float16, torch.bfloat16):
        return "kernels take float32, float16 or bfloat16"
    if INTERPRETED:
        return "Triton's interpreter multiplies bfloat16 wrongly" if dtype == torch.bfloat16 else None
    if device.type != "cuda" or torch.version.hip or torch.cuda.get_device_capability(device)[0] < 8:
        return "kernels need an NVIDIA GPU of compute capability 8.0 or later, or TRITON_INTERPRET=1"
    return None if _HAS_COMPILER else "Triton needs a C compiler"


@untraced
def _constant_obstacle(device: torch.device, dtype: torch.dtype) -> str | None:
    return obstacle(device, dtype)


@untraced
def _needs_definition() -> bool:
    """Tell whether ops are being exported, or differentiated in a way that kernels have no formula for."""
    return (
        torch.compiler.is_exporting()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or forward_ad._current_level >= 0
        or getattr(_thread, "recomputing", False)
    )


@untraced
def _least_size(name: str, device: torch.device, dtype: torch.dtype, training: bool) -> int | None:
    """Find the fewest values of an input for which the kernel is used, or None if it never is."""
    # Some kernels sum with atomics, and a choice that rests on timings need not repeat either.
    if _needs_definition() or torch.are_deterministic_algorithms_enabled() or obstacle(device, dtype):
        return None
    return results.result_of(results.Check.now(name, device, dtype)).least_size(training)


def with_higher_derivatives(y: Tensor, op: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
    """Wrap a kernel's result `y = op(*inputs)`, so that second derivatives come from the plain definition."""
    if torch.compiler.is_compiling() or not y.requires_grad:
        return y
    return _HigherDerivatives.apply(y, op, *inputs)


class _HigherDerivatives(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: Tensor, op: Callable[..., Tensor], *inputs: Tensor | None) -> Tensor:
        ctx.op = op
        ctx.save_for_backward(*inputs)
        return y.detach()  # Not a view, which could not be changed in place.

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        wanted, higher = ctx.needs_input_grad[2:], torch.is_grad_enabled()
        batched = torch._C._functorch.is_legacy_batchedtensor(grad) or torch._C._are_functorch_transforms_active()
        if not (higher or batched):
            return grad, None, *(None for _ in wanted)
        _thread.recomputing = True
        try:
            with torch.enable_grad(), torch.autocast(grad.device.type, enabled=False):
                # Fresh views, or an input that is given twice, or made from another, would be counted twice.
                inputs = [None if x is None else x.view_as(x) for x in ctx.saved_tensors]
                y = ctx.op(*inputs)
        finally:
            _thread.recomputing = False
        sources = [x for x, needed in zip(inputs, wanted, strict=True) if needed and x is not None]
        found = iter(torch.autograd.grad(y, sources, grad, create_graph=higher))
        return None, None, *(next(found) if needed else None for needed in wanted)
