"""What is worth knowing about a capture before restoring it."""

from dataclasses import dataclass

from ..geometry.orientation import both_axes_reversed, find_order
from ..geometry.thumbnails import shrink_factor, thumbnails
from ..geometry.view_order import ViewOrder
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..models import PlaneSweep
from ..ops.tensors import known_range
from ..utils.axes import central_slices
from ..utils.memory import CPU
from .disparity import run_disparity_model
from .tiled_runner import TiledRunner

_SIDE, _WIDEST_GRID = 256, 5
_DARK = 0.6  # Of the centre view's brightness.


@dataclass(frozen=True)
class Survey:
    """Hold what `survey` finds, which `lfrestore info` prints.

    Attributes:
        orientation: "consistent", "unclear", or what puts the views in order, such as "rows reversed" or "transposed".
        disparity: the lowest and highest, but for a fiftieth of the pixels at each end; None for a single view.
        dark_views: the (u, v) of views that are much darker than the centre, as a lenslet's rim makes them.
        bright_grid: the largest central grid without one.
        both_reversed: the order is consistent, but nearer things clearly have the lower disparities.
        description: the orientation in a sentence.
    """

    orientation: str
    disparity: tuple[float, float] | None
    dark_views: list[tuple[int, int]]
    bright_grid: tuple[int, int]
    both_reversed: bool
    description: str


def survey(light_field: LightFieldLike) -> Survey:
    """Find a light field's order of views, range of disparity and dark views.

    Args:
        light_field: a `LightField`, or a tensor or array of (U, V, C, H, W). If it has no disparity, one is estimated
            at a small size.

    Example:
        >>> import torch
        >>> survey(torch.rand(1, 1, 3, 8, 6)).bright_grid
        (1, 1)
    """
    light_field = as_light_field(light_field)
    order = find_order(light_field, stable_sign=True)
    brightness = light_field.data.mean((2, 3, 4))
    dark = brightness < _DARK * light_field.center.mean()
    rows, columns = light_field.grid
    squares = ((min(side, rows), min(side, columns)) for side in range(max(rows, columns), 0, -1))
    bright = next((grid for grid in squares if not dark[central_slices(light_field.grid, grid)].any()), (1, 1))
    places = [(u, v) for u, v in dark.nonzero().tolist()]
    both_reversed = not order.changes and both_axes_reversed(light_field)
    description = order.description + ("; restore corrects for it" if order.changes else "")
    description += ", but both angular axes are reversed, so nearer things have lower disparities" * both_reversed
    disparity = _disparity_range(light_field, order, order.grid(bright))
    return Survey(order.name, disparity, places, bright, both_reversed, description)


def _disparity_range(light_field: LightField, order: ViewOrder, bright: tuple[int, int]) -> tuple[float, float] | None:
    disparity = light_field.disparity
    if disparity is None or not disparity.isfinite().any():
        if bright == (1, 1):
            return None
        used = min(bright[0], _WIDEST_GRID), min(bright[1], _WIDEST_GRID)
        places = order.places(light_field.grid)[central_slices(order.grid(light_field.grid), used)]
        small = thumbnails(light_field.data, places, factor := shrink_factor(light_field.size, _SIDE))
        sweep = PlaneSweep()
        disparity = factor * run_disparity_model(
            TiledRunner(small, sweep, sweep.spec, CPU, "fp32", progress=False), None
        )
    return known_range(disparity, 50)
