"""The scenes to score, from files or from memory, and the input and target of each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from ..data.catalog import SceneFile, find_partners, find_scenes
from ..data.items import as_items, is_path, read_item
from ..degradations import Degradation
from ..io.dispatch import read_light_field
from ..io.h5 import stored_low_resolution
from ..io.options import ReadOptions, naming_file
from ..lightfield import LightField, LightFieldLike
from ..ops.color import as_rgb, luma_to_grey
from ..tasks import Task
from ..utils.paths import PathLike
from .protocol import BenchmarkOptions, EvaluatedModel

Data: TypeAlias = PathLike | LightFieldLike | Dataset[Any] | Sequence[Any] | Mapping[str, Any]

_DEGRADED_PAIRS = "a degradation makes inputs from clean scenes, in place of reference= (--reference) or stored pairs"


@dataclass(frozen=True)
class SceneInMemory(SceneFile):
    """A scene that `get` returns, as a light field or an (input, target) pair. Its `path` only names it in errors."""

    get: Callable[[], Any] = field(compare=False)
    is_luma: bool = False


class Pair(NamedTuple):
    """A scene's input, (U, V, C, H, W), its target, and the bit depth that it was stored in."""

    views: Tensor
    target: Tensor
    bits: int | None


@dataclass(frozen=True)
class SceneSet:
    """The scenes to score, each with its target's scene if that is apart. `notes` name what was passed over."""

    scenes: list[SceneFile]
    references: dict[SceneFile, SceneFile | None] | None
    task: Task
    scale: int
    options: ReadOptions
    seed: int
    degradation: Degradation | None = None
    has_targets: bool = True
    notes: list[str] = field(default_factory=list)

    @classmethod
    def find(
        cls,
        data: Data,
        reference: Data | None,
        ready: list[EvaluatedModel],
        views: tuple[int, int] | None,
        seed: int,
        reading: dict[str, Any],
        splits: tuple[str, ...] = ("test",),
    ) -> "SceneSet":
        """List the scenes of `data` for the task, scale and degradation of the `ready` models."""
        task, scale, degradation = ready[0].task, ready[0].spec.scale or 1, ready[0].degradation
        if reference is not None and not task.outputs_views:
            raise ValueError("a true disparity is read from beside the views; leave reference= (--reference) out")
        # Light fields in memory have the views that their user chose.
        default = task.test_views if _names_files(data) else None
        views = views or next((each.spec.grid for each in ready if each.spec.grid), default)
        if views is None and task.given_views(task.test_views or (5, 5)) is not None:
            views = task.test_views  # A dense scene does not say which of its views are given.
        task = task.with_grids(views=views)
        if views is not None:
            task.output_grid(views)  # Refused once, and not for each scene.
        options = (BenchmarkOptions if task.test_views else ReadOptions)(views, **reading)
        notes: list[str] = []
        find = partial(list_scenes, splits=splits, scale=scale, options=options, note=notes.append)
        scenes = find(data)
        paired = reference is not None or (
            isinstance(scenes[0], SceneInMemory) and read_item(scenes[0].get())[1] is not None
        )
        if not paired:
            task.batch_maker(scale, degradation)  # Refused once, and not for each scene.
        elif degradation is not None:
            raise ValueError(_DEGRADED_PAIRS)
        references = None if reference is None else find_partners(scenes, find(reference), notes.append)
        has_targets = paired or task.has_targets(degradation)
        return cls(scenes, references, task, scale, options, seed, degradation, has_targets, [*dict.fromkeys(notes)])

    def read(self, scene: SceneFile) -> Pair:
        """Read a scene's input and target: as they are stored, or else as the task makes them."""
        partner = None if self.references is None else self.references[scene]
        if self.references is not None and partner is None:
            raise ValueError(f"the reference folder has no scene named {scene.name}")
        first, second = self._load(scene, as_input=partner is not None)
        if partner is not None:
            second, _ = self._load(partner, as_input=False)
        if second is not None:
            if self.degradation is not None:
                raise ValueError(_DEGRADED_PAIRS)
            views, target = first.data, second.data
        elif (small := self._stored_input(scene)) is not None:
            views, target = small.data, first.data
        else:
            with naming_file(scene.path):
                views, target = self.task.test_pair(first, self.scale, self.seed, self.degradation)
        if self.task.outputs_views and views.shape[2] != target.shape[2]:
            views, target = as_rgb(views), as_rgb(target)
        if target.shape != (expected := self.task.output_shape((1, *views.shape), self.scale)[1:]):
            raise ValueError(
                f"{(partner or scene).path}: at x{self.scale} an input of shape {tuple(views.shape)} needs a target "
                f"of {expected}, got {tuple(target.shape)}"
            )
        return Pair(views, target, first.bits)

    def _stored_input(self, scene: SceneFile) -> LightField | None:
        applies = self.task.upsamples and self.degradation is None and not isinstance(scene, SceneInMemory)
        return stored_low_resolution(scene.path, self.options) if applies else None

    def _load(self, scene: SceneFile, as_input: bool) -> tuple[LightField, LightField | None]:
        """Read a light field, with the input's views or the output's, and its target if it comes with one."""
        views = self.options.views
        for_output = replace(self.options, views=views and self.task.output_grid(views))
        if not isinstance(scene, SceneInMemory):
            return read_light_field(scene.path, self.options if as_input else for_output), None
        first, second = read_item(scene.get())
        if second is None:
            return _prepared(first, scene, self.options if as_input else for_output), None
        return _prepared(first, scene, self.options), _prepared(second, scene, for_output)


def _prepared(light_field: LightField, scene: SceneInMemory, options: ReadOptions) -> LightField:
    """Make a light field from memory what reading a file would give."""
    light_field.check_values()
    light_field = light_field[options.window(light_field.grid, scene.path)].to("cpu")
    views = light_field.data.detach()
    return replace(light_field, data=luma_to_grey(views) if scene.is_luma else views)


def list_scenes(data: Data, **search: Any) -> list[SceneFile]:
    """List the scenes of anything that `evaluate` takes as data. `search` has the keywords of `find_scenes`."""
    if is_path(data):
        return find_scenes(data, **search)
    items, keys = as_items(data)
    is_plain = isinstance(items, list | tuple | Mapping | Tensor | np.ndarray)
    dataset, is_luma = "data" if is_plain else type(items).__name__, getattr(items, "luma", False) is True
    scenes: list[SceneFile] = []
    for key in keys:
        if is_plain and is_path(items[key]):
            scenes += find_scenes(items[key], **search)
        else:
            place = Path(f"{dataset}[{key!r}]")
            scenes.append(SceneInMemory(dataset, str(key), place, partial(items.__getitem__, key), is_luma))
    (twice, count), *_ = Counter(f"{scene.dataset}/{scene.name}" for scene in scenes).most_common(1)
    if count > 1:
        raise ValueError(f"{count} scenes would be scored as {twice}; rename a folder, or score them apart")
    return scenes


def _names_files(data: Data) -> bool:
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    return any(map(is_path, parts))
