"""What a training sample is, and the base class of the datasets that make samples."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Literal, Self, get_args

import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..degradations import Degradation, DegradationLike, Downsample, as_degradation
from ..degradations.base import steps_of
from ..ops import rgb_to_luma
from ..tasks import Batch, Clean, Task, get_task
from ..tasks.base import Color, Grid
from ..tasks.captures import random_capture
from ..utils.memory import CPU
from ..utils.random import BatchRandom
from ..utils.suggest import unknown_name
from .augment import reverse_half

_DEFAULT_SCALE = 4


@dataclass(frozen=True)
class SampleSpec:
    """Describe the samples that a model trains on. `PatchDataset` explains the fields."""

    task: Task
    scale: int
    patch: int
    color: Color
    degradation: Degradation | Literal["camera"] | None = None
    reverse_views: bool = True

    @classmethod
    def checked(
        cls,
        task: str | Task,
        scale: int | None,
        patch: int,
        color: Color | None,
        degradation: DegradationLike | Literal["camera"] | None,
        reverse_views: bool,
    ) -> Self:
        """Check a caller's settings, and fill in those that are None."""
        task = get_task(task) if isinstance(task, str) else task
        chosen = degradation if degradation is None or degradation == "camera" else as_degradation(degradation)
        if scale is None:
            scale = chosen.scale if isinstance(chosen, Degradation) else _DEFAULT_SCALE if task.upsamples else 1
        for name, value in (("patch", patch), ("scale", scale)):
            if not isinstance(value, Integral) or value < 1:
                raise ValueError(f"{name} must be a whole number of 1 or more, got {value!r}")
        if color is not None and color not in get_args(Color):
            raise unknown_name("color", color, get_args(Color))
        return cls(task, scale, patch, color or task.color, chosen, reverse_views and not task.needs_depth_order)

    def for_input(self, grid: Grid) -> Self:
        """Return the spec of the samples whose inputs have this `grid`."""
        task = self.task.with_grids(views=grid)
        return self if task is self.task else replace(self, task=task)

    @property
    def named_degradation(self) -> Degradation | None:
        """Return the caller's `Degradation`, if there is one."""
        return self.degradation if isinstance(self.degradation, Degradation) else None

    @cached_property
    def starts_as_luma(self) -> bool:
        """Tell whether clean scenes can be luma. Of the degradations, only downsampling treats it like RGB."""
        return self.color == "luma" and all(isinstance(step, Downsample) for step in steps_of(self._applied))

    @cached_property
    def make_batch(self) -> Callable[[Clean], Batch]:
        """Return the function that degrades clean scenes, or raise `ValueError` if these settings give none."""
        if self.degradation == "camera":
            return random_capture
        return self.task.batch_maker(self.scale, self.named_degradation)

    def batch(self, clean: Clean, reversible: bool = True, opposite: Tensor | None = None) -> Batch:
        """Make inputs and targets in the model's colours. `opposite` is as in `reverse_half`."""
        reverse, grid = reversible and self.reverse_views, (clean.views.shape[1], clean.views.shape[2])
        if reverse and self.task.output_grid(grid) != grid:
            # The input's views may lie anywhere among the target's, so they are picked after the reversal.
            reverse = False
            if not (self.task.needs_disparity or self._applied.needs_disparity):
                clean = replace(clean, views=reverse_half((clean.views,), clean.dice)[0], disparity=None)
        batch = self.make_batch(clean)
        if self.color == "luma" and not self.starts_as_luma:
            batch = tuple(rgb_to_luma(x) if x.ndim == 6 else x for x in batch)
        return reverse_half(batch, clean.dice, opposite) if reverse else batch

    @cached_property
    def _applied(self) -> Degradation:
        return as_degradation(self.named_degradation or self.task.default_degradation(self.scale) or [])


class BatchDataset(Dataset[Batch], ABC):
    """Make whole batches on any device, for `train`, and single samples on the CPU, for a `DataLoader`.

    Attributes:
        spec: what the samples are.
        views: the (U, V) of a sample's input.
        description: the data in a few words, for a weights file's record.
        patches_per_epoch: zero if the data is endless.
    """

    spec: SampleSpec
    views: Grid
    description: str
    patches_per_epoch: int = 0

    def __init__(self, length: int | None, seed: int | None) -> None:
        for name, value, least in (("length", length, 1), ("seed", seed, 0)):
            if value is not None and (not isinstance(value, Integral) or value < least):
                raise ValueError(f"{name} must be a whole number of {least} or more, got {value!r}")
        self.length, self.seed, self.epoch = length, seed, 0

    @abstractmethod
    def fetch(self, random: BatchRandom, grid: Grid, choice: float = 0.0) -> Callable[[], Batch]:
        """Start a batch with one scene for each row of `random`, which alone decides what the batch holds.

        This call does whatever waits on a disk, and can run ahead in a thread. The function that it returns does the
        rest on `random.device`. `choice`, from 0 to 1, picks a smaller grid where some scenes lack `grid`.
        """

    @property
    def luma(self) -> bool:
        """Tell whether the samples are BT.601 luma."""
        return self.spec.color == "luma"

    def set_epoch(self, epoch: int) -> None:
        """Choose another set of samples for a dataset that has a `seed`. Persistent workers do not see the change."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.length or self.patches_per_epoch

    def __getitem__(self, index: int) -> Batch:
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is outside a dataset of {len(self)} samples")
        # A DataLoader seeds PyTorch's generator anew in each worker and each epoch.
        seed = int(torch.randint(2**62, (), device=CPU)) if self.seed is None else (self.seed, self.epoch)
        return tuple(x[0] for x in self.fetch(BatchRandom(seed, 1, CPU, int(index) % len(self)), self.views)())
