"""Running a network of at most 5x5 views on a larger grid."""

import math
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

SIDE = 5
_STRIDE = 4
_CENTRAL_SIDE = 7


def over_windows(network: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """Apply `network` to overlapping windows of the views of (B, U, V, C, H, W) `x`, and average where they overlap."""
    rows, columns = x.shape[1:3]
    if max(rows, columns) <= SIDE:
        return network(x)
    # The central views keep the windows that a 7x7 grid gives them, so that more views never make them worse.
    starts = {*product(_starts(rows, rows), _starts(columns, columns))}
    starts |= {*product(_starts(rows, _CENTRAL_SIDE), _starts(columns, _CENTRAL_SIDE))}
    # Views in the middle of a window are restored best.
    down, across = (torch.arange(1, min(count, SIDE) + 1, device=x.device) for count in (rows, columns))
    weight = torch.outer(down.minimum(down.flip(0)), across.minimum(across.flip(0)))[..., None, None, None]
    output, total = None, weight.new_zeros(rows, columns, 1, 1, 1)
    for top, left in sorted(starts):
        result = network(x[:, top : top + SIDE, left : left + SIDE])
        if output is None:
            output = result.new_zeros(*x.shape[:3], *result.shape[3:])
        output[:, top : top + SIDE, left : left + SIDE].addcmul_(result, weight.to(result.dtype))
        total[top : top + SIDE, left : left + SIDE] += weight
    assert output is not None
    return output.div_(total)


def _starts(count: int, covered: int) -> list[int]:
    """Space the fewest windows evenly over the central `covered` of `count` views."""
    covered = min(covered, count)
    first, spare = count // 2 - covered // 2, max(0, covered - SIDE)
    gaps = math.ceil(spare / _STRIDE)
    return [first + round(index * spare / max(gaps, 1)) for index in range(gaps + 1)]
