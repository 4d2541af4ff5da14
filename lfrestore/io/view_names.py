"""Working out from their names which files of a folder are views, and where each lies in the grid."""

import itertools
import math
import re
import warnings
from collections import Counter, defaultdict
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from ..utils.axes import grid_of_count
from ..utils.paths import visible_entries
from .image import IMAGE_SUFFIXES
from .numbering import NUMBER, Place, could_be_one_line, first_gap, names_both_axes, read_places, spaced_words
from .options import naming_file

_OWN_NAME = re.compile(r"view_\d+_\d+", re.IGNORECASE)
_SIDE_WORD = re.compile(
    r"(?<![a-z])(gt|inv)?(depth|disp|disparity|mask|normal|label|seg|segmentation|semantic|instance|flow|alpha|albedo"
    r"|objectid|conf|confidence|occ|occlusion|weight|thumb|thumbnail)(map)?s?(?![a-z])"
)


@dataclass(frozen=True)
class ViewFiles:
    """A folder's views.

    Attributes:
        rows: the files, row by row.
        guessed: nothing but the count of a running index says that they form this grid.
    """

    rows: list[list[Path]]
    guessed: bool


def find_views(
    folder: Path, grid: tuple[int, int] | None, stated: tuple[int, int] | None, column_first: bool | None = None
) -> ViewFiles:
    """Arrange a folder's views. A running index fills the caller's `grid`, or the one `stated` in the folder.

    `column_first` says which of two numbers is the column, or that a running index goes down the columns. By default
    the labels in the names say so, and without any the row comes first.
    """
    with naming_file(folder):
        paths = _largest_series(folder)
        example, stems = paths[0].name, list(map(_stem, paths))
        if own := all(map(_OWN_NAME.fullmatch, stems)):
            places = [tuple(map(Decimal, stem.split("_")[1:])) for stem in stems]
        else:
            places = read_places(stems, use_labels=column_first is None)
        files = _by_place(paths, [place[::-1] if column_first else place for place in places])
        counts = tuple(len(set(numbers)) for numbers in zip(*files, strict=True))
        _check_complete(files, example, may_skip=grid is not None and math.prod(grid) == len(files))
        if len(counts) == 2 and (own or not grid or 1 not in counts):
            rows, columns = counts
            if not (grid or own or names_both_axes(stems)) and math.isqrt(columns) ** 2 == columns > max(9, rows):
                raise ValueError(
                    f"names like {example} could be {rows} light fields of {columns} views; give each a folder, "
                    f"or pass grid=({rows}, {columns}) (--grid {rows}x{columns})"
                )
        elif not (grid or stated) and len(files) > 1 and could_be_one_line(stems):
            raise ValueError(
                f"names like {example} could be one line of views or a running index; pass grid=(U, V) (--grid UxV)"
            )
        else:
            rows, columns = grid_of_count(len(files), grid or stated)
    ordered = [files[place] for place in sorted(files)]
    if len(counts) == 1 and column_first:
        return ViewFiles([ordered[row::rows] for row in range(rows)], False)
    guessed = len(counts) == 1 and not (grid or stated) and column_first is None
    return ViewFiles([ordered[row * columns : (row + 1) * columns] for row in range(rows)], guessed)


def could_be_photographs(folder: Path) -> bool:
    """Say whether a folder has images, whose names are neither ours nor labelled with a row and column."""
    images = [path for path in visible_entries(folder) if path.suffix.lower() in IMAGE_SUFFIXES]
    stems = list(map(_stem, view_files(folder)))
    return bool(images) and not any(map(_OWN_NAME.fullmatch, stems)) and not (stems and names_both_axes(stems))


def own_name(u: int, v: int) -> str:
    """Return the file name that `save` gives the view at (u, v)."""
    return f"view_{u + 1:02}_{v + 1:02}.png"


def has_own_name(path: Path) -> bool:
    """Say whether `save` could have written this view."""
    return path.suffix == ".png" and bool(_OWN_NAME.fullmatch(path.stem))


def is_side_file(path: Path) -> bool:
    """Say whether its name is that of a depth, disparity, label or mask file, as are kept beside views."""
    return _side_words(path) > 0


def check_no_rival_views(folder: Path, count: int) -> None:
    """Refuse to put `count` views where others would be read in their place, or along with them."""
    for name, files in _series(folder):
        rivals = [path for path in files if not has_own_name(path)]
        if len(rivals) >= (1 if name == "view_#_#" else count):
            raise FileExistsError(
                f"{folder} holds another light field, in {len(rivals)} files like {rivals[0].name}; "
                "choose another folder"
            )


