"""The scenes to score, from files or from memory, and the input and target of each."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from torch import Tensor
from torch.utils.data import Dataset

from ..data.catalog import SceneFile, find_partners, find_scenes
from ..degradations import Degradation
from ..io.dispatch import read_light_field
from ..io.h5 import stored_low_resolution
from ..io.options import ReadOptions, named
from ..lightfield import LightField, LightFieldLike, as_disparity_map, as_light_field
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
        options = (BenchmarkOptions if task.test_views else ReadOptions)(views, **reading)
        notes: list[str] = []
        find = partial(list_scenes, splits=splits, scale=scale, options=options, note=notes.append)
        scenes = find(data)
        paired = reference is not None or (isinstance(scenes[0], SceneInMemory) and _is_pair(scenes[0].get()))
        if not paired:
            task.batch_maker(scale, degradation)  # Refused once, and not for each scene.
        elif degradation is not None:
            raise ValueError(_DEGRADED_PAIRS)
        references = None if reference is None else find_partners(scenes, find(reference), notes.append)
        has_targets = paired or task.has_targets(degradation)
        return cls(scenes, references, task, scale, options, seed, degradation, has_targets, [*dict.fromkeys(notes)])

    def read(self, scene: SceneFile) -> Pair:
        """Read a scene's input and target: as they are stored, or else as the task makes them."""
        stored = scene.get() if isinstance(scene, SceneInMemory) else None
        partner = None if self.references is None else self.references[scene]
        if self.references is not None and partner is None:
            raise ValueError(f"the reference folder has no scene named {scene.name}")
        if partner is not None:
            first = self._load(scene, stored, self.options)
            views, target = first.data, self._load(partner, None, self._output_options).data
        elif _is_pair(stored):
            if self.degradation is not None:
                raise ValueError(_DEGRADED_PAIRS)
            first = self._load(scene, stored[0], self.options)
            views = first.data
            if self.task.outputs_views:
                target = self._load(scene, stored[1], self._output_options).data
            else:
                target = as_disparity_map(stored[1])
        else:
            first = self._load(scene, stored, self._output_options)
            if (small := self._stored_input(scene)) is not None:
                views, target = small.data, first.data
            else:
                with named(scene.path):
                    views, target = self.task.test_pair(first, self.scale, self.seed, self.degradation)
        if self.task.outputs_views and views.shape[2] != target.shape[2]:
            views, target = as_rgb(views), as_rgb(target)
        if target.shape != (expected := self.task.output_shape((1, *views.shape), self.scale)[1:]):
            raise ValueError(
                f"{(partner or scene).path}: at x{self.scale} an input of shape {tuple(views.shape)} needs a target "
                f"of {expected}, got {tuple(target.shape)}"
            )
        return Pair(views, target, first.bits)

    @property
    def _output_options(self) -> ReadOptions:
        views = self.options.views
        return replace(self.options, views=views and self.task.output_grid(views))

    def _stored_input(self, scene: SceneFile) -> LightField | None:
        applies = self.task.upsamples and self.degradation is None and not isinstance(scene, SceneInMemory)
        return stored_low_resolution(scene.path, self.options) if applies else None

    def _load(self, scene: SceneFile, value: Any, options: ReadOptions) -> LightField:
        if not isinstance(scene, SceneInMemory):
            return read_light_field(scene.path, options)
        value = scene.get() if value is None else value
        # A `TensorDataset` wraps even a single tensor in a tuple.
        light_field = as_light_field(value[0] if isinstance(value, tuple) and len(value) == 1 else value).to("cpu")
        light_field.check_values()
        light_field = light_field[options.window(light_field.grid, scene.path)]
        views = light_field.data.detach()
        return replace(light_field, data=luma_to_grey(views) if scene.is_luma else views)


def list_scenes(data: Data, **search: Any) -> list[SceneFile]:
    """List the scenes of anything that `evaluate` takes as data. `search` has the keywords of `find_scenes`."""
    if isinstance(data, str | os.PathLike):
        return find_scenes(data, **search)
    if isinstance(data, LightField | Tensor | np.ndarray):
        data = list(data) if getattr(data, "ndim", 0) == 6 else [data]  # type: ignore[arg-type]
    if not (hasattr(data, "__getitem__") and hasattr(data, "__len__")):
        raise ValueError(
            "expected a folder, a light field, a list or dict of them, or a Dataset with a length; "
            f"got {type(data).__name__}"
        )
    held: Any = data
    is_plain = isinstance(held, list | tuple | Mapping)
    dataset, scenes = "data" if is_plain else type(held).__name__, []
    for key in held if isinstance(held, Mapping) else range(len(held)):
        if is_plain and isinstance(held[key], str | os.PathLike):
            scenes += find_scenes(held[key], **search)
        else:
            get, is_luma = partial(held.__getitem__, key), getattr(held, "luma", False) is True
            scenes.append(SceneInMemory(dataset, str(key), Path(f"{dataset}[{key!r}]"), get, is_luma))
    if not scenes:
        raise ValueError(f"expected at least one scene, got an empty {type(data).__name__}")
    (twice, count), *_ = Counter(f"{scene.dataset}/{scene.name}" for scene in scenes).most_common(1)
    if count > 1:
        raise ValueError(f"{count} scenes would be scored as {twice}; rename a folder, or score them apart")
    return scenes


def _names_files(data: Data) -> bool:
    parts = data.values() if isinstance(data, Mapping) else data if isinstance(data, list | tuple) else [data]
    return any(isinstance(part, str | os.PathLike) for part in parts)


def _is_pair(item: Any) -> TypeGuard[Sequence[Any]]:
    return isinstance(item, tuple | list) and len(item) >= 2
