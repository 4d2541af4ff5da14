"""Each step's batches, which depend on the recipe's seed and the step's number alone."""

import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np

from ..data import texture_bank
from ..data.cache import SceneCache
from ..data.masking import drop_views
from ..data.patches import FileSource
from ..data.sources import Grid, RenderedSource, SampleSpec
from ..data.synthetic.pool import ScenePool
from ..data.synthetic.renderer import Scenes
from ..ops.symmetry import usable_symmetries
from ..registry.spec import ModelSpec
from ..tasks import Batch
from ..tasks.captures import random_capture
from ..utils.axes import parse_grid
from ..utils.paths import as_path
from ..utils.random import BatchRandom
from .distributed import DistributedContext
from .recipe import RENDERED, Recipe, Source

_TRAINING, _VALIDATION, _POOL = 0, 1, 2
_STEPS_AHEAD = 3


class BatchLoader:
    def __init__(self, recipe: Recipe, spec: ModelSpec, processes: DistributedContext, scratch: Path) -> None:
        self.recipe, self.processes = recipe, processes
        grids = {parse_grid(grid): share for grid, share in recipe.grids.items()}
        if spec.grid is not None and spec.grid not in grids and recipe.grids != Recipe().grids:
            raise ValueError(
                f"this model takes {spec.grid[0]}x{spec.grid[1]} views, which are not among the recipe's grids; "
                "a model of one grid gets it as arguments.grid=[U,V]"
            )
        self.grids = grids if spec.grid is None else {spec.grid: 1.0}
        self.store = SceneCache(processes.device, scratch, processes.on_this_machine)
        order = SampleSpec(
            spec, recipe.patch, recipe.reverse_views, random_capture if recipe.degradation == "camera" else None
        )
        self.sources = [self._source(order, entry) for entry in recipe.sources]
        self._pools: dict[Grid, ScenePool] = {}

    @property
    def description(self) -> str:
        return "; ".join(source.description for source in self.sources)

    @property
    def steps_an_epoch(self) -> float:
        patches = sum(source.patches_an_epoch for source in self.sources)
        if not patches:
            raise ValueError("rendered scenes are endless and have no epochs; pass data= (--data), or use steps=")
        return max(1, patches / (self.recipe.batch * self.recipe.accumulate * self.processes.count))

    def steps(self, first: int) -> Generator[list[Batch], None, None]:
        """For each step from `first` on, this process's batches. Files are read a few steps ahead."""
        with ThreadPoolExecutor(_STEPS_AHEAD) as pool:
            coming = [pool.submit(self._fetch, first + ahead) for ahead in range(_STEPS_AHEAD)]
            for step in count(first + _STEPS_AHEAD):
                coming.append(pool.submit(self._fetch, step))
                yield [finish() for finish in coming.pop(0).result()]

    def held_sample(self, index: int) -> Batch:
        """One patch of the first grid, from random numbers that no step uses."""
        dice = BatchRandom((self.recipe.seed, _VALIDATION, 0), 1, self.processes.device, index)
        choice = np.random.default_rng([self.recipe.seed, _VALIDATION, 1, index]).random()
        return _fetched(self.sources[index % len(self.sources)], dice, next(iter(self.grids)), choice)()[:2]

    def _fetch(self, step: int) -> list[Callable[[], Batch]]:
        recipe, processes, grids = self.recipe, self.processes, list(self.grids)
        random = np.random.default_rng([recipe.seed, step])
        source = self.sources[_chosen(random, [entry.share for entry in recipe.sources])]
        grid = grids[_chosen(random, list(self.grids.values()))]
        symmetry = int(random.choice(usable_symmetries(grid, same_grid=True, same_centre=False)))
        choice = random.random()  # One for the step, so that all its batches have one grid.

        def fetch(part: int) -> Callable[[], Batch]:
            size = self._batch_size(grid)
            first = (processes.rank * recipe.accumulate + part) * size
            dice = BatchRandom((recipe.seed, _TRAINING, step), size, processes.device, first)
            if recipe.pool and isinstance(source, RenderedSource):
                finish = partial(self._from_pool, source, grid, step, dice, symmetry)
            else:
                finish = partial(_fetched(source, dice, grid, choice))
            return (lambda: drop_views(finish(), dice, recipe.missing_views)) if recipe.missing_views else finish

        return [fetch(part) for part in range(recipe.accumulate)]

    def _batch_size(self, grid: Grid) -> int:
        """`batch` counts scenes of the first grid. Other grids get as many views, so that memory stays level."""
        return max(1, round(self.recipe.batch * min(4, math.prod(next(iter(self.grids))) / math.prod(grid))))

    def _from_pool(self, source: RenderedSource, grid: Grid, step: int, dice: BatchRandom, symmetry: int) -> Batch:
        recipe = self.recipe

        def render(first: int, count: int) -> Scenes:
            return source.render(BatchRandom((recipe.seed, _POOL, *grid), count, self.processes.device, first), grid)

        if grid not in self._pools:
            share = self.grids[grid] / sum(self.grids.values())
            drawn = self._batch_size(grid) * recipe.accumulate * self.processes.count * share
            self._pools[grid] = ScenePool(render, round(recipe.pool * share), drawn / recipe.reuse)
        return source.batch_from(self._pools[grid].draw(step, dice, symmetry), dice)

    def _source(self, order: SampleSpec, entry: Source) -> RenderedSource | FileSource:
        recipe = self.recipe
        if entry.path == RENDERED:
            textures = texture_bank(recipe.textures, recipe.photos, recipe.seed, recipe.texture_side)
            description = f"rendered scenes with drawn textures{' and photographs' if recipe.photos else ''}"
            return RenderedSource(order, textures.to(self.processes.device), recipe.scenes, description)
        reference = entry.reference and as_path(entry.reference)
        return FileSource(order, as_path(entry.path), reference, recipe.reading, list(self.grids), self.store)


def _fetched(source: RenderedSource | FileSource, dice: BatchRandom, grid: Grid, choice: float) -> Callable[[], Batch]:
    return source.fetch(dice, grid, choice) if isinstance(source, FileSource) else source.fetch(dice, grid)


def _chosen(random: np.random.Generator, shares: list[float]) -> int:
    return int(random.choice(len(shares), p=np.divide(shares, sum(shares))))
