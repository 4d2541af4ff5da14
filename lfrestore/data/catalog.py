"""Finding the scenes of a data set: BasicLFSR's folders, or any tree of light fields that `load` reads."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..io.basiclfsr import folder_settings
from ..io.dispatch import RAW_SUFFIXES, check_source, format_of
from ..io.options import ReadOptions
from ..io.packed import holds_a_grid
from ..io.view_names import is_side_file, view_count
from ..utils.paths import PathLike, visible_entries

_SPLITS = {
    "test": ("test", "testing"),
    "training": ("training", "train"),
    "inference": ("inference",),
    "validation": ("validation", "val"),
}
_SPLIT_NAMES = {name for names in _SPLITS.values() for name in names}
_DEEPEST, _MOST_NAMED = 6, 8


@dataclass(frozen=True)
class SceneFile:
    """Name one scene of a data set.

    Attributes:
        dataset: the set that it belongs to, such as "HCI_old".
        name: its file or folder name, without the suffix.
        path: what `load` reads it from.
    """

    dataset: str
    name: str
    path: Path


def find_scenes(
    root: PathLike,
    splits: tuple[str, ...] = ("test",),
    *,
    scale: int | None = None,
    options: ReadOptions | None = None,
    note: Callable[[str], object] = warnings.warn,
) -> list[SceneFile]:
    """List the scenes at or below `root`, in a fixed order.

    A folder in which nothing is found is listed as a scene, so that loading it fails and is noticed.

    Args:
        root: a data set's folder, or one scene.
        splits: where a folder has `test/`, `training/` and the like, only the first of these that it has is searched.
        scale: picks among the folders that BasicLFSR generates, such as `SR_5x5_4x`.
        options: how files are read. Its `views` also pick among those folders.
        note: is called with a sentence about each folder that is skipped.

    Raises:
        FileNotFoundError: `root` does not exist.
        ValueError: it holds no scenes.

    Example:
        >>> [scene.name for scene in find_scenes("datasets/HCI_old")]  # doctest: +SKIP
        ['buddha', 'monasRoom']
    """
    root = check_source(root).absolute()
    search = _Search([name for split in splits for name in _SPLITS[split]], scale, options or ReadOptions(), note)
    if (root / "datasets").is_dir():
        search.name_neighbours(root / "datasets", [root / "datasets"])
        root = root / "datasets"
    paths = list(search.under(root, 0))
    if not paths or (paths == [root] and root.is_dir() and view_count(root) == 0):
        raise ValueError(f"{root} holds no {splits[0]} scenes; expected <set>/<scene>, as files or folders of views")
    scenes = [SceneFile(_dataset(path, root), path.name if path.is_dir() else path.stem, path) for path in paths]
    counts = Counter((scene.dataset, scene.name) for scene in scenes)
    return [s if counts[s.dataset, s.name] == 1 else SceneFile(s.dataset, s.path.name, s.path) for s in scenes]


def find_partners(
    scenes: list[SceneFile], partners: list[SceneFile], note: Callable[[str], object] = warnings.warn
) -> dict[SceneFile, SceneFile | None]:
    """Find each scene's namesake: in the set of the same name, or anywhere if both sides have one set.

    `note` is told of the partners that are left over.
    """
    one_set = len({scene.dataset for scene in scenes}) == len({scene.dataset for scene in partners}) == 1
    if len(scenes) == len(partners) == 1:
        return {scenes[0]: partners[0]}
    by_name = {(one_set or partner.dataset, partner.name): partner for partner in partners}
    pairs = {scene: by_name.get((one_set or scene.dataset, scene.name)) for scene in scenes}
    taken = set(pairs.values())
    if unused := [f"{partner.dataset}/{partner.name}" for partner in partners if partner not in taken]:
        note(f"{len(unused)} of {len(partners)} references have no input, and are left out: {first_few(unused)}")
    return pairs


def is_in_test_split(scene: SceneFile, root: PathLike) -> bool:
    """Tell whether `scene` lies in a test folder below `root`, and not in one that `root` itself names."""
    root = check_source(root).absolute()
    folders = scene.path.relative_to(root).parts[:-1] if scene.path.is_relative_to(root) else ()
    return any(folder.lower() in _SPLITS["test"] for folder in folders)


def first_few(names: list[str]) -> str:
    """Join the first names with commas, and count the rest."""
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest} more" if rest > 0 else "")


@dataclass(frozen=True)
class _Search:
    splits: list[str]
    scale: int | None
    options: ReadOptions
    note: Callable[[str], object]

    def under(self, path: Path, depth: int) -> Iterator[Path]:
        if not path.is_dir() or depth > _DEEPEST:
            yield path
            return
        entries = sorted(entry for entry in visible_entries(path) if not entry.name.startswith("__"))
        folders = [entry for entry in entries if entry.is_dir()]
        if (narrowed := self._narrowed(path, entries)) is not None:
            for folder in narrowed:
                yield from self.under(folder, depth + 1)
            return
        images = [entry for entry in entries if format_of(entry) == "image"]
        files = [entry for entry in entries if _is_array_file(entry) or not entry.exists()]
        packed = self._holds_packed(images)
        if self._is_scene(path):
            yield path
            return
        if packed and self.options.layout is None and self.options.grid is None:
            images = list(filter(holds_a_grid, images))
        elif not packed and folders + files:
            images = []  # Thumbnails.
        if not folders + files + images:
            yield path
        for entry in sorted(folders + files + images):
            yield from self.under(entry, depth + 1)

    def name_neighbours(self, taken: Path, rivals: list[Path]) -> None:
        """Name whatever beside `taken` could hold scenes, but for the `rivals` that it was chosen from."""
        entries = sorted(e for e in visible_entries(taken.parent) if e not in rivals and not e.name.startswith("__"))
        beside = [
            entry.name
            for entry in entries
            if entry.is_dir() or _is_array_file(entry) or (format_of(entry) == "image" and self._holds_packed([entry]))
        ]
        if beside:
            self.note(f"only {taken} counts, and not {first_few(beside)} beside it")

    def _holds_packed(self, images: list[Path]) -> bool:
        return self.options.layout is not None or self.options.grid == (1, 1) or any(map(holds_a_grid, images))

    def _is_scene(self, folder: Path) -> bool:
        """Whether its views outnumber whatever else in it could be a scene."""
        entries = list(visible_entries(folder))
        images = [entry for entry in entries if format_of(entry) == "image"]
        others = sum(entry.is_dir() or (_is_array_file(entry) and not is_side_file(entry)) for entry in entries)
        views = 0 if not images or self._holds_packed(images) else view_count(folder)
        return views >= max(2, others) or (views == len(images) == 1 and not others)

    def _narrowed(self, parent: Path, entries: list[Path]) -> list[Path] | None:
        """The one folder that counts among splits or generated folders, or None if these are neither."""
        folders = [entry for entry in entries if entry.is_dir()]
        splits = {f.name.lower(): f for f in folders if f.name.lower() in _SPLIT_NAMES and not self._is_scene(f)}
        if splits:
            taken = [splits[name] for name in self.splits if name in splits][:1]
            if taken:
                self.name_neighbours(taken[0], list(splits.values()))
            else:
                self.note(f"passing over {parent}, which has no {self.splits[0]} folder")
            return taken
        generated = {folder: found for folder in folders if (found := folder_settings(folder.name))}
        if not generated:
            return None
        grid = self.options.views or (5, 5)
        fitting = [
            folder
            for folder, (held, scale) in generated.items()
            if scale in (None, self.scale) and held[0] >= grid[0] and held[1] >= grid[1]
        ]
        if not fitting:
            held = ", ".join(folder.name for folder in generated)
            raise ValueError(f"{parent} has nothing for {grid[0]}x{grid[1]} views at x{self.scale}; it holds {held}")
        smallest = min(fitting, key=lambda folder: generated[folder][0])
        self.name_neighbours(smallest, list(generated))
        return [smallest]


def _is_array_file(path: Path) -> bool:
    return format_of(path) in ("h5", "mat", "npy", "npz") or path.suffix.lower() in RAW_SUFFIXES


def _dataset(scene: Path, root: Path) -> str:
    def names_a_set(part: str) -> bool:
        return part.lower() not in _SPLIT_NAMES and folder_settings(part) is None

    below = [part for part in scene.relative_to(root).parts[:-1] if names_a_set(part)]
    above = [part for part in scene.parent.resolve().parts[1:] if names_a_set(part)]
    return "/".join(below or above[-1:]) or "data"
