"""Self-ensemble: a model's mean output over the rotations and reflections of its input."""

from collections.abc import Callable

from torch import Tensor

from ..ops.symmetry import transform, undo, usable_symmetries
from ..registry.spec import ModelSpec
from ..tasks.base import Grid, Task

_FIRST_TRANSPOSED = 4


def mean_over_symmetries(call: Callable[[Tensor, int], Tensor], x: Tensor, spec: ModelSpec) -> Tensor:
    """Average `call`, which gets each symmetry of `x` and its number."""
    task, grid = spec.get_task(), (x.shape[1], x.shape[2])
    symmetries = usable_symmetries(grid, same_grid=spec.grid is not None, same_centre=not task.outputs_views)
    if not _transposes(task, grid):
        symmetries = [symmetry for symmetry in symmetries if symmetry < _FIRST_TRANSPOSED]
    total = call(x, 0)
    for symmetry in symmetries[1:]:
        total = total + undo(call(transform(x, symmetry), symmetry), symmetry)
    return total / len(symmetries)


def _transposes(task: Task, grid: Grid) -> bool:
    """Tell whether a transposed input gives the transposed output's grid."""
    try:
        return task.output_grid(grid[::-1]) == task.output_grid(grid)[::-1]
    except ValueError:
        return False
