"""Seeded random numbers for a batch, with one independent stream for each sample."""

import copy
import math
from typing import Self

import numpy as np
import torch
from torch import Tensor

_BLOCK = 1024


class BatchRandom:
    """Draws random numbers for a batch, from one generator for each sample.

    A sample's numbers depend only on `seed` and its index, so they do not change when a batch is split between
    processes. Every result has the samples along its first axis. Numbers are drawn on the CPU, so that all devices get
    the same ones, and are copied over in large blocks.

    Args:
        seed: identifies the whole batch.
        count: the number of samples to draw for.
        device: where the results go.
        first: the index of the first of these samples in the whole batch.

    Example:
        >>> BatchRandom(0, 4, torch.device("cpu")).uniform(0, 1, 3).shape
        torch.Size([4, 3])
    """

    def __init__(self, seed: int | tuple[int, ...], count: int, device: torch.device, first: int = 0) -> None:
        self.count, self.device = count, device
        self.generators = [np.random.default_rng([*np.atleast_1d(seed), first + index]) for index in range(count)]
        self._unused = torch.empty(count, 0, device=device)

    def split(self, parts: int) -> Self:
        """Return a generator with `parts` consecutive rows for each sample, such as one for each of its objects."""
        finer = copy.copy(self)
        finer.count, finer._unused = self.count * parts, self._unused[:, :0]
        return finer

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw (count, *shape) values uniformly between `low` and `high`."""
        wanted = math.prod(shape) * self.count // len(self.generators)
        if wanted > self._unused.shape[1]:
            block = np.stack([generator.random(max(wanted, _BLOCK), np.float32) for generator in self.generators])
            # CUDA stages the values before it returns; MPS would read them after they are freed.
            self._unused = torch.from_numpy(block).to(self.device, non_blocking=self.device.type == "cuda")
        taken, self._unused = self._unused[:, :wanted], self._unused[:, wanted:]
        return (low + (high - low) * taken).reshape(self.count, *shape)

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        """Draw (count, *shape) values between `low` and `high`, whose logarithms are uniform."""
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        """Draw (count, *shape) standard normal values. For whole images, `noise_like` is faster."""
        return math.sqrt(2) * self.uniform(-1 + 1e-6, 1 - 1e-6, *shape).erfinv()

    def chance(self, probability: float, *shape: int) -> Tensor:
        """Draw (count, *shape) booleans, each of which is true with this `probability`."""
        return self.uniform(0, 1, *shape) < probability

    def integers(self, stop: int) -> list[int]:
        """Draw one integer from 0 to `stop` - 1 for each sample."""
        return [int(generator.integers(stop)) for generator in self.generators]

    def noise_like(self, x: Tensor) -> Tensor:
        """Draw standard normal noise of the shape of `x`, on its device. Each kind of device gives other values."""
        noise, generator = torch.empty_like(x, memory_format=torch.contiguous_format), torch.Generator(x.device)
        for scene, seed in zip(noise, self.integers(2**62), strict=True):
            scene.normal_(generator=generator.manual_seed(seed))
        return noise
