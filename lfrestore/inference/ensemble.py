"""Self-ensemble: a model's mean answer over the turns and reflections of its input."""

from collections.abc import Callable

from torch import Tensor

from ..ops.symmetry import transform, undo, usable_symmetries
from ..registry.spec import ModelSpec


def mean_over_symmetries(call: Callable[[Tensor, int], Tensor], x: Tensor, spec: ModelSpec) -> Tensor:
    """Average `call`, which gets each symmetry of `x` and its number."""
    symmetries = usable_symmetries(
        (x.shape[1], x.shape[2]), same_grid=spec.grid is not None, same_centre=spec.task == "disparity"
    )
    total = call(x, 0)
    for symmetry in symmetries[1:]:
        total = total + undo(call(transform(x, symmetry), symmetry), symmetry)
    return total / len(symmetries)
