"""Each step's batches, which depend on the recipe's seed and the step's number alone."""

import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from ..data import PatchDataset, SyntheticDataset, texture_bank
from ..data.augment import shared_symmetries
from ..data.cache import SceneCache
from ..data.masking import drop_views
from ..data.samples import BatchDataset
from ..data.synthetic.pool import ScenePool
from ..data.synthetic.renderer import Scenes
from ..degradations import Degradation
from ..registry.spec import ModelSpec
from ..tasks import Batch
from ..tasks.base import Grid
from ..utils.axes import parse_grid
from ..utils.random import BatchRandom
from .distributed import DistributedContext
from .recipe import RENDERED, Recipe, Source

_TRAINING, _VALIDATION, _POOL = 0, 1, 2
_STEPS_AHEAD = 3


class BatchLoader:
    """Make batches on the device from `PatchDataset`s and `SyntheticDataset`s.

    Args:
        recipe: says which data, grids and batch size.
        spec: the model's, with its scale stated.
        processes: says which part of each step's batch is this process's.
        scratch: a folder for the scenes that memory cannot hold.
        degradation: the recipe's, as an object.
        data: light fields in memory or one of those datasets, in place of the recipe's data.
        reference: the targets of those light fields.
    """

    def __init__(
        self,
        recipe: Recipe,
        spec: ModelSpec,
        processes: DistributedContext,
        scratch: Path,
        degradation: Degradation | None = None,
        data: Any = None,
        reference: Any = None,
    ) -> None:
        self.recipe, self.spec, self.processes = recipe, spec, processes
        grids = {parse_grid(grid): share for grid, share in recipe.grids.items()}
        if spec.grid is not None and spec.grid not in grids and recipe.grids != Recipe().grids:
            raise ValueError(
                f"this model takes {spec.grid[0]}x{spec.grid[1]} views, which are not among the recipe's grids; "
                "a model of one grid gets it as arguments.grid=[U,V]"
            )
        self.grids = grids if spec.grid is None else {spec.grid: 1.0}
        self.cache = SceneCache(processes.device, scratch, processes.on_this_machine)
        self._sample_settings: dict[str, Any] = {
            "patch": recipe.patch,
            "degradation": "camera" if recipe.degradation == "camera" else degradation,
            "task": spec.get_task(),
            "scale": spec.scale or 1,
            "color": spec.color,
            "reverse_views": recipe.reverse_views,
        }
        self._pools: dict[Grid, ScenePool] = {}
        self.datasets: list[BatchDataset]
        if isinstance(data, BatchDataset):
            self.datasets, self.grids = [self._checked(data)], {data.views: 1.0}
        elif data is not None:
            self.datasets = [self._patches(data, reference)]
        else:
            self.datasets = [self._dataset(source) for source in recipe.sources]
        if degradation is not None and all(getattr(dataset, "has_pairs", False) for dataset in self.datasets):
            raise ValueError("pairs have their inputs already; leave degradation= out, or pass clean light fields")

    @property
    def degradation(self) -> Degradation | None:
        """Return the degradation object that makes the inputs, if there is one."""
        return self.datasets[0].spec.named_degradation

    @property
    def description(self) -> str:
        """Describe the data in a few words."""
        return "; ".join(dataset.description for dataset in self.datasets)

    @property
    def steps_per_epoch(self) -> float:
        """Count the steps that take as many patches as BasicLFSR would cut."""
        patches = sum(dataset.patches_per_epoch and len(dataset) for dataset in self.datasets)
        if not patches:
            raise ValueError("rendered scenes are endless and have no epochs; pass data= (--data), or use steps=")
        return max(1, patches / (self.recipe.batch * self.recipe.accumulate * self.processes.count))

    def steps(self, first: int) -> Generator[list[Batch], None, None]:
        """Yield this process's batches for each step from `first` on. Files are read a few steps ahead."""
        with ThreadPoolExecutor(_STEPS_AHEAD) as pool:
            coming = [pool.submit(self._fetch, first + ahead) for ahead in range(_STEPS_AHEAD)]
            for step in count(first + _STEPS_AHEAD):
                coming.append(pool.submit(self._fetch, step))
                yield [finish() for finish in coming.pop(0).result()]

    def validation_sample(self, index: int) -> Batch:
        """Return one patch of the first grid, as a batch, from random numbers that no step uses."""
        random = BatchRandom((self.recipe.seed, _VALIDATION, 0), 1, self.processes.device, index)
        choice = np.random.default_rng([self.recipe.seed, _VALIDATION, 1, index]).random()
        return self.datasets[index % len(self.datasets)].fetch(random, next(iter(self.grids)), choice)()[:2]

    def close(self) -> None:
        """Delete the cache's temporary file."""
        self.cache.close()

    def _fetch(self, step: int) -> list[Callable[[], Batch]]:
        recipe, processes, grids = self.recipe, self.processes, list(self.grids)
        generator = np.random.default_rng([recipe.seed, step])
        dataset = self.datasets[_choose(generator, [source.share for source in recipe.sources])]
        grid = grids[_choose(generator, list(self.grids.values()))]
        symmetry = int(generator.choice(shared_symmetries([dataset.spec.task.output_grid(grid)], same_centre=False)))
        choice = generator.random()  # One for the step, so that all its batches have one grid.

        def fetch(part: int) -> Callable[[], Batch]:
            size = self._batch_size(grid)
            first = (processes.rank * recipe.accumulate + part) * size
            random = BatchRandom((recipe.seed, _TRAINING, step), size, processes.device, first)
            finish: Callable[[], Batch]
            if recipe.pool and isinstance(dataset, SyntheticDataset):
                finish = partial(self._from_pool, dataset, grid, step, random, symmetry)
            else:
                finish = dataset.fetch(random, grid, choice)
            return (lambda: drop_views(finish(), random, recipe.missing_views)) if recipe.missing_views else finish

        return [fetch(part) for part in range(recipe.accumulate)]

    def _batch_size(self, grid: Grid) -> int:
        """`batch` counts scenes of the first grid. Other grids get as many views, so that memory stays level."""
        return max(1, round(self.recipe.batch * min(4, math.prod(next(iter(self.grids))) / math.prod(grid))))

    def _from_pool(self, dataset: SyntheticDataset, grid: Grid, step: int, random: BatchRandom, symmetry: int) -> Batch:
        recipe = self.recipe

        def render(first: int, count: int) -> Scenes:
            return dataset.render(BatchRandom((recipe.seed, _POOL, *grid), count, self.processes.device, first), grid)

        if grid not in self._pools:
            share = self.grids[grid] / sum(self.grids.values())
            drawn = self._batch_size(grid) * recipe.accumulate * self.processes.count * share
            self._pools[grid] = ScenePool(render, round(recipe.pool * share), drawn / recipe.reuse)
        return dataset.degrade(self._pools[grid].draw(step, random, symmetry), random, grid)

    def _dataset(self, source: Source) -> BatchDataset:
        recipe = self.recipe
        if source.path != RENDERED:
            return self._patches(source.path, source.reference)
        textures = texture_bank(recipe.textures, recipe.photos, recipe.seed, recipe.texture_side)
        return SyntheticDataset(
            scenes=recipe.scenes,
            textures=textures.to(self.processes.device),
            photos=recipe.photos,
            **self._sample_settings,
        )

    def _patches(self, data: Any, reference: Any) -> PatchDataset:
        dataset = PatchDataset(
            data,
            views=(max(rows for rows, _ in self.grids), max(columns for _, columns in self.grids)),
            reference=reference,
            reading=self.recipe.reading,
            cache=self.cache,
            keep_smaller=self.spec.grid is None,
            **self._sample_settings,
        )
        if dataset.spec.patch < (self.spec.patch or 1):
            raise ValueError(f"the {dataset.description} have too few pixels: this model needs patch={self.spec.patch}")
        dataset.expect_grids(list(self.grids))
        return dataset

    def _checked(self, dataset: BatchDataset) -> BatchDataset:
        """Refuse a caller's dataset whose samples are for another model."""
        made, spec = dataset.spec, self.spec
        color = made.color if spec.color == "any" or dataset.luma == (spec.color == "luma") else spec.color
        for name, theirs, ours in (("scale", made.scale, spec.scale or 1), ("color", made.color, color)):
            if theirs != ours:
                raise ValueError(f"the dataset has {name}={theirs!r}, but the model needs {name}={ours!r}")
        spec.check_grid(dataset.views)
        return dataset


def _choose(generator: np.random.Generator, shares: list[float]) -> int:
    return int(generator.choice(len(shares), p=np.divide(shares, sum(shares))))
