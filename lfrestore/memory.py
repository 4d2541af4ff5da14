"""How much memory a job may take."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import psutil
import torch

CPU = torch.device("cpu")

_CACHE_LINE = 64


def available_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return psutil.virtual_memory().available


def check_room(needed: int, what: str, advice: str, device: torch.device = CPU) -> None:
    if needed > 0.9 * (available := available_bytes(device)):
        raise MemoryError(
            f"{what} needs {needed / 1e9:.1f} GB, past the limit of 90% of the {available / 1e9:.1f} GB that are free; "
            f"{advice}"
        )


def allocate_views(shape: Sequence[int], what: str, device: torch.device = CPU) -> torch.Tensor:
    """An empty float32 tensor, refused at once if filling it would exhaust the memory."""
    check_room(
        4 * math.prod(shape), what, "take fewer views with views=(U, V) (--views UxV), or crop the frame", device
    )
    return empty(shape, torch.float32, device)


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """For large tensors. NumPy asks Linux for huge pages and PyTorch does not, and small ones are slow to fault in."""
    if device.type != "cpu":
        return torch.empty(*shape, dtype=dtype, device=device)
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    storage = torch.from_numpy(memory[-memory.ctypes.data % _CACHE_LINE :][:size]).untyped_storage()
    return torch.empty(0, dtype=dtype, device=device).set_(storage).view(*shape)


@functools.cache
def keep_freed_memory() -> None:
    """glibc hands freed memory back, to be faulted in again, until it has seen a block this large freed."""
    np.empty(31 * 2**20, np.uint8)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA has an exception of its own for this."""
    return isinstance(error, torch.OutOfMemoryError) or "out of memory" in str(error)
