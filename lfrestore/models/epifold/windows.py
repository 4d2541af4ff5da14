"""Running a network of at most 5x5 views on a larger grid."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

SIDE = 5
_STRIDE = 4
# Views in the middle of a window are restored best.
_WEIGHTS = (1.0, 2.0, 3.0, 2.0, 1.0)


def over_windows(network: Callable[[Tensor], Tensor], x: Tensor, dim: int = 1) -> Tensor:
    """Apply `network` to overlapping windows of the views of (B, U, V, C, H, W) `x`, and average where they overlap."""
    if dim > 2:
        return network(x)
    count = x.shape[dim]
    if count <= SIDE:
        return over_windows(network, x, dim + 1)
    gaps = math.ceil((count - SIDE) / _STRIDE)
    starts = [round(index * (count - SIDE) / gaps) for index in range(gaps + 1)]
    totals = [sum(_WEIGHTS[view - s] for s in starts if 0 <= view - s < SIDE) for view in range(count)]
    blended: dict[int, Tensor] = {}
    for start in starts:
        result = over_windows(network, x.narrow(dim, start, SIDE), dim + 1)
        for view, (weight, part) in enumerate(zip(_WEIGHTS, result.unbind(dim), strict=True), start):
            share = part * (weight / totals[view])
            blended[view] = blended[view] + share if view in blended else share
    return torch.stack(list(blended.values()), dim)
