"""Decoded scenes, kept as near the model as there is room for: on its device, in memory, or on disk."""

import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
import torch
from torch import Tensor

from ..utils.memory import CPU, available_bytes

_DEVICE_SHARE, _MEMORY_SHARE = 0.25, 0.5


class SceneCache:
    """Where a tensor lies changes the speed alone, so a run does not depend on how much memory is free.

    Args:
        device: the model's.
        scratch: a folder for what memory cannot hold. The file there has no name, so no crash can leave it behind.
        neighbours: the processes that share this machine's memory.
    """

    def __init__(self, device: torch.device, scratch: Path, neighbours: int = 1) -> None:
        self.room = {CPU: _MEMORY_SHARE * available_bytes(CPU) / neighbours}
        if device.type == "cuda":
            self.room = {device: _DEVICE_SHARE * available_bytes(device)} | self.room
        self.scratch = scratch
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def has_room(self, size: int) -> bool:
        return max(self.room.values()) >= size

    def keep(self, tensor: Tensor) -> Callable[[], Tensor]:
        """A function that gives the float32 tensor back. From disk, only the part that is then sliced is read."""
        shape = tuple(tensor.shape)
        with self._lock:
            for home, room in self.room.items():
                if room >= tensor.nbytes:
                    self.room[home] -= tensor.nbytes
                    return tensor.to(home).contiguous().detach
            if self._file is None:
                self.scratch.mkdir(parents=True, exist_ok=True)
                self._file = tempfile.TemporaryFile(dir=self.scratch)  # noqa: SIM115
            file, start = self._file, self._file.seek(0, 2)
            file.write(tensor.contiguous().numpy().data)
            file.flush()

        def mapped() -> Tensor:
            with self._lock:
                return torch.from_numpy(np.memmap(file, np.float32, "r+", start, shape))

        return mapped

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
