"""Each step's batches, which depend on the recipe's seed and the step's number alone."""

import math
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import numpy as np

from ..axes import parse_grid
from ..data import texture_bank
from ..data.crops import FileSource
from ..data.dice import Dice
from ..data.sources import Order, RenderedSource
from ..data.store import Store
from ..data.tasks import Batch
from ..files import as_path
from ..spec import ModelSpec
from .processes import Processes
from .recipe import RENDERED, Recipe, Source

_TRAINING, _VALIDATION = 0, 1
_STEPS_AHEAD = 3


class Feed:
    def __init__(self, recipe: Recipe, spec: ModelSpec, processes: Processes, scratch: Path) -> None:
        self.recipe, self.processes = recipe, processes
        grids = {parse_grid(grid): share for grid, share in recipe.grids.items()}
        if spec.grid is not None and spec.grid not in grids and recipe.grids != Recipe().grids:
            raise ValueError(
                f"this model takes {spec.grid[0]}x{spec.grid[1]} views, which are not among the recipe's grids; "
                "a model of one grid gets it as arguments.grid=[U,V]"
            )
        self.grids = grids if spec.grid is None else {spec.grid: 1.0}
        self.store = Store(processes.device, scratch, processes.on_this_machine)
        order = Order(spec, recipe.patch, recipe.reverse_views)
        self.sources = [self._source(order, entry) for entry in recipe.sources]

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
        dice = Dice((self.recipe.seed, _VALIDATION, 0), 1, self.processes.device, index)
        return self.sources[index % len(self.sources)].fetch(dice, next(iter(self.grids)))()

    def _fetch(self, step: int) -> list[Callable[[], Batch]]:
        recipe, processes, grids = self.recipe, self.processes, list(self.grids)
        random = np.random.default_rng([recipe.seed, step])
        source = self.sources[_chosen(random, [entry.share for entry in recipe.sources])]
        grid = grids[_chosen(random, list(self.grids.values()))]
        # `batch` counts scenes of the first grid. Other grids get as many views, so that memory stays level.
        size = max(1, round(recipe.batch * min(4, math.prod(grids[0]) / math.prod(grid))))
        firsts = [(processes.rank * recipe.accumulate + part) * size for part in range(recipe.accumulate)]
        return [source.fetch(Dice((recipe.seed, _TRAINING, step), size, processes.device, n), grid) for n in firsts]

    def _source(self, order: Order, entry: Source) -> RenderedSource | FileSource:
        recipe = self.recipe
        if entry.path == RENDERED:
            textures = texture_bank(recipe.textures, recipe.photos, recipe.seed, recipe.texture_side)
            description = f"rendered scenes with drawn textures{' and photographs' if recipe.photos else ''}"
            return RenderedSource(order, textures.to(self.processes.device), recipe.scenes, description)
        widest = max(rows for rows, _ in self.grids), max(columns for _, columns in self.grids)
        reference = entry.reference and as_path(entry.reference)
        return FileSource(order, as_path(entry.path), reference, recipe.reading, widest, self.store)


def _chosen(random: np.random.Generator, shares: list[float]) -> int:
    return int(random.choice(len(shares), p=np.divide(shares, sum(shares))))
