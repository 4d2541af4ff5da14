"""This process's place among those that `accelerate launch` or `torchrun` started, if either did."""

import os
from typing import Any

import torch
from torch import nn

from ..devices import choose_device


class Processes:
    def __init__(self, device: torch.device | str | None) -> None:
        self.device, self.rank, self.count, self._accelerator = choose_device(device), 0, 1, None
        self.on_this_machine = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return
        # Only now, because an Accelerator fixes its settings for the rest of a process, as in a notebook.
        from accelerate import Accelerator, DistributedDataParallelKwargs

        handlers = [DistributedDataParallelKwargs(find_unused_parameters=True)]
        accelerator = Accelerator(cpu=self.device.type == "cpu", mixed_precision="no", kwargs_handlers=handlers)
        self.device = self.device if self.device.type == "cpu" else accelerator.device
        self.rank, self.count, self._accelerator = accelerator.process_index, accelerator.num_processes, accelerator

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def averaging_gradients(self, module: nn.Module) -> nn.Module:
        return module if self._accelerator is None else self._accelerator.prepare_model(module)

    def total(self, values: torch.Tensor) -> torch.Tensor:
        return values if self._accelerator is None else self._accelerator.reduce(values, "sum")

    def gathered(self, items: list[Any]) -> list[Any]:
        """Every process's items, in the order of the processes. It waits for them all."""
        if self._accelerator is None:
            return items
        from accelerate.utils import gather_object

        return gather_object(items)
