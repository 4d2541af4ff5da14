"""Training batches from light fields in files."""

import math
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..geometry.disparity import disparity_or_estimate
from ..geometry.orientation import reorder_by_depth
from ..io.basiclfsr import settings_of_file
from ..io.dispatch import read_light_field
from ..io.options import ReadOptions
from ..ops import rgb_to_luma
from ..ops.color import as_rgb
from ..ops.symmetry import transform, usable_symmetries
from ..tasks import Batch, Clean
from ..utils.axes import central_slices
from ..utils.progress import progress_bar
from ..utils.random import BatchRandom
from .cache import SceneCache
from .catalog import SceneFile, find_partners, find_scenes
from .sources import Grid, SampleSpec, half_reversed


class _Part(NamedTuple):
    """One tensor of a scene, and its pixels for each of the model's input."""

    get: Callable[[], Tensor]
    scale: int


class _AtMost(ReadOptions):
    def window(self, grid: Grid, path: Path) -> tuple[slice, slice]:
        assert self.views is not None
        views = min(grid[0], self.views[0]), min(grid[1], self.views[1])
        return ReadOptions(views, self.grid).window(grid, path)


class FileSource:
    """Random crops, turned and reflected, of the scenes under `path`, or of those and their `reference` targets.

    Scenes are read once, at the start, and those that have a step's grid are drawn in proportion to their area. So are
    those that have none of the run's `grids`, with the views that they do have. BasicLFSR's patch files, which are many
    and all of one size, are read as they are drawn.
    """

    def __init__(
        self,
        order: SampleSpec,
        path: Path,
        reference: Path | None,
        options: ReadOptions,
        grids: list[Grid],
        store: SceneCache,
    ) -> None:
        self.order, self.store = order, store
        self.make_batch = order.make_batch if reference is None else None
        widest = max(rows for rows, _ in grids), max(columns for _, columns in grids)
        self.options = replace(_AtMost(**vars(options)), views=widest)
        scenes = find_scenes(path, ("training",), scale=order.scale, options=options)
        self.targets: dict[SceneFile, SceneFile | None] = {}
        if reference is not None:
            self.targets = find_partners(
                scenes, find_scenes(reference, ("training",), scale=order.scale, options=options)
            )
            if unpaired := [scene for scene in scenes if self.targets[scene] is None]:
                raise ValueError(
                    f"{reference} has no scene named {unpaired[0].name}, the target for {unpaired[0].path}"
                )
        self._parts: dict[SceneFile, list[_Part]] = {}
        patch_files = all(settings_of_file(scene.path) and scene.name.isdecimal() for scene in scenes)
        shapes = self._preloaded(scenes[:1]) * len(scenes) if patch_files else self._preloaded(scenes)
        self.scenes, shapes = self._large_enough(scenes, shapes, widest)
        self.grids = np.array([shape[:2] for shape in shapes])
        self.areas = np.array([shape[2] * shape[3] for shape in shapes], float)
        # As BasicLFSR cuts them, one every half a patch.
        stride = max(1, self.patch // 2)
        self.patches_an_epoch = sum(math.prod((n - self.patch) // stride + 1 for n in shape[2:]) for shape in shapes)
        kind = "patches" if patch_files else "light fields" if reference is None else "pairs"
        self.description = f"crops of {len(self.scenes)} {kind} in {path.absolute().name}"
        has_grid = np.asarray((self.grids[:, None] >= np.array(grids)).all(2))
        self.too_few_views = ~has_grid.any(1)
        if self.too_few_views.any():
            count, first = int(self.too_few_views.sum()), int(self.too_few_views.argmax())
            self.description += f" ({count} with fewer views)"
            warnings.warn(
                f"{count} of {len(self.scenes)} scenes have fewer views than any of grids=, and are trained on with "
                f"those that they have, such as {self.scenes[first].path} with {_named(shapes[first][:2])}",
                stacklevel=2,
            )
        elif missing := [_named(grid) for grid, found in zip(grids, has_grid.T, strict=True) if not any(found)]:
            warnings.warn(f"no scene in {path} has {' or '.join(missing)} views; those steps get fewer", stacklevel=2)

    def fetch(self, dice: BatchRandom, grid: Grid, choice: float) -> Callable[[], Batch]:
        """Read a batch of at most `grid` views. `choice`, from 0 to 1, picks among the grids that scenes can give."""
        offered = np.minimum(self.grids, grid)
        eligible = (offered == grid).all(1) | self.too_few_views
        areas = self.areas * eligible if eligible.any() else self.areas
        rows, columns = offered[_drawn(np.cumsum(areas), choice)].tolist()
        grid = rows, columns
        shares = np.cumsum(areas * (offered == grid).all(1))
        has_disparity = self.order.spec.task == "disparity"
        symmetries = usable_symmetries(grid, same_grid=True, same_centre=has_disparity)
        reversible = self.order.reverse_views and not (has_disparity and grid[0] * grid[1] % 2 == 0)
        drawn, on_cuda = [], dice.device.type == "cuda"
        for random in dice.generators:
            scene = self.scenes[_drawn(shares, random.random())]
            crops = self._crops(scene, grid, random)
            if on_cuda:
                crops = [crop.pin_memory() if crop.is_cpu else crop for crop in crops]
            drawn.append((crops, symmetries[random.integers(len(symmetries))]))

        def finish() -> Batch:
            samples = [
                [transform(x[None].to(dice.device, non_blocking=on_cuda), turn) for x in crops] for crops, turn in drawn
            ]
            views, *rest = (torch.cat(column) for column in zip(*samples, strict=True))
            if self.make_batch is None:
                batch: Batch = views, rest[0]
            else:
                batch = self.make_batch(Clean(views, rest[0] if rest else None, self.order.scale, dice))
            return half_reversed(batch, dice) if reversible else batch

        return finish

    def _crops(self, scene: SceneFile, grid: Grid, random: np.random.Generator) -> list[Tensor]:
        parts = self._parts.get(scene) or self._read(scene, may_spill=False)
        tensors = [part.get() for part in parts]
        lengths = [length // parts[0].scale for length in tensors[0].shape[-2:]]
        if min(lengths) < self.patch or any(n < wanted for n, wanted in zip(tensors[0].shape, grid, strict=False)):
            raise ValueError(f"{scene.path} is smaller than the other patch files")
        top, left = (int(random.integers(length - self.patch + 1)) for length in lengths)
        crops = []
        for tensor, (_, scale) in zip(tensors, parts, strict=True):
            views = tensor if tensor.ndim == 2 else tensor[central_slices((tensor.shape[0], tensor.shape[1]), grid)]
            crop = views.narrow(-2, top * scale, self.patch * scale).narrow(-1, left * scale, self.patch * scale)
            crops.append(crop.contiguous() if crop.is_cpu else crop)
        return crops

    def _read(self, scene: SceneFile, may_spill: bool) -> list[_Part]:
        def in_model_colors(views: Tensor) -> Tensor:
            return rgb_to_luma(views) if self.order.luma else as_rgb(views)

        light_field, scale = read_light_field(scene.path, self.options), self.order.scale
        tensors = [(in_model_colors(light_field.data), scale)]
        if (partner := self.targets.get(scene)) is not None:
            target = read_light_field(partner.path, self.options)
            if (target.grid, target.size) != (light_field.grid, tuple(scale * n for n in light_field.size)):
                raise ValueError(
                    f"{partner.path} has {target.summary}, "
                    f"which is not {scale} times {scene.path}'s {light_field.summary}"
                )
            tensors = [(tensors[0][0], 1), (in_model_colors(target.data), scale)]
        elif self.order.spec.task == "disparity":
            if (truth := light_field.true_disparity) is None or not truth.isfinite().all():
                raise ValueError(f"{scene.path} has no complete true disparity to learn from")
            tensors.append((truth.float(), scale))
        elif self.order.spec.task == "underwater":
            ordered, _ = reorder_by_depth(light_field)
            tensors = [(in_model_colors(ordered.data), scale), (disparity_or_estimate(ordered), scale)]
        if may_spill or self.store.has_room(sum(tensor.nbytes for tensor, _ in tensors)):
            self._parts[scene] = [_Part(self.store.keep(tensor), factor) for tensor, factor in tensors]
        return self._parts.get(scene) or [_Part(tensor.detach, factor) for tensor, factor in tensors]

    def _preloaded(self, scenes: list[SceneFile]) -> list[tuple[int, ...]]:
        """Each scene's (U, V, H, W), in the model's input pixels."""
        shapes: list[tuple[int, ...]] = []
        with progress_bar("reading", len(scenes), unit="scene") as bar, ThreadPoolExecutor(2) as pool:
            try:
                for (get, scale), *_rest in pool.map(lambda scene: self._read(scene, may_spill=True), scenes):
                    rows, columns, _, height, width = get().shape
                    shapes.append((rows, columns, height // scale, width // scale))
                    bar.update()
            finally:
                pool.shutdown(cancel_futures=True)
        return shapes

    def _large_enough(
        self, scenes: list[SceneFile], shapes: list[tuple[int, ...]], widest: Grid
    ) -> tuple[list[SceneFile], list[tuple[int, ...]]]:
        """Leave out the scenes that cannot fill a patch or a fixed grid. If none fills the patch, it shrinks."""
        spec = self.order.spec
        fewest = 2 if spec.task == "disparity" else 1
        has_grid = [shape[:2] == widest if spec.grid else shape[0] * shape[1] >= fewest for shape in shapes]
        self.patch = min(self.order.patch, max((min(shape[2:]) for shape in compress(shapes, has_grid)), default=0))
        if self.patch < (spec.patch or 1):
            raise ValueError(f"the scenes, such as {scenes[0].path}, have too few views or pixels for this model")
        if self.patch < self.order.patch:
            warnings.warn(f"the scenes are too small for patch={self.order.patch}; using {self.patch}", stacklevel=2)
        fits = [enough and min(shape[2:]) >= self.patch for enough, shape in zip(has_grid, shapes, strict=True)]
        if not all(fits):
            warnings.warn(
                f"leaving out {fits.count(False)} scenes, such as {scenes[fits.index(False)].path}, with too few views "
                f"for this model or too few pixels for patch={self.patch}",
                stacklevel=2,
            )
        return list(compress(scenes, fits)), list(compress(shapes, fits))


def _drawn(cumulative_shares: np.ndarray, choice: float) -> int:
    return int(np.searchsorted(cumulative_shares, choice * cumulative_shares[-1], "right"))


def _named(grid: tuple[int, ...]) -> str:
    return f"{grid[0]}x{grid[1]}"
