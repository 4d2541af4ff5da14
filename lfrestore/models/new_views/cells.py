"""Making a dense grid of views, one cell of neighbouring given views at a time."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor, nn

from ...geometry.corner_sweep import CORNERS, Cell
from ...tasks.base import Grid
from ...tasks.new_views import NewViews, given_places
from ...utils.memory import keep_freed_memory

Renderer = Callable[[Tensor], Tensor]  # From (B, T, 2) positions in a cell to (B·T, C, H, W) views.

DEFAULT_REACH = 32

_LARGEST_REACH = 64
_PIXELS_AT_ONCE = {"cpu": 2**15}


class CellModel(nn.Module):
    """Fill a dense grid from the four given views around each new one. A subclass defines `renderer`."""

    def renderer(self, cell: Cell) -> Renderer:
        """Do the work that the new views of a `cell` share, and return a function that makes them."""
        raise NotImplementedError

    def forward(self, x: Tensor, to_views: Grid | None = None) -> Tensor:
        """Map (B, U, V, C, H, W) to (B, *to_views, C, H, W). The default grid is that of `tasks.NewViews`."""
        given = x.shape[1], x.shape[2]
        grid = NewViews(to_views).output_grid(given)
        output = x.new_empty(len(x), *grid, *x.shape[3:])
        places = given_places(given, grid)
        output[:, *places] = x
        steps = places[0].step, places[1].step
        at_once = max(1, _PIXELS_AT_ONCE.get(x.device.type, 2**21) // x[0, 0, 0, 0].numel())
        cells = _new_views_by_cell(given, grid, steps)
        keep_freed_memory()
        # One scene at a time, since each has its own range of disparity.
        for scene, ((row, column), new) in itertools.product(range(len(x)), cells.items()):
            render = self.renderer(cell_at(x[scene, None], row, column))
            positions = [(u / steps[0] - row, v / steps[1] - column) for u, v in new]
            for start in range(0, len(new), at_once):
                views = render(torch.tensor([positions[start : start + at_once]], device=x.device))
                for (u, v), view in zip(new[start:], views, strict=False):
                    output[scene, u, v] = view
        return output


def checked_reach(reach: int) -> int:
    """Return `reach`, or raise `ValueError`."""
    if not isinstance(reach, int) or not 1 <= reach <= _LARGEST_REACH:
        raise ValueError(f"reach must be a whole number of pixels from 1 to {_LARGEST_REACH}, got {reach!r}")
    return reach


def cell_at(x: Tensor, row: int, column: int) -> Cell:
    """Take the cell of (B, U, V, ...) values whose first view is at this `row` and `column`."""
    corners = [(down * (x.shape[1] > 1), across * (x.shape[2] > 1)) for down, across in CORNERS]
    views = torch.stack([x[:, row + down, column + across] for down, across in corners], 1)
    return Cell(views, torch.tensor(corners, device=x.device))


def _new_views_by_cell(given: Grid, grid: Grid, steps: Grid) -> dict[Grid, list[Grid]]:
    cells: dict[Grid, list[Grid]] = {}
    for u, v in itertools.product(*map(range, grid)):
        if u % steps[0] or v % steps[1]:
            row, column = (min(at // step, max(0, n - 2)) for at, step, n in zip((u, v), steps, given, strict=True))
            cells.setdefault((row, column), []).append((u, v))
    return cells
