"""The axes of a light field's array, and its grid of views."""

import math
import re
from numbers import Integral
from typing import Any

import numpy as np

USUAL_AXES = "u v h w c"
CHANNEL_COUNTS = (1, 2, 3, 4)  # After grey or RGB may come alpha, or the Light Field Toolbox's weight.

_WIDEST_GRID = 32
# For each number of axes: the orders that are taken unasked, and others that are common enough to cast doubt on them.
_ORDERS = {5: ([USUAL_AXES, "u v c h w"], ["c u v h w"]), 4: (["u v h w"], ["n c h w"])}
# Those that an error suggests where they fit: from MATLAB, from HDF5 that reverses its axes, and from a reshaped image.
_OTHER_ORDERS = {
    5: ["c w h v u", "h w u v c", "h w c u v", "c h w u v", "u h v w c", "h u w v c"],
    4: ["n h w c", "h w c n", "w h v u", "h w u v", "c n h w", "u h v w", "h u w v"],
    3: ["n h w", "h w n"],
}


def is_uvchw(shape: tuple[int, ...]) -> bool:
    """Tell whether `shape` can be (U, V, C, H, W), and is not more likely (H, W, U, V, C) with three view rows."""
    return len(shape) == 5 and shape[2] in (1, 3) and max(shape[:2]) <= max(_WIDEST_GRID, min(shape[3:]))


def infer_axes(shape: tuple[int, ...], advice: str, by_convention: bool = False) -> str:
    """Name the axes of `shape`, if just one usual order fits it. Otherwise raise an error that gives the `advice`.

    An order fits if its channel count is possible, and its views are no smaller than their grid. With `by_convention`,
    the commonest order wins whenever it fits.
    """

    def fits(order: str, widest: int = 0) -> bool:
        lengths = dict(zip(order.split(), shape, strict=True))
        across = max(lengths.get("u", 1), lengths.get("v", 1), math.isqrt(lengths.get("n", 1)))
        channels = CHANNEL_COUNTS if order.endswith("c") else (1, 3, 4)
        return lengths.get("c", 1) in channels and across <= max(widest, min(lengths["h"], lengths["w"]))

    taken, rivals = _ORDERS.get(len(shape), ([], []))
    if by_convention and taken and fits(taken[0], _WIDEST_GRID if len(shape) == 5 else 0):
        return taken[0]
    fitting = [order for order in taken + rivals if fits(order)]
    if len(fitting) == 1 and fitting[0] in taken:
        return fitting[0]
    fitting = fitting or list(filter(fits, _OTHER_ORDERS.get(len(shape), [])))
    if not fitting and len(shape) not in _OTHER_ORDERS:
        raise ValueError(f"expected a light field's 3 to 5 axes, such as (U, V, H, W, C); got shape {shape}")
    if not fitting:
        raise ValueError(
            f"shape {shape} fits no usual order of views, pixels and 1 to 4 channels; "
            f"if it is a light field, name its axes with {advice}"
        )
    example = " or ".join(f'"{order}"' for order in fitting)
    raise ValueError(f"the order of axes in shape {shape} is unclear; name them with {advice}, as in {example}")


def axis_names(axes: str, shape: tuple[int, ...] | None = None) -> list[str]:
    """Split text such as "u v h w c" into letters, and check that they can name the axes of `shape`."""
    names = list(re.sub(r"[\s,]", "", axes.lower()))
    if "".join(sorted(names)).removeprefix("c") not in ("huvw", "hnw") or (
        shape is not None and len(names) != len(shape)
    ):
        raise ValueError(
            f'axes must name each of u, v, h, w and, unless grey, c once, as in "u v h w c", or n for a list of views; '
            f"got {axes!r}{'' if shape is None else f' for shape {shape}'}"
        )
    return names


def grid_of_count(count: int, grid: tuple[int, int] | None) -> tuple[int, int]:
    """Return the (U, V) of `count` views: `grid` if it is given, and else a square."""
    rows, columns = grid or (math.isqrt(count),) * 2
    if rows * columns != count:
        expected = f"a {rows}x{columns} grid" if grid else "a square grid"
        raise ValueError(f"{count} numbered views do not fill {expected}; pass grid=(U, V) (--grid UxV)")
    return rows, columns


def central_slices(grid: tuple[int, int], views: tuple[int, int] | None) -> tuple[slice, slice]:
    """Return the slices of the central `views` of `grid`. The centre view, and so its disparity, stays the same."""
    views = grid if views is None else views
    if np.shape(views) != (2,) or not all(1 <= wanted <= held for wanted, held in zip(views, grid, strict=True)):
        raise ValueError(f"views= (--views) must be a pair (U, V) within the {grid[0]}x{grid[1]} grid, got {views}")
    top, left = grid[0] // 2 - views[0] // 2, grid[1] // 2 - views[1] // 2
    return slice(top, top + views[0]), slice(left, left + views[1])


def parse_grid(text: str) -> tuple[int, int]:
    """Parse text such as "5x5" as (U, V)."""
    match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text.strip())
    if match is None:
        raise ValueError(f"a grid of views is written UxV, as in 5x5; got {text!r}")
    return int(match[1]), int(match[2])


def index_range(index: object, length: int, axis: str) -> range:
    """Return the positions that an integer or a slice selects along an axis. Selecting none is an `IndexError`."""
    if not isinstance(index, int | np.integer | slice):
        raise TypeError(f"a LightField takes whole numbers and slices, got {type(index).__name__}; index its data")
    if isinstance(index, slice):
        places = range(length)[index]
    else:
        places = range(index % length, index % length + 1) if -length <= index < length else range(0)
    if not places:
        raise IndexError(f"{index} picks none of the {length} along {axis}")
    return places


def checked_grid(views: Any, name: str = "views") -> tuple[int, int]:
    """Return `views` as (U, V), or raise a `ValueError` that calls them `name`."""
    if np.shape(views) != (2,) or not all(isinstance(count, Integral) and int(count) > 0 for count in views):
        raise ValueError(f"{name} must be a pair (U, V) of positive whole numbers, got {views!r}")
    return int(views[0]), int(views[1])
