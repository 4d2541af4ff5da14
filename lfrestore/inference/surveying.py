"""What is worth knowing about a capture before restoring it."""

from dataclasses import dataclass

from ..axes import central_slices
from ..lightfield import LightField, LightFieldLike, as_light_field
from ..models import PlaneSweep
from ..ops.tensors import known_range
from .orientation import REVERSED_AXIS, Orientation, find_orientation, small_luma

_SIDE = 256
_DARK = 0.6  # Of the centre view's brightness.


@dataclass(frozen=True)
class Survey:
    """What `lfrestore info` prints.

    Attributes:
        orientation: whether the two angular axes agree on the sign of parallax.
        disparity: the lowest and highest, but for a fiftieth of the pixels at each end; None for a single view.
        dark_views: the (u, v) of views that are much darker than the centre, as a lenslet's rim makes them.
        bright_grid: the largest central grid without one.
    """

    orientation: Orientation
    disparity: tuple[float, float] | None
    dark_views: list[tuple[int, int]]
    bright_grid: tuple[int, int]


def survey(light_field: LightFieldLike) -> Survey:
    """Look a light field over. Its disparity is its own if it has one, and is otherwise estimated at a small size."""
    light_field = as_light_field(light_field)
    orientation = find_orientation(light_field)
    brightness = light_field.data.mean((2, 3, 4))
    dark = brightness < _DARK * light_field.center.mean()
    rows, columns = light_field.grid
    squares = ((min(side, rows), min(side, columns)) for side in range(max(rows, columns), 0, -1))
    bright = next((grid for grid in squares if not dark[central_slices(light_field.grid, grid)].any()), (1, 1))
    places = [(u, v) for u, v in dark.nonzero().tolist()]
    return Survey(orientation, _disparity_range(light_field.central(bright), orientation), places, bright)


def _disparity_range(light_field: LightField, orientation: Orientation) -> tuple[float, float] | None:
    disparity = light_field.disparity
    if disparity is None or not disparity.isfinite().any():
        if light_field.grid == (1, 1):
            return None
        small, factor = small_luma(light_field, _SIDE, None)
        if orientation in REVERSED_AXIS:
            small = small.flip(REVERSED_AXIS[orientation])
        disparity = factor * PlaneSweep()(small[None])
    return known_range(disparity, 50)
