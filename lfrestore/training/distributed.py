"""This process's place among those that `accelerate launch` or `torchrun` started, if either did."""

import atexit
import gc
import os
import warnings
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from ..utils.devices import choose_device
from ..utils.memory import CPU


class DistributedContext:
    """Hold this process's device and rank, and the collective operations. With one process they do nothing."""

    def __init__(self, device: torch.device | str | None) -> None:
        self.device, self.rank, self.count, self._accelerator = choose_device(device), 0, 1, None
        self.on_this_machine = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return
        if self.device.type == "mps":  # It has no collectives, so accelerate would make each process the first.
            if device not in (None, "auto"):
                raise ValueError("several processes cannot train on mps; start one alone, or use device=cpu")
            warnings.warn("several processes cannot train on mps, so they use the CPU", stacklevel=3)
            self.device = CPU
        # Only now, because an Accelerator fixes its settings for the rest of a process, as in a notebook.
        from accelerate import Accelerator, DistributedDataParallelKwargs

        if not torch.distributed.is_initialized():  # A caller's own group is the caller's to destroy.
            atexit.register(_destroy_group)
        handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
        accelerator = Accelerator(cpu=self.device.type == "cpu", mixed_precision="no", kwargs_handlers=handlers)
        self.device = self.device if self.device.type == "cpu" else accelerator.device
        self.rank, self.count, self._accelerator = accelerator.process_index, accelerator.num_processes, accelerator

    @property
    def is_main(self) -> bool:
        """Tell whether this is the process that writes the files."""
        return self.rank == 0

    @property
    def hardware(self) -> dict[str, Any]:
        """Name the device, the number of processes, and each one's threads."""
        return {"device": device_name(self.device), "processes": self.count, "threads": torch.get_num_threads()}

    def averaging_gradients(self, module: nn.Module) -> nn.Module:
        """Wrap `module` so that its gradients are averaged over the processes."""
        return module if self._accelerator is None else self._accelerator.prepare_model(module)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """Sum `values` over the processes."""
        return values if self._accelerator is None else self._accelerator.reduce(values, "sum")

    def gathered(self, items: list[Any]) -> list[Any]:
        """Wait for every process, and join their items in the order of their ranks."""
        if self._accelerator is None:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)


def device_name(device: torch.device) -> str:
    """Name the device's model, or else its kind: a name for the record must never stop a run."""
    with suppress(Exception):
        if device.type == "cpu":
            return torch.cpu.get_capabilities()["cpu_name"] or "cpu"
        return torch.get_device_module(device.type).get_device_name(device)
    return device.type


def _destroy_group() -> None:
    """End the group's threads, which abort the process if they free a tensor while Python shuts down.

    This waits for the exit because accelerate joins a group only once, and a script may train several times.
    """
    gc.collect()  # The threads live as long as any data-parallel wrapper does.
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()
