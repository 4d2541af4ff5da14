"""Choosing a device and a precision."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .memory import keep_freed_memory
from .suggest import unknown_name
from .tf32 import exact_float32

_DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}


def choose_device(device: torch.device | str | None) -> torch.device:
    """Return the device asked for; for None or "auto", the accelerator if there is one, and else the CPU."""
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
    """Return the precision asked for; for None or "auto", `preferred` on CUDA and fp32 elsewhere.

    Inference uses `precision_for`, which also asks the model.
    """
    if precision is None or precision == "auto":
        return preferred if device.type == "cuda" else "fp32"
    if precision not in _DTYPES:
        raise unknown_name("precision", precision, ["auto", *_DTYPES])
    return precision


def has_fast_bf16() -> bool:
    """Tell whether the CPU has bf16 instructions that PyTorch uses. Without them, bf16 is slower than fp32."""
    usable = torch.backends.mkldnn.is_available() and torch.backends.mkldnn.enabled
    return bool(usable and torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@contextmanager
def autocast(precision: str, device: torch.device) -> Iterator[None]:
    """Autocast to 16 bits, or compute in true float32 whatever PyTorch's TF32 settings are."""
    if device.type == "cpu":
        keep_freed_memory()
    if precision == "fp32":
        with exact_float32(device), torch.autocast(device.type, enabled=False):
            yield
    else:
        with torch.autocast(device.type, _DTYPES[precision]):
            yield


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed PyTorch's generators for the CPU and `device`, and no other device's."""
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.init()  # Which makes its generators.
        index = torch.cuda.current_device() if device.index is None else device.index
        torch.cuda.default_generators[index].manual_seed(seed)
    elif device.type != "cpu":
        torch.get_device_module(device.type).manual_seed(seed)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed PyTorch's generators for the CPU and `device`, and leave them as they were."""
    with torch.random.fork_rng(devices=[] if device.type == "cpu" else [device], device_type=device.type):
        seed_generators(seed, device)
        yield


def tf32_convolutions() -> bool:
    """Tell whether cuDNN's convolutions may round to TF32."""
    return torch.backends.cudnn.conv.fp32_precision == "tf32"  # type: ignore[attr-defined]
