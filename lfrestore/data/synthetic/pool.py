"""A pool of rendered scenes that training reuses, since rendering a scene costs as much as learning from it."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...ops.symmetry import transform
from ...utils.random import BatchRandom
from .renderer import Scenes

_MOST_AT_ONCE = 64


class ScenePool:
    """Hold the newest `size` scenes of an endless series, which gains `rate` scenes a step.

    `render(first, count)` gives scenes of the series by number, so the pool's content follows from the step alone.
    """

    def __init__(self, render: Callable[[int, int], Scenes], size: int, rate: float) -> None:
        self.render, self.rate = render, rate
        self.chunk = min(max(1, size // 32), _MOST_AT_ONCE)
        self.size = max(1, size // self.chunk) * self.chunk
        self.rendered = 0
        self.stored: list[Tensor] = []

    def draw(self, step: int, random: BatchRandom, symmetry: int) -> Scenes:
        """Draw one scene for each row of `random`, under one of the eight `symmetry`s. Steps must not go back."""
        self._renew(self.size + int(step * self.rate / self.chunk) * self.chunk)
        slots = random.uniform(0, self.size).long().clamp(max=self.size - 1)
        views, disparity = (transform(x[slots], symmetry) for x in self.stored)
        return Scenes(views.to(torch.float32, memory_format=torch.contiguous_format), disparity[:, :, :, 0].float())

    def _renew(self, end: int) -> None:
        for first in range(max(self.rendered, end - self.size), end, self.chunk):
            scenes = self.render(first, self.chunk)
            parts = scenes.views, scenes.disparity[:, :, :, None]
            # Half precision is within a sixteenth of an 8-bit level.
            self.stored = self.stored or [x.new_empty(self.size, *x.shape[1:], dtype=torch.float16) for x in parts]
            for stored, part in zip(self.stored, parts, strict=True):
                stored.narrow(0, first % self.size, self.chunk).copy_(part)
        self.rendered = end
