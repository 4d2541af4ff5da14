"""Training samples cut from light fields."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..degradations import DegradationLike
from ..io.options import ReadOptions, naming_file
from ..lightfield import LightField
from ..ops import rgb_to_luma
from ..ops.color import as_rgb
from ..ops.symmetry import transform
from ..tasks import Batch, Clean, Task
from ..tasks.base import Color, Grid
from ..utils.axes import central_slices, checked_grid
from ..utils.progress import progress_bar
from ..utils.random import BatchRandom
from .augment import reverse_half, shared_symmetries
from .cache import SceneCache
from .samples import BatchDataset, SampleSpec
from .scenes import FileScene, list_scenes

_DEFAULT_VIEWS = (5, 5)


class _Part(NamedTuple):
    """One tensor of a scene, and its pixels for each pixel of the model's input."""

    get: Callable[[], Tensor]
    scale: int


class PatchDataset(BatchDataset):
    """Cut random patches from light fields, flip and rotate them, and degrade them into inputs and targets.

    A sample is an input of (U, V, C, patch, patch) and a target of (U, V, C, patch·scale, patch·scale), or whatever
    else the task makes. By default these are the luma patches that BasicLFSR trains on. Scenes are read once, here,
    and drawn in proportion to their area. BasicLFSR's patch files are read as they are drawn.

    Args:
        data: a folder or a list of folders, whose `test` folders are left out. Or light fields in memory: one, or a
            list, dict or `Dataset` of them or of (input, target) pairs.
        patch: the side of the input, in pixels.
        degradation: makes the input, as in `degrade`. By default the task chooses. "camera" draws a random mix of
            blur and noise, and adds the input before its noise to each sample.
        task: a task or its name.
        scale: the target's size over the input's. By default that of the degradation or the pairs, or else 4 for
            super-resolution and 1 for other tasks.
        color: BT.601 "luma" or "rgb". By default the task's.
        views: the input's (U, V), taken from the centre of each scene. By default 5x5, or as many as the scenes have.
        reference: targets for `data`, in the same form. Files are paired by name, and lists by position.
        reading: `load`'s `grid`, `layout`, `axes`, `key` and `peak`, for files that need them.
        reverse_views: reverse both angular axes in half the samples, since cameras number their views either way.
        length: the samples in an epoch. By default as many as BasicLFSR would cut, one every half a patch.
        seed: with one, a sample depends only on it, the index and `set_epoch`. Without, each access draws a new sample
            from PyTorch's generator, which `torch.manual_seed` repeats.
        cache: where decoded scenes are kept. By default in memory, and past half of that in a temporary file.
        keep_smaller: keep scenes that have fewer `views`, for `fetch` to make smaller batches from. Otherwise they
            are left out with a warning, as are scenes smaller than a patch.

    Raises:
        FileNotFoundError: a folder does not exist.
        ValueError: a setting is wrong, a scene cannot be read or lacks its target, or no scene has enough views.

    Example:
        >>> from lfrestore.degradations import Downsample
        >>> dataset = PatchDataset([torch.rand(3, 5, 3, 40, 48)], patch=8, degradation=Downsample(2))
        >>> inputs, targets = next(iter(torch.utils.data.DataLoader(dataset, batch_size=4)))
        >>> inputs.shape, targets.shape
        (torch.Size([4, 3, 5, 1, 8, 8]), torch.Size([4, 3, 5, 1, 16, 16]))
    """

    def __init__(
        self,
        data: Any,
        *,
        patch: int = 32,
        degradation: DegradationLike | Literal["camera"] | None = None,
        task: str | Task = "super_resolution",
        scale: int | None = None,
        color: Color | None = None,
        views: Grid | None = None,
        reference: Any = None,
        reading: ReadOptions | dict[str, Any] | None = None,
        reverse_views: bool = True,
        length: int | None = None,
        seed: int | None = None,
        cache: SceneCache | None = None,
        keep_smaller: bool = False,
    ) -> None:
        super().__init__(length, seed)
        self.spec = spec = SampleSpec.checked(task, scale, patch, color, degradation, reverse_views)
        self.views, self._cache = checked_grid(views or _DEFAULT_VIEWS), cache or SceneCache()
        self._parts: dict[int, list[_Part]] = {}
        options = reading if isinstance(reading, ReadOptions) else ReadOptions(**reading or {})
        self._scenes, place = list_scenes(data, reference, spec.scale, replace(options, views=self.views))
        first, target = loaded = self._load(0)
        self.has_pairs = target is not None
        if target is None:
            spec.make_batch  # noqa: B018  Refused before the other scenes are read.
        elif scale is None:
            self.spec = replace(spec, scale=max(1, target.size[0] // first.size[0]))
        patch_files = all(scene.is_patch for scene in self._scenes)
        shapes = [self._keep(0, loaded)]
        shapes = shapes * len(self._scenes) if patch_files else shapes + self._preload()
        changes_grid = spec.task.output_grid(self.views) != self.views
        if views is None and not changes_grid:
            self.views = max((shape[:2] for shape in shapes), key=math.prod)  # type: ignore[assignment]
        fits = self._large_enough(shapes, keep_smaller and not changes_grid)
        self._indices, shapes = np.flatnonzero(fits).tolist(), list(compress(shapes, fits))
        self._grids = np.array([shape[:2] for shape in shapes])
        self._areas = np.array([shape[2] * shape[3] for shape in shapes], float)
        self._too_few_views = np.zeros(len(shapes), bool)
        patch, stride = self.spec.patch, max(1, self.spec.patch // 2)
        self.patches_per_epoch = sum(math.prod((n - patch) // stride + 1 for n in shape[2:]) for shape in shapes)
        kind = "patches" if patch_files else "pairs" if self.has_pairs else "light fields"
        self.description = f"crops of {len(shapes)} {kind} in {place}"

    def expect_grids(self, grids: list[Grid]) -> None:
        """Name the grids that `fetch` will be asked for. Scenes that have none of them are then drawn for all."""
        has_grid = np.asarray((self._grids[:, None] >= np.array([self._stored_grid(grid) for grid in grids])).all(2))
        self._too_few_views[:] = ~has_grid.any(1)
        if self._too_few_views.any():
            count, first = int(self._too_few_views.sum()), int(self._too_few_views.argmax())
            self.description += f" ({count} with fewer views)"
            warnings.warn(
                f"{count} of {len(has_grid)} scenes have fewer views than any of grids=, and are trained on with those "
                f"that they have, such as {self._scenes[self._indices[first]]} with {_text(self._grids[first])}",
                stacklevel=2,
            )
        elif missing := [_text(grid) for grid, found in zip(grids, has_grid.T, strict=True) if not any(found)]:
            warnings.warn(
                f"no scene has {' or '.join(missing)} views among the {self.description}; those steps get fewer",
                stacklevel=2,
            )

    def fetch(self, random: BatchRandom, grid: Grid, choice: float = 0.0) -> Callable[[], Batch]:
        """Cut one patch for each row of `random`. Return a function that makes them a batch on its device."""
        spec, grid = self.spec.for_input(grid), self._stored_grid(grid)
        offered = np.minimum(self._grids, grid)
        eligible = (offered == grid).all(1) | self._too_few_views
        areas = self._areas * eligible if eligible.any() else self._areas
        rows, columns = offered[_draw(np.cumsum(areas), choice)].tolist()
        grids = [(rows, columns), spec.task.output_grid((rows, columns)) if self.has_pairs else (rows, columns)]
        shares = np.cumsum(areas * (offered == grids[0]).all(1))
        symmetries = shared_symmetries(grids, same_centre=not spec.task.outputs_views)
        reversible = spec.reverse_views and (spec.task.outputs_views or rows * columns % 2 == 1)
        drawn, on_cuda = [], random.device.type == "cuda"
        for generator in random.generators:
            crops = self._crops(self._indices[_draw(shares, generator.random())], grids, generator)
            if on_cuda:
                crops = [crop.pin_memory() if crop.is_cpu else crop for crop in crops]
            drawn.append((crops, symmetries[generator.integers(len(symmetries))]))

        def finish() -> Batch:
            samples = [
                [transform(x[None].to(random.device, non_blocking=on_cuda), symmetry) for x in crops]
                for crops, symmetry in drawn
            ]
            views, *rest = (torch.cat(column) for column in zip(*samples, strict=True))
            if self.has_pairs:
                return reverse_half((views, *rest), random) if reversible else (views, *rest)
            return spec.batch(Clean(views, rest[0] if rest else None, spec.scale, random), reversible)

        return finish

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what lies in the cache's temporary file, which a spawned worker cannot open."""
        in_memory = {i: parts for i, parts in self._parts.items() if all(self._cache.in_memory(p.get) for p in parts)}
        return vars(self) | {"_parts": in_memory, "_cache": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _cache=SceneCache())

    def _stored_grid(self, grid: Grid) -> Grid:
        return grid if self.has_pairs else self.spec.task.output_grid(grid)

    def _crops(self, index: int, grids: list[Grid], generator: np.random.Generator) -> list[Tensor]:
        parts = self._parts.get(index) or self._prepare(index, self._load(index), may_spill=False)
        tensors, patch = [part.get() for part in parts], self.spec.patch
        lengths = [length // parts[0].scale for length in tensors[0].shape[-2:]]
        if min(lengths) < patch or any(n < wanted for n, wanted in zip(tensors[0].shape, grids[0], strict=False)):
            raise ValueError(f"{self._scenes[index]} is smaller than the other patch files")
        top, left = (int(generator.integers(length - patch + 1)) for length in lengths)
        crops = []
        for tensor, (_, scale), grid in zip(tensors, parts, grids, strict=False):
            views = tensor if tensor.ndim == 2 else tensor[central_slices((tensor.shape[0], tensor.shape[1]), grid)]
            crop = views.narrow(-2, top * scale, patch * scale).narrow(-1, left * scale, patch * scale)
            crops.append(crop.contiguous() if crop.is_cpu else crop)
        return crops

    def _load(self, index: int) -> tuple[LightField, LightField | None]:
        return self._scenes[index].read(self.views, self.spec.task.output_grid(self.views))

    def _prepare(self, index: int, loaded: tuple[LightField, LightField | None], may_spill: bool) -> list[_Part]:
        """Turn a scene into the tensors that patches are cut from, and cache them if there is room."""
        spec, (scene, target) = self.spec, loaded
        convert = rgb_to_luma if (spec.color == "luma" if self.has_pairs else spec.starts_as_luma) else as_rgb
        with naming_file(Path(str(self._scenes[index]))):
            if (target is not None) != self.has_pairs:
                raise ValueError("expected a target for every scene or for none")
            if target is None:
                scene = spec.task.training_scene(scene, spec.scale, spec.named_degradation)
                tensors = [(x, spec.scale) for x in (convert(scene.data), scene.disparity) if x is not None]
            elif (target.grid, target.size) == (
                spec.task.output_grid(scene.grid),
                tuple(spec.scale * n for n in scene.size),
            ):
                tensors = [(convert(scene.data), 1), (convert(target.data), spec.scale)]
            else:
                raise ValueError(f"its target has {target.summary}, which is not {spec.scale} times {scene.summary}")
        if may_spill or self._cache.has_room(sum(tensor.nbytes for tensor, _ in tensors)):
            self._parts[index] = [_Part(self._cache.keep(tensor.detach()), scale) for tensor, scale in tensors]
        return self._parts.get(index) or [_Part(tensor.detach, scale) for tensor, scale in tensors]

    def _keep(self, index: int, loaded: tuple[LightField, LightField | None]) -> tuple[int, ...]:
        """Cache a scene. Return its (U, V, H, W), in the pixels of the model's input."""
        scale = self._prepare(index, loaded, may_spill=True)[0].scale
        rows, columns, _, height, width = self._parts[index][0].get().shape
        return rows, columns, height // scale, width // scale

    def _preload(self) -> list[tuple[int, ...]]:
        """Cache the scenes after the first, and return their shapes."""
        shapes, count = [], len(self._scenes)
        # A caller's dataset need not be safe in threads.
        threads = 2 if all(isinstance(scene, FileScene) for scene in self._scenes) else 1
        with progress_bar("reading", count, unit="scene", initial=1) as bar, ThreadPoolExecutor(threads) as pool:
            try:
                for shape in pool.map(lambda index: self._keep(index, self._load(index)), range(1, count)):
                    shapes.append(shape)
                    bar.update()
            finally:
                pool.shutdown(cancel_futures=True)
        return shapes

    def _large_enough(self, shapes: list[tuple[int, ...]], keep_smaller: bool) -> list[bool]:
        """Tell which scenes have the views and pixels for a patch. If none has the pixels, shrink the patch."""
        asked, grid, fewest = self.spec.patch, self._stored_grid(self.views), self.spec.task.fewest_views
        has_grid = [shape[0] * shape[1] >= fewest and (keep_smaller or shape[:2] == grid) for shape in shapes]
        patch = min(asked, max((min(shape[2:]) for shape in compress(shapes, has_grid)), default=0))
        if not patch:
            raise ValueError(
                f"the scenes have too few views or pixels for {_text(grid)} patches at scale {self.spec.scale}; "
                f"{self._scenes[0]} has {_text(shapes[0])} views"
            )
        if patch < asked:
            warnings.warn(f"the scenes are too small for patch={asked}; using {patch}", stacklevel=3)
            self.spec = replace(self.spec, patch=patch)
        fits = [enough and min(shape[2:]) >= patch for enough, shape in zip(has_grid, shapes, strict=True)]
        if not all(fits):
            warnings.warn(
                f"leaving out {fits.count(False)} scenes, such as {self._scenes[fits.index(False)]}, with too few "
                f"views for this model or too few pixels for patch={patch}",
                stacklevel=3,
            )
        return fits


def _draw(cumulative_shares: np.ndarray, choice: float) -> int:
    return int(np.searchsorted(cumulative_shares, choice * cumulative_shares[-1], "right"))


def _text(grid: Any) -> str:
    return f"{grid[0]}x{grid[1]}"
