"""Measuring free memory, allocating large tensors, and recognising out-of-memory errors."""

import ctypes
import functools
import math
import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import torch

CPU = torch.device("cpu")

_CACHE_LINE = 64
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From malloc.h.
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# The limit, the usage, and the parts of the usage that are cached files, which the kernel gives back.
_CGROUP_V1 = "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")
_CGROUP_V2 = "memory.max", "memory.current", ("inactive_file", "active_file")
_OUT_OF_MEMORY = re.compile(
    r"out.of.(host.|device.)?memory|DefaultCPUAllocator|ALLOC(ATION)?_FAILED|bad[_ ]alloc|cudaErrorMemoryAllocation"
    r"|(cannot|can't|could not|failed to|unable to) allocate|(not enough|insufficient) memory|Invalid buffer size",
    re.IGNORECASE,
)


def available_bytes(device: torch.device) -> int:
    """Return the free memory of a CUDA device, or else of the host, within any container's limit."""
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    return min([psutil.virtual_memory().available, *_room_in_cgroups()])


def _room_in_cgroups() -> Iterator[int]:
    """Yield what each limit on this process leaves. In a container, psutil reports the whole host's memory."""
    try:
        memberships = [line.split(":", 2) for line in _OWN_CGROUPS.read_text().splitlines()]
    except OSError:  # Not Linux.
        return
    for _, controllers, group in memberships:
        if controllers and "memory" not in controllers.split(","):
            continue
        limit_file, usage_file, cache_keys = _CGROUP_V1 if controllers else _CGROUP_V2
        # A parent's limit binds too, and a container often has its own group mounted as the root.
        own = Path(group.lstrip("/"))
        for folder in (_CGROUP_ROOT / controllers / part for part in (own, *own.parents)):
            with suppress(OSError, ValueError):  # No such group here, or its limit is "max".
                room = int((folder / limit_file).read_text()) - int((folder / usage_file).read_text())
                with suppress(OSError):
                    counts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
                    room += sum(int(counts.get(key, 0)) for key in cache_keys)
                yield max(0, room)


def check_free_memory(needed: int, what: str, advice: str, device: torch.device = CPU) -> None:
    """Raise a `MemoryError` if `needed` bytes are more than 90% of the free memory."""
    if needed > 0.9 * (available := available_bytes(device)):
        raise MemoryError(
            f"{what} needs {needed / 1e9:.1f} GB, past the limit of 90% of the {available / 1e9:.1f} GB that are free; "
            f"{advice}"
        )


def allocate_views(shape: Sequence[int], what: str, device: torch.device = CPU) -> torch.Tensor:
    """Allocate an empty float32 tensor, or raise a `MemoryError` if filling it would exhaust the memory."""
    check_free_memory(
        4 * math.prod(shape), what, "take fewer views with views=(U, V) (--views UxV), or crop the frame", device
    )
    return empty(shape, torch.float32, device)


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Allocate a large empty tensor. On a CPU it uses NumPy, which asks Linux for huge pages, as PyTorch does not."""
    if device.type != "cpu":
        return torch.empty(*shape, dtype=dtype, device=device)
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    storage = torch.from_numpy(memory[-memory.ctypes.data % _CACHE_LINE :][:size]).untyped_storage()
    return torch.empty(0, dtype=dtype, device=device).set_(storage).view(*shape)


@functools.cache
def keep_freed_memory() -> None:
    """Have glibc reuse up to 512 MB that layers free, in huge pages, and not hand it back to be faulted in again.

    PyTorch's own switch for huge pages is an environment variable that it reads before its first tensor.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 2**25)  # Its maximum. Smaller blocks come from the heap.
    mallopt(_M_TRIM_THRESHOLD, 2**29)
    # NumPy marks these stretches of the heap for huge pages. They take no memory until a tensor is written there.
    with suppress(MemoryError):
        _ = [np.empty(31 * 2**20, np.uint8) for _ in range(15)]


@contextmanager
def memory_errors(message: str) -> Iterator[None]:
    """Raise a `MemoryError` with `message` in place of any library's way of running out of memory."""
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise MemoryError(message) from None
        raise


def is_out_of_memory(error: BaseException) -> bool:
    """Tell whether an allocation failed. The CPU's allocator, MPS and CUDA's libraries say so only in words."""
    if isinstance(error, MemoryError | torch.OutOfMemoryError):
        return True
    return isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)) is not None
