"""Random numbers of which each scene of a batch has its own, however the batch is shared between processes."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1024


class BatchRandom:
    """Draws for the scenes `first` to `first + count` of the batch that `seed` stands for.

    Every result has the scenes along its first axis. They are drawn on the CPU, so that a seed gives the same scenes
    on every device, and sent over in a few large blocks.
    """

    def __init__(self, seed: int | tuple[int, ...], count: int, device: torch.device, first: int = 0) -> None:
        self.count, self.device = count, device
        self.generators = [np.random.default_rng([*np.atleast_1d(seed), first + index]) for index in range(count)]
        self._unused = torch.empty(count, 0, device=device)

    def split(self, parts: int) -> Self:
        """BatchRandom for `parts` things in each scene, which has that many rows in turn."""
        finer = copy.copy(self)
        finer.count, finer._unused = self.count * parts, self._unused[:, :0]
        return finer

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """(count, *shape)."""
        wanted = math.prod(shape) * self.count // len(self.generators)
        if wanted > self._unused.shape[1]:
            block = np.stack([generator.random(max(wanted, _BLOCK), np.float32) for generator in self.generators])
            # CUDA stages the values before it returns; MPS would read them after they are freed.
            self._unused = torch.from_numpy(block).to(self.device, non_blocking=self.device.type == "cuda")
        taken, self._unused = self._unused[:, :wanted], self._unused[:, wanted:]
        return (low + (high - low) * taken).reshape(self.count, *shape)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        return math.sqrt(2) * self.uniform(-1 + 1e-6, 1 - 1e-6, *shape).erfinv()

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability

    def integers(self, stop: int) -> list[int]:
        """One below `stop` for each scene, on the CPU."""
        return [int(generator.integers(stop)) for generator in self.generators]

    def noise_like(self, x: Tensor) -> Tensor:
        """Standard normal noise of any size, made on the device, whose kind it therefore depends on."""
        noise, generator = torch.empty_like(x, memory_format=torch.contiguous_format), torch.Generator(x.device)
        for scene, seed in zip(noise, self.integers(2**62), strict=True):
            scene.normal_(generator=generator.manual_seed(seed))
        return noise
