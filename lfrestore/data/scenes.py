"""The scenes that patches are cut from, whether they lie in files or in memory."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from ..io.basiclfsr import settings_of_file
from ..io.dispatch import read_light_field
from ..io.options import ReadOptions, naming_file
from ..lightfield import LightField
from ..tasks.base import Grid
from ..utils.paths import PathLike, as_path
from .catalog import find_partners, find_scenes
from .items import as_items, is_path, read_item


class _AtMost(ReadOptions):
    def window(self, grid: Grid, path: Path) -> tuple[slice, slice]:
        assert self.views is not None
        return ReadOptions(_smaller(grid, self.views), self.grid).window(grid, path)


@dataclass(frozen=True)
class FileScene:
    """Hold the path of a scene, and of its target if that is stored."""

    path: Path
    target: Path | None
    options: ReadOptions

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_patch(self) -> bool:
        """Tell whether this is one of the many small files that BasicLFSR cuts for training."""
        return bool(settings_of_file(self.path)) and self.path.stem.isdecimal()

    def read(self, views: Grid, target_views: Grid) -> tuple[LightField, LightField | None]:
        """Read the scene and its target, with at most these central views. A scene with no target gets the latter."""
        options = _AtMost(**vars(self.options))
        if self.target is None:
            return read_light_field(self.path, replace(options, views=target_views)), None
        scene = read_light_field(self.path, replace(options, views=views))
        return scene, read_light_field(self.target, replace(options, views=target_views))


@dataclass(frozen=True)
class MemoryScene:
    """Hold the key of a scene in a caller's collection, and in that of its `targets` if they are apart."""

    items: Any
    targets: Any
    key: Any
    is_patch = False

    def __str__(self) -> str:
        return f"item {self.key!r}"

    def read(self, views: Grid, target_views: Grid) -> tuple[LightField, LightField | None]:
        """Fetch the scene and its target, as `FileScene.read` does."""
        item = self.items[self.key]
        with naming_file(Path(str(self))):
            scene, target = read_item(item if self.targets is None else (item, self.targets[self.key]))
        if target is None:
            return _central(scene, target_views), None
        return _central(scene, views), _central(target, target_views)


Scene = FileScene | MemoryScene


class SceneList(NamedTuple):
    """Hold scenes, and a short name for where they lie."""

    scenes: list[Scene]
    place: str


def list_scenes(data: Any, reference: Any, scale: int | None, options: ReadOptions) -> SceneList:
    """List the training scenes of `data`, each with its target in `reference`. See `PatchDataset` for their forms."""
    items, keys = as_items(data)
    targets, target_keys = (None, keys) if reference is None else as_items(reference)
    if set(keys) != set(target_keys):
        raise ValueError(
            f"expected one reference for each of the {len(keys)} entries of data, in the same order or under the same "
            f"keys; got {len(target_keys)}"
        )
    scenes: list[Scene] = []
    places = []
    for key in keys:
        # A dataset's items are not fetched here: that may be slow.
        path, target = (each[key] if isinstance(each, list | tuple | dict) else None for each in (items, targets))
        if targets is not None and is_path(path) != is_path(target):
            raise ValueError("expected data and reference both as folders, or both as light fields")
        scenes += _in_folder(path, target, scale, options) if is_path(path) else [MemoryScene(items, targets, key)]
        places.append(as_path(path).absolute().name if is_path(path) else "memory")
    return SceneList(scenes, ", ".join(dict.fromkeys(places)))


def _in_folder(path: PathLike, reference: PathLike | None, scale: int | None, options: ReadOptions) -> list[Scene]:
    scenes = find_scenes(path, ("training",), scale=scale, options=options)
    if reference is None:
        return [FileScene(scene.path, None, options) for scene in scenes]
    paired: list[Scene] = []
    targets = find_scenes(reference, ("training",), scale=scale, options=options)
    for scene, target in find_partners(scenes, targets).items():
        if target is None:
            raise ValueError(f"{reference} has no scene named {scene.name}, the target for {scene.path}")
        paired.append(FileScene(scene.path, target.path, options))
    return paired


def _central(scene: LightField, views: Grid) -> LightField:
    return scene.central(_smaller(scene.grid, views)).to("cpu")


def _smaller(first: Grid, second: Grid) -> Grid:
    return min(first[0], second[0]), min(first[1], second[1])
