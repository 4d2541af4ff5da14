"""Turning off PyTorch's global settings that round float32 to TF32 or bf16, and putting them back."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch

_backends: Any = torch.backends
_lock = threading.Lock()


@dataclass
class _Settings:
    """Some `fp32_precision` settings, and the older switch that stands for them.

    PyTorch refuses to read the older switch while the newer settings contradict it, and models do read it, so both are
    written. The first thread to come changes them, and the last to go puts them back.
    """

    operations: tuple[Any, ...]
    read_switch: Callable[[], Any] = lambda: None
    write_switch: Callable[[Any], None] = lambda _: None
    switch_off: Any = None
    users: int = 0
    saved: tuple[Any, list[str]] | None = None

    @contextmanager
    def exact(self) -> Iterator[None]:
        with _lock:
            self.users += 1
            if self.saved is None:
                self._turn_off()
        try:
            yield
        finally:
            with _lock:
                self.users -= 1
                if self.users == 0 and self.saved is not None:
                    self._put_back(*self.saved)
                    self.saved = None

    def _turn_off(self) -> None:
        precisions = [operation.fp32_precision for operation in self.operations]
        if set(precisions) <= {"ieee", "none"}:
            return
        self._set_ieee()  # Which makes the switch's state readable.
        self.saved = self.read_switch(), precisions
        self.write_switch(self.switch_off)
        self._set_ieee()

    def _set_ieee(self) -> None:
        for operation in self.operations:
            operation.fp32_precision = "ieee"

    def _put_back(self, switch: Any, precisions: list[str]) -> None:
        self.write_switch(switch)
        for operation, precision in zip(self.operations, precisions, strict=True):
            operation.fp32_precision = "none"  # A value that came from a broader setting should follow it again.
            if operation.fp32_precision != precision:
                operation.fp32_precision = precision


def _cudnn_switch() -> bool:
    try:
        return bool(_backends.cudnn.allow_tf32)
    except RuntimeError:  # It contradicts "ieee".
        return True


_MATMULS = _Settings(
    (_backends.cuda.matmul, _backends.mkldnn.matmul),
    torch.get_float32_matmul_precision,
    torch.set_float32_matmul_precision,
    "highest",
)
_CUDNN = _Settings(
    (_backends.cudnn.conv, _backends.cudnn.rnn),
    _cudnn_switch,
    lambda allowed: setattr(_backends.cudnn, "allow_tf32", allowed),
    False,
)
_ONEDNN = _Settings((_backends.mkldnn.conv, _backends.mkldnn.rnn))
_BY_DEVICE = {"cuda": (_MATMULS, _CUDNN), "cpu": (_MATMULS, _ONEDNN)}


@contextmanager
def exact_float32(device: torch.device) -> Iterator[None]:
    """Turn off TF32 and bf16 rounding for float32 convolutions and matrix products on `device`, in every thread."""
    with ExitStack() as stack:
        for settings in _BY_DEVICE.get(device.type, ()):
            stack.enter_context(settings.exact())
        yield
