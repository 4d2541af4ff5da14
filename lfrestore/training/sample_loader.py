"""Batches from a caller's `Dataset` of finished samples."""

import signal
from collections.abc import Generator, Iterator
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..data.items import is_pair
from ..data.masking import drop_views
from ..lightfield import LightField, as_light_field
from ..ops import rgb_to_luma
from ..ops.color import as_rgb
from ..registry.spec import ModelSpec
from ..tasks import Batch
from ..utils.memory import CPU
from ..utils.random import BatchRandom
from .distributed import DistributedContext
from .recipe import Recipe
from .seeding import seed_everything

_TRAINING, _VALIDATION, _ORDER, _MASKS = range(4)


class SampleLoader:
    """Batch a dataset's (input, target) samples as they are, in a new order each epoch.

    The global generators are seeded for each sample, so that a dataset's own random crops repeat on resuming, in any
    number of processes and workers.
    """

    degradation = None

    def __init__(self, dataset: Any, recipe: Recipe, spec: ModelSpec, processes: DistributedContext) -> None:
        self.recipe, self.spec, self.processes = recipe, spec, processes
        self.description = f"samples of {len(dataset)} in a {type(dataset).__name__}"
        self._step_size = recipe.batch * recipe.accumulate * processes.count
        self.steps_per_epoch = max(1, len(dataset) / self._step_size)
        self._samples = _SeededSamples(dataset, recipe.seed)
        rows, columns = self.validation_sample(0)[0].shape[1:3]
        self.grids = {(rows, columns): 1.0}

    def steps(self, first: int) -> Generator[list[Batch], None, None]:
        """Yield this process's batches for each step from `first` on."""
        recipe, device = self.recipe, self.processes.device
        loader = DataLoader(
            self._samples,
            batch_sampler=self._positions(first),
            num_workers=recipe.workers,
            collate_fn=list,
            pin_memory=device.type == "cuda",
            worker_init_fn=_ignore_ctrl_c,
            generator=torch.Generator(),
        )
        samples = iter(loader)
        for step in count(first):
            batches = [self._batch(next(samples)) for _ in range(recipe.accumulate)]
            for part, batch in enumerate(batches if recipe.missing_views else ()):
                start = (self.processes.rank * recipe.accumulate + part) * recipe.batch
                random = BatchRandom((recipe.seed, _MASKS, step), recipe.batch, device, start)
                batches[part] = drop_views(batch, random, recipe.missing_views)
            yield batches

    def validation_sample(self, index: int) -> Batch:
        """Return one fixed sample, as a batch."""
        return self._batch([self._samples[_VALIDATION, index]])[:2]

    def close(self) -> None:
        """Do nothing: the workers end with `steps`."""

    def _positions(self, first: int) -> Iterator[list[tuple[int, int]]]:
        recipe = self.recipe
        for step in count(first):
            for part in range(recipe.accumulate):
                start = step * self._step_size + (self.processes.rank * recipe.accumulate + part) * recipe.batch
                yield [(_TRAINING, position) for position in range(start, start + recipe.batch)]

    def _batch(self, samples: list[Batch]) -> Batch:
        if len(shapes := {tuple(tuple(x.shape) for x in sample) for sample in samples}) > 1:
            raise ValueError(
                f"a Dataset's samples are batched as they are, but their shapes differ: {sorted(shapes)[:2]}; "
                "to have patches cut from whole scenes, pass lfrestore.data.PatchDataset(dataset)"
            )
        device = self.processes.device
        batch = [
            torch.stack([x.to(device, non_blocking=device.type == "cuda") for x in column])
            for column in zip(*samples, strict=True)
        ]
        for place, x in enumerate(batch[:2]):
            if x.ndim == 6 and x.shape[3] == 3 and self.spec.color == "luma":
                batch[place] = rgb_to_luma(x)
            elif x.ndim == 6 and self.spec.color == "rgb":
                batch[place] = as_rgb(x)
        return tuple(batch)


class _SeededSamples(Dataset[Batch]):
    """Fetch the sample at a position in the endless series of shuffled epochs."""

    def __init__(self, dataset: Any, seed: int) -> None:
        self.dataset, self.seed = dataset, seed

    def __getitem__(self, key: tuple[int, int]) -> Batch:
        stream, position = key
        epoch, place = divmod(position, len(self.dataset))
        index = int(_shuffled(len(self.dataset), self.seed, stream, epoch)[place])
        seed_everything([self.seed, stream, position, _ORDER, 1], CPU)
        if not is_pair(sample := self.dataset[index]):
            raise ValueError(f"expected (input, target) as item {index} of the Dataset, got {type(sample).__name__}")
        return (*map(_as_tensor, sample[:2]), *(x for x in sample[2:] if isinstance(x, Tensor)))


@lru_cache(4)
def _shuffled(length: int, seed: int, stream: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, stream, epoch]).permutation(length)


def _as_tensor(value: Any) -> Tensor:
    if not isinstance(value, LightField) and getattr(value, "ndim", None) == 2:
        return torch.as_tensor(value).float()  # A disparity map.
    return as_light_field(value).data


def _ignore_ctrl_c(_: int) -> None:
    """Keep a worker alive while the trainer finishes its step and saves."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
