"""Working out from their names which files of a folder are views, and where each lies in the grid."""

import itertools
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

from ..axes import grid_of_count
from ..files import visible_entries
from .image import IMAGE_SUFFIXES
from .options import named

OWN_NAME = re.compile(r"view_\d+_\d+\.\w+", re.IGNORECASE)
_CAMERA_COORDINATES = re.compile(r"([_ ,]+[-+]?\d+\.\d+(e[-+]?\d+)?){2,}_?$")
_NOT_A_VIEW = re.compile(r"(?<![a-z])(gt)?(depth|disp|disparity|mask|normal)(map)?s?(?![a-z])")
_NUMBER = re.compile(r"(?:(?<=_)-)?\d+")
_COLUMN_FIRST = re.compile(r"(?<![a-z])(col|column|c|x|v)[_-]?\d+[_ -]*(row|r|y|u)[_-]?\d")

Series = dict[Path, list[int]]  # Files whose names differ only in their numbers and suffixes, with those numbers.


def find_views(folder: Path, grid: tuple[int, int] | None, stated: tuple[int, int] | None) -> list[list[Path]]:
    """The view files, row by row. A running index fills the caller's `grid`, or the one `stated` in the folder."""
    with named(folder):
        numbered = _largest_series(folder)
        example = min(numbered)
        varying = [index for index, column in enumerate(zip(*numbered.values(), strict=True)) if len(set(column)) > 1]
        if OWN_NAME.fullmatch(example.name):
            varying = [0, 1]
        varying = _without_trailing_coordinates(numbered, varying)
        if len(varying) > 2:
            raise ValueError(f"{len(varying)} numbers vary in names like {example.name}; expected one or two")
        if len(varying) == 1 and not (grid or stated) and _looks_like_row_and_column(example, varying[0]):
            raise ValueError(
                f"names like {example.name} could be one line of views or a running index; "
                "pass grid=(U, V) (--grid UxV)"
            )
        if len(varying) == 2 and _COLUMN_FIRST.search(example.stem.lower()):
            varying.reverse()
        files = _by_place({path: tuple(values[index] for index in varying) for path, values in numbered.items()})
        # With its grid given, a running index may skip, as that of the central views of a larger grid does.
        if len(varying) == 2 or grid is None or grid[0] * grid[1] != len(files):
            _check_complete(files)
        if len(varying) == 2:
            rows, columns = (len(set(numbers)) for numbers in zip(*files, strict=True))
            if grid is None and math.isqrt(columns) ** 2 == columns > 9 and not OWN_NAME.match(example.name):
                raise ValueError(
                    f"names like {example.name} could be {rows} light fields of {columns} views; give each a folder, "
                    f"or pass grid=({rows}, {columns}) (--grid {rows}x{columns})"
                )
        else:
            rows, columns = grid_of_count(len(files), grid or stated)
    ordered = [files[key] for key in sorted(files)]
    return [ordered[row * columns : (row + 1) * columns] for row in range(rows)]


def check_no_rival_views(folder: Path, count: int) -> None:
    """Refuse to put `count` views where others would be read in their place, or along with them."""
    for name, files in _series(folder):
        rivals = [path for path in files if name != "view_#_#" or path.suffix != ".png"]
        if len(rivals) >= (1 if name == "view_#_#" else count):
            raise FileExistsError(
                f"{folder} holds another light field, in {len(rivals)} files like {rivals[0].name}; "
                "choose another folder"
            )


def view_count(folder: Path) -> int:
    """How many files of `folder` would be taken for its views."""
    return max((len(files) for _, files in _series(folder)), default=0)


def _series(folder: Path) -> list[tuple[str, Series]]:
    """Each series with its pattern, largest first."""
    series: dict[str, Series] = defaultdict(dict)
    for path in sorted(visible_entries(folder)):
        stem = _CAMERA_COORDINATES.sub("", path.stem.lower())
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir() and re.search(r"\d", stem):
            series[_NUMBER.sub("#", stem)][path] = list(map(int, _NUMBER.findall(stem)))
    names = [name for name in series if not _NOT_A_VIEW.search(name)]
    if all(len(series[name]) == 1 for name in names):  # The scene itself may be called "mask".
        names = list(series)
    return sorted(((name, series[name]) for name in names), key=lambda entry: -len(entry[1]))


def _largest_series(folder: Path) -> Series:
    series = _series(folder)
    if not series:
        raise ValueError("it holds no views; expected numbered images, such as view_01_01.png")
    if len(series) > 1 and len(series[0][1]) == len(series[1][1]):
        first, second = (min(files).name for _, files in series[:2])
        raise ValueError(f"files like {first} and like {second} could be the views; move one set to another folder")
    return _without_centre_copy(series[0][1])


def _without_centre_copy(files: Series) -> Series:
    """People keep the centre view in a second format, as a preview."""
    suffixes = Counter(path.suffix.lower() for path in files)
    strays = [path for path in files if suffixes[path.suffix.lower()] == 1]
    if len(strays) != 1 or len(files) < 3:
        return files
    others = {path: numbers for path, numbers in files.items() if path != strays[0]}
    return others if sorted(others.values())[len(others) // 2] == files[strays[0]] else files


def _without_trailing_coordinates(files: Series, varying: list[int]) -> list[int]:
    """Where three numbers or more vary, the first one or two may place the views, and the rest their cameras."""
    for count in (1, 2) if len(varying) > 2 else ():
        places = {tuple(numbers[index] for index in varying[:count]) for numbers in files.values()}
        if len(places) == len(files) and len(varying) - count >= 2:
            return varying[:count]
    return varying


def _looks_like_row_and_column(path: Path, index: int) -> bool:
    """Whether the name's number at `index` stands right beside another of the same width."""
    numbers = list(re.finditer(r"\d+", _CAMERA_COORDINATES.sub("", path.stem)))[max(index - 1, 0) : index + 2]
    return any(b.start() - a.end() == 1 and len(a[0]) == len(b[0]) for a, b in itertools.pairwise(numbers))


def _by_place(keys: dict[Path, tuple[int, ...]]) -> dict[tuple[int, ...], Path]:
    """The files by their numbers, once it is sure that none is doubled."""
    files: dict[tuple[int, ...], Path] = {}
    for path, key in keys.items():
        if key in files:
            raise ValueError(f"{files[key].name} and {path.name} are the same view; remove one")
        files[key] = path
    return files


def _check_complete(files: dict[tuple[int, ...], Path]) -> None:
    ranges = [range(min(numbers), max(numbers) + 1) for numbers in zip(*files, strict=True)]
    # A gap shows within one more number than there are files, however far apart their numbers lie.
    for key in itertools.product(*(numbers[: len(files) + 1] for numbers in ranges)):
        if key not in files:
            advice = "; if the numbers are meant to skip, pass grid=(U, V) (--grid UxV)" * (len(key) == 1)
            raise ValueError(
                f"view {', '.join(map(str, key))} is missing from those like {min(files.values()).name}{advice}"
            )
