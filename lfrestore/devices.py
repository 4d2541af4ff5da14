"""Choosing a device and a precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .suggest import unknown_name

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_device(device: torch.device | str | None) -> torch.device:
    """The device asked for, or the accelerator if there is one."""
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if device is None or device == "auto":
        device = accelerator or "cpu"
    try:
        chosen = torch.device(device)
    except RuntimeError:
        raise ValueError(f"device must be auto, cpu, cuda, cuda:N or mps; got {device!r}") from None
    if chosen.type == "cpu":
        return chosen
    if (
        accelerator is None
        or chosen.type != accelerator.type
        or (chosen.index or 0) >= torch.accelerator.device_count()
    ):
        raise ValueError(f"device {chosen} is not available here; leave device= (--device) out, or use cpu")
    return torch.device(chosen.type, torch.accelerator.current_device_index() if chosen.index is None else chosen.index)


def choose_precision(precision: str | None, device: torch.device, preferred: str) -> str:
    """The precision asked for, or `preferred` on CUDA. Elsewhere 16 bits are slow or untested, so it is fp32."""
    if precision is None or precision == "auto":
        return preferred if device.type == "cuda" else "fp32"
    if precision not in _DTYPES:
        raise unknown_name("precision", precision, ["auto", *_DTYPES])
    return precision


def has_fast_bf16() -> bool:
    """Tell whether the CPU has bf16 instructions that PyTorch uses. Without them, bf16 is slower than fp32."""
    usable = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return usable and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


@contextmanager
def computing_in(precision: str, device: torch.device) -> Iterator[None]:
    """Autocast to 16 bits, or true float32: PyTorch's convolutions would otherwise round to TF32 on a GPU."""
    suspend_tf32 = precision == "fp32" and device.type == "cuda" and tf32_convolutions()
    # The older switch: PyTorch refuses to read it once only the newer one has changed, and users' models read it.
    if suspend_tf32:
        torch.backends.cudnn.allow_tf32 = False
    try:
        with torch.autocast(device.type, None if precision == "fp32" else _DTYPES[precision], precision != "fp32"):
            yield
    finally:
        if suspend_tf32:
            torch.backends.cudnn.allow_tf32 = True


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's generators for the CPU and `device`, and leave them as they were."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else [], device_type="cuda"):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[device.index].manual_seed(seed)
        yield


def tf32_convolutions() -> bool:
    return torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
