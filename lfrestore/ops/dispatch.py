"""The choice between an op's plain definition and its Triton kernel."""

import importlib.util
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, get_args

import torch
from torch import Tensor

Backend = Literal["auto", "torch", "triton"]

_HAS_TRITON = importlib.util.find_spec("triton") is not None
# Triton builds its launcher with the system's C compiler, which slim containers lack.
_HAS_COMPILER = bool(os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang"))
_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
# Kernels count pixels in int32 and may add a shift as long as the tensor; element offsets are int64.
_PIXEL_LIMIT = 2**30
# A kernel is the default only once tests/test_kernels.py has passed on a GPU.
_PASSED_ON_A_GPU = False

_chosen: Backend = "auto"


@contextmanager
def backend(name: Backend) -> Iterator[None]:
    """Force the plain definitions ("torch") or the kernels ("triton") inside a `with` block, in every thread.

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


def uses_kernel(x: Tensor) -> bool:
    """Whether an op on the light field `x` runs as a Triton kernel."""
    if _chosen == "torch" or (_chosen == "auto" and not _PASSED_ON_A_GPU):
        return False
    obstacle = _obstacle(x)
    if _chosen == "auto":
        return obstacle is None and not _INTERPRETED
    if obstacle is not None:
        raise ValueError(f'backend("triton") cannot run here: {obstacle}')
    return True


def _obstacle(x: Tensor) -> str | None:
    if not _HAS_TRITON:
        return "Triton is not installed"
    if x.dtype not in (torch.float32, torch.float16, torch.bfloat16):
        return "kernels take float32, float16 or bfloat16"
    if not 0 < x.numel() < _PIXEL_LIMIT * x.shape[3]:
        return "kernels take between 1 and 2^30 pixels"
    if _INTERPRETED:
        return "Triton's interpreter multiplies bfloat16 wrongly" if x.dtype == torch.bfloat16 else None
    if not x.is_cuda or torch.version.hip or torch.cuda.get_device_capability(x.device)[0] < 8:
        return "kernels need an NVIDIA GPU of compute capability 8.0 or later, or TRITON_INTERPRET=1"
    return None if _HAS_COMPILER else "Triton needs a C compiler"
