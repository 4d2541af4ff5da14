"""Decoded scenes, kept as near the model as there is room for: on its device, in memory, or on disk."""

import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import get_worker_info

from ..utils.memory import CPU, available_bytes

_DEVICE_SHARE, _MEMORY_SHARE = 0.25, 0.5


class SceneCache:
    """Keep decoded scenes on a device, then in memory, then on disk. Where they lie changes only the speed.

    Args:
        device: the model's.
        scratch: a folder for what memory cannot hold, by default the system's temporary one. The file there has no
            name, so no crash can leave it behind.
        neighbours: the processes that share this machine's memory.
    """

    def __init__(self, device: torch.device = CPU, scratch: Path | None = None, neighbours: int = 1) -> None:
        self.room = {CPU: _MEMORY_SHARE * available_bytes(CPU) / neighbours}
        if device.type == "cuda":
            self.room = {device: _DEVICE_SHARE * available_bytes(device)} | self.room
        self.scratch = scratch
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def has_room(self, size: int) -> bool:
        """Tell whether `size` more bytes fit in memory. In a `DataLoader`'s worker none do: each would keep a copy."""
        return get_worker_info() is None and max(self.room.values()) >= size

    @staticmethod
    def in_memory(get: Callable[[], Tensor]) -> bool:
        """Tell whether a function from `keep` holds its tensor in memory."""
        return isinstance(getattr(get, "__self__", None), Tensor)

    def keep(self, tensor: Tensor) -> Callable[[], Tensor]:
        """Keep a float32 tensor, and return a function that gives it back. From disk, only what is sliced is read."""
        shape = tuple(tensor.shape)
        with self._lock:
            for home, room in self.room.items():
                if room >= tensor.nbytes:
                    self.room[home] -= tensor.nbytes
                    return tensor.to(home).contiguous().detach
            if self._file is None:
                if self.scratch is not None:
                    self.scratch.mkdir(parents=True, exist_ok=True)
                self._file = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            file, start = self._file, self._file.seek(0, 2)
            file.write(tensor.contiguous().numpy().data)
            file.flush()

        def mapped() -> Tensor:
            with self._lock:
                return torch.from_numpy(np.memmap(file, np.float32, "r+", start, shape))

        return mapped

    def close(self) -> None:
        """Delete the temporary file."""
        if self._file is not None:
            self._file.close()
