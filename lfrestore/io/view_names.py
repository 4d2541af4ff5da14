"""Working out from their names which files of a folder are views, and where each lies in the grid."""

import itertools
import math
import re
from collections import defaultdict
from pathlib import Path

from ..files import visible_entries
from .image import IMAGE_SUFFIXES

OWN_NAME = re.compile(r"view_\d+_\d+\.\w+", re.IGNORECASE)
_CAMERA_COORDINATES = re.compile(r"(_-?\d+\.\d+){2,}_?$")
_NOT_A_VIEW = re.compile(r"(?<![a-z])(depth|disp|disparity|mask)(map)?s?(?![a-z])")


def find_views(folder: Path, grid: tuple[int, int] | None) -> list[list[Path]]:
    """The view files, row by row."""
    numbered = _largest_series(folder)
    numbers = list(numbered.values())
    varying = [index for index, column in enumerate(zip(*numbers, strict=True)) if len(set(column)) > 1]
    if OWN_NAME.fullmatch(next(iter(numbered)).name):
        varying = [0, 1]
    if len(varying) > 2:
        raise ValueError(
            f"{folder}: {len(varying)} numbers vary in names like {min(numbered).name}; expected one or two"
        )
    if len(varying) == 1 and grid is None and _looks_like_row_and_column(min(numbered), varying[0]):
        raise ValueError(
            f"{folder}: names like {min(numbered).name} could be one line of views or a running index; "
            "pass grid=(U, V) (--grid UxV)"
        )
    keys = {path: tuple(values[index] for index in varying) for path, values in numbered.items()}
    files = _complete(folder, keys)
    found = (len({key[0] for key in files}), len({key[1] for key in files})) if len(varying) == 2 else None
    if found and grid and tuple(grid) != found:
        raise ValueError(f"{folder}: the names give a {found[0]}x{found[1]} grid, not {grid}; leave grid= (--grid) out")
    rows, columns = found or grid or (math.isqrt(len(files)),) * 2
    if rows * columns != len(files):
        expected = f"a {rows}x{columns} grid" if grid else "a square grid"
        raise ValueError(f"{folder}: {len(files)} numbered views do not fill {expected}; pass grid=(U, V) (--grid UxV)")
    ordered = [files[key] for key in sorted(files)]
    return [ordered[row * columns : (row + 1) * columns] for row in range(rows)]


def check_no_rival_views(folder: Path, count: int) -> None:
    """Refuse to put `count` views where others would be read in their place."""
    for name, files in _series(folder):
        if name != "view_#_#.png" and len(files) >= count:
            raise FileExistsError(
                f"{folder} holds another light field, in {len(files)} files {name}; choose another folder"
            )


def _series(folder: Path) -> list[tuple[str, dict[Path, list[int]]]]:
    """Sets of images whose names differ only in their numbers, largest first: a pattern, and each file's numbers."""
    series: dict[str, dict[Path, list[int]]] = defaultdict(dict)
    for path in sorted(visible_entries(folder)):
        stem = _CAMERA_COORDINATES.sub("", path.stem.lower())
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file() and re.search(r"\d", stem):
            series[re.sub(r"\d+", "#", stem) + path.suffix.lower()][path] = list(map(int, re.findall(r"\d+", stem)))
    names = [name for name in series if not _NOT_A_VIEW.search(name)] or list(series)
    return sorted(((name, series[name]) for name in names), key=lambda entry: -len(entry[1]))


def _largest_series(folder: Path) -> dict[Path, list[int]]:
    series = _series(folder)
    if not series:
        raise ValueError(f"{folder} holds no views; expected numbered images, such as view_01_01.png")
    if len(series) > 1 and len(series[0][1]) == len(series[1][1]):
        raise ValueError(
            f"{folder}: both {series[0][0]} and {series[1][0]} could be the views; move one set to another folder"
        )
    return series[0][1]


def _looks_like_row_and_column(path: Path, index: int) -> bool:
    """Whether the name's number at `index` stands right beside another of the same width."""
    numbers = list(re.finditer(r"\d+", path.stem))[max(index - 1, 0) : index + 2]
    return any(b.start() - a.end() == 1 and len(a[0]) == len(b[0]) for a, b in itertools.pairwise(numbers))


def _complete(folder: Path, keys: dict[Path, tuple[int, ...]]) -> dict[tuple[int, ...], Path]:
    """The files by their numbers, once it is sure that none is doubled or missing."""
    files: dict[tuple[int, ...], Path] = {}
    for path, key in keys.items():
        if key in files:
            raise ValueError(f"{folder}: {files[key].name} and {path.name} are the same view; remove one")
        files[key] = path
    ranges = [range(min(numbers), max(numbers) + 1) for numbers in zip(*files, strict=True)]
    # A gap shows within one more number than there are files, however far apart their numbers lie.
    for key in itertools.product(*(numbers[: len(files) + 1] for numbers in ranges)):
        if key not in files:
            raise ValueError(f"{folder}: view {', '.join(map(str, key))} is missing from those like {min(keys).name}")
    return files
