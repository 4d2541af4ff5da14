"""Where each input's result goes, and keeping it off the inputs."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from ..utils.paths import as_path, base_name
from .options import Reading


def destinations(inputs: list[Path], out: str, reading: Reading) -> dict[str, Path]:
    """Return each output path with its input."""
    from ..io.dispatch import format_of

    inputs, photographs = list(map(as_path, inputs)), reading.keywords()["grid"] == (1, 1)
    if photographs and any(source.is_dir() for source in inputs):
        inputs = [photo for source in inputs for photo in _photographs(source, alone=len(inputs) == 1)]
    elif len(inputs) == 1:
        return {out: inputs[0]}
    if format_of(out) not in ("folder", None):
        raise ValueError(f"{len(inputs)} inputs need a folder for OUT, got {out}")
    jobs: dict[str, Path] = {}
    taken: dict[str, Path] = {}
    for source, name in zip(inputs, _names(inputs), strict=True):
        if (key := str(name).casefold()) in taken:  # Many file systems ignore case.
            raise ValueError(f"{taken[key]} and {source} would both be written to {name}; run them apart")
        taken[key] = jobs[f"{Path(out, name)}{'.png' if _stays_an_image(source, reading) else os.sep}"] = source
    # One result may lie within another's folder, which is then written first, while it is still empty.
    return dict(sorted(jobs.items(), key=lambda job: len(Path(job[0]).parts)))


def check_inputs_are_kept(sources: Iterable[Path], outputs: Iterable[str]) -> None:
    """Refuse an output that would replace an input, or one of its views, or its true disparity."""
    from ..io.folder import files_read, files_replaced

    replaced = {
        _identity(path): out
        for out in outputs
        for path in ([as_path(out), *files_replaced(as_path(out))] if as_path(out).is_dir() else [as_path(out)])
        if path.exists()
    }
    for source in map(as_path, sources) if replaced else ():
        for path in [source, *files_read(source)] if source.is_dir() else [source]:
            if path.exists() and (out := replaced.get(_identity(path))):
                whole = path == source and path.samefile(as_path(out))
                problem = "is the input itself" if whole else f"would replace {path.name} of the input"
                raise FileExistsError(f"{out} {problem}; choose another path, or lose it with --overwrite")


def _identity(path: Path) -> Path:
    return Path(os.path.normcase(path.resolve()))


def _photographs(source: Path, alone: bool) -> list[Path]:
    from ..io.image import find_images

    try:
        return find_images(source) if source.is_dir() else [source]
    except FileNotFoundError:
        if alone:
            raise
        return [source]  # It fails in its turn, and the others go on.


def _names(inputs: list[Path]) -> list[Path]:
    """Name each result after its input, with the folders, or else the suffix, that tell it from its namesakes."""
    paths = [Path(os.path.abspath(source)) for source in inputs]  # noqa: PTH100
    names = [Path(base_name(path) if path.is_dir() else path.stem) for path in paths]
    for group in _namesakes(names):
        folders = [paths[index].parent.parts for index in group]
        shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of parts, not of letters)
        for index, parts in zip(group, folders, strict=True):
            names[index] = Path(*(part.strip(":\\/") for part in parts[shared:]), names[index])  # "C:\" becomes C.
    for group in _namesakes(names):
        for index in (index for index in group if not paths[index].is_dir()):
            names[index] = names[index].with_name(names[index].name + paths[index].suffix.replace(".", "_"))
    return names


def _namesakes(names: list[Path]) -> list[list[int]]:
    groups = defaultdict(list)
    for index, name in enumerate(names):
        groups[str(name).casefold()].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _stays_an_image(source: Path, reading: Reading) -> bool:
    """A photograph does, and so does a quilt, which its display reads by its name."""
    from ..io.dispatch import format_of
    from ..io.packed import holds_a_grid
    from ..io.quilt import quilt_tiles

    grid = reading.keywords()["grid"]
    if format_of(source) != "image" or reading.layout is not None:
        return False
    if quilt_tiles(source):
        return grid is None and reading.views is None
    return grid == (1, 1) or not holds_a_grid(source)
