"""Results in the user's cache folder, one small file each. A cache that cannot be read or written counts as empty."""

import functools
import hashlib
import importlib.util
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import torch

from ...utils.paths import atomic_file

_UNUSABLE = OSError, RuntimeError  # The second is for a user with no home folder.


def folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "lfrestore" / "kernels"


def driver() -> str:
    """Name the loaded NVIDIA driver by its library, whose path holds the version. NVML would take longer to start."""
    with suppress(OSError):
        if found := re.search(rb"/\S*/libcuda\.so\S*", Path("/proc/self/maps").read_bytes()):
            return os.fsdecode(found[0])
    return "unknown"


@functools.cache
def fingerprint(device: torch.device) -> str:
    """Hash what a check's result depends on: the GPU, its driver, torch, Triton, and the ops' source."""
    facts: list[object] = [torch.__version__, os.environ.get("TRITON_INTERPRET") == "1"]
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        facts += [gpu.name, gpu.major, gpu.minor, gpu.multi_processor_count, driver()]
    digest = hashlib.sha256(repr(facts).encode())
    triton = importlib.util.find_spec("triton")  # Its first file holds its version, and importing it is slow.
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    for path in [*sources, *([Path(triton.origin)] if triton and triton.origin else [])]:
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def read(device: torch.device, label: str) -> bytes:
    with suppress(*_UNUSABLE):
        return (folder() / fingerprint(device) / f"{label}.json").read_bytes()
    return b""


def write(device: torch.device, label: str, text: str) -> None:
    with suppress(*_UNUSABLE), atomic_file(folder() / fingerprint(device) / f"{label}.json", True) as path:
        path.write_text(text)


def clear(device: torch.device) -> None:
    with suppress(*_UNUSABLE):
        for path in (folder() / fingerprint(device)).glob("*.json"):
            path.unlink(missing_ok=True)


@contextmanager
def taking_turns(patience: float) -> Iterator[None]:
    """Wait for other processes' checks, which would repeat this one's work and disturb its timings."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(*_UNUSABLE):  # A timeout is an OSError, and a file system without locks a RuntimeError.
            folder().mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(folder() / "lock", timeout=patience))
        yield