def view_files(folder: Path) -> list[Path]:
    """List the files of `folder` that would be taken for its views."""
    return next((files for _, files in _series(folder)), [])


def view_count(folder: Path) -> int:
    """Count the files of `folder` that would be taken for its views."""
    return len(view_files(folder))


def _stem(path: Path) -> str:
    """Spell signs as - and +, where a name has a true minus or, as in "xm1_yp2", letters."""
    stem = path.stem.replace("\N{MINUS SIGN}", "-")
    return re.sub(r"(?<![a-z])([uvxy])([mp])(?=\d)", lambda sign: sign[1] + {"m": "-", "p": "+"}[sign[2]], stem)


def _side_words(path: Path) -> int:
    return len(_SIDE_WORD.findall(spaced_words(path.stem)))


def _series(folder: Path) -> list[tuple[str, list[Path]]]:
    """Group the images whose names differ only in their numbers and suffixes, under that pattern, largest first."""
    series: dict[str, list[Path]] = defaultdict(list)
    for path in sorted(visible_entries(folder), key=lambda path: path.name):
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir() and NUMBER.search(path.stem):
            series[NUMBER.sub("#", _stem(path)).lower()].append(path)
    # The scene itself may be called "mask", so such a word counts only against a set that has fewer of them.
    words = {name: _side_words(files[0]) for name, files in series.items()}
    largest: Counter[int] = Counter()
    for name, files in series.items():
        largest[words[name]] = max(largest[words[name]], len(files))
    kept = [
        (name, files)
        for name, files in series.items()
        if not any(largest[fewer] >= min(4, len(files)) for fewer in range(words[name]))
    ]
    return sorted(kept, key=lambda entry: (-len(entry[1]), len(entry[0])))


def _largest_series(folder: Path) -> list[Path]:
    series = _series(folder)
    if not series:
        raise ValueError("it holds no views; expected numbered images, such as view_01_01.png")
    (pattern, views), *rivals = (entry for entry in series if len(entry[1]) == len(series[0][1]))
    for name, files in rivals:
        first, second = views[0].name, files[0].name
        if not re.fullmatch(re.escape(pattern) + r"[\W_]*[a-z].*", name):  # Not a view's name and a further word.
            raise ValueError(f"files like {first} and like {second} could be the views; move one set to another folder")
        warnings.warn(
            f"{folder}: files like {first} are taken for the views, and not those like {second}", stacklevel=2
        )
    return _without_centre_copy(views)


def _without_centre_copy(files: list[Path]) -> list[Path]:
    """Drop a copy of the centre view in a second format, which people keep as a preview."""

    suffixes = Counter(path.suffix.lower() for path in files)
    strays = [path for path in files if suffixes[path.suffix.lower()] == 1]
    if len(strays) != 1 or len(files) < 3:
        return files
    others = [path for path in files if path != strays[0]]
    ranked = sorted(zip(read_places(list(map(_stem, others))), map(_stem, others), strict=True))
    return others if ranked[len(others) // 2][1].lower() == _stem(strays[0]).lower() else files


def _by_place(paths: list[Path], places: list[Place]) -> dict[Place, Path]:
    """Index the files by their numbers, and refuse two with the same numbers."""
    files: dict[Place, Path] = {}
    for path, place in zip(paths, places, strict=True):
        if place in files:
            raise ValueError(f"{files[place].name} and {path.name} are the same view; remove one")
        files[place] = path
    return files


def _check_complete(files: dict[Place, Path], example: str, may_skip: bool) -> None:
    """Refuse a hole in the grid and, unless the numbers `may_skip`, a row, column or index that is left out."""
    axes = [sorted(set(numbers)) for numbers in zip(*files, strict=True)]
    missing, advice = next((place for place in itertools.product(*axes) if place not in files), None), ""
    steps = [numbers[1] - numbers[0] for numbers in axes if len(numbers) > 1]
    for numbers in [] if missing or may_skip else axes:
        # Two numbers are always evenly spaced, so the other axis says whether one between them is left out.
        gap = first_gap({*numbers, numbers[0] + 1} if len(numbers) == 2 and min(steps) == 1 else set(numbers))
        if gap is not None:
            missing = tuple(gap if each is numbers else each[0] for each in axes)
            advice = "; if the numbers are meant to skip, pass grid=(U, V) (--grid UxV)"
    if missing:
        raise ValueError(f"view {', '.join(map(str, missing))} is missing from those like {example}{advice}")
