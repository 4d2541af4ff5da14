"""Processing a light field in chunks, so that intermediate results stay in a CPU's cache."""

import itertools
import math
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from ..utils.memory import empty, keep_freed_memory
from .tensors import DIMS, is_transformed

_VALUES_AT_ONCE = {"cpu": 2**21, "cuda": 2**28}

_thread = threading.local()


@contextmanager
def limiting_pieces(values: int) -> Iterator[None]:
    """Limit this thread's chunks to `values` elements, if the device's default is larger."""
    previous, _thread.limit = getattr(_thread, "limit", sys.maxsize), values
    try:
        yield
    finally:
        _thread.limit = previous


def apply_in_chunks(
    work: Callable[..., Tensor], plane: str, x: Tensor, *others: Tensor | None, width: int = 0
) -> Tensor:
    """Compute `work(x, *others)` in chunks, each of which holds whole planes.

    While gradients are recorded, chunks would save no memory, so `work` gets all of `x`.

    Args:
        work: keeps the grid and the size, and mixes values only along channels and the axes of `plane`.
        plane: the letters of the axes that must not be cut.
        x: (B, U, V, C, H, W).
        *others: cut like `x`, except along axes of length one.
        width: the most channels that `work` holds for a pixel, if that is more than C.
    """
    if x.ndim != 6 or is_transformed() or x.is_meta:
        return work(x, *others)
    keep_freed_memory()  # Training gains from it too.
    if torch.is_grad_enabled():
        return work(x, *others)
    values = min(_VALUES_AT_ONCE.get(x.device.type, 2**26), getattr(_thread, "limit", sys.maxsize))
    places = _places(x.shape, plane, values // max(width, x.shape[3], 1))
    if len(places) <= 1:
        return work(x, *others)
    output = None
    for place in places:
        result = work(x[place], *(None if other is None else _part(other, place) for other in others))
        if output is None:
            output = empty((*x.shape[:3], *x.shape[4:], result.shape[3]), result.dtype, result.device).movedim(-1, 3)
        output[place] = result
    assert output is not None
    return output


def _part(x: Tensor, place: tuple[slice, ...]) -> Tensor:
    """Slice `x`, except along axes of length one, which are broadcast."""
    return x[tuple(cut if length > 1 else slice(None) for cut, length in zip(place, x.shape, strict=True))]


def _places(shape: torch.Size, plane: str, pixels: int) -> list[tuple[slice, ...]]:
    """Return the slices of chunks of at most `pixels`, or of one plane, cut along the outermost axes first."""
    cuts = [[slice(None)] for _ in shape]
    held = math.prod(shape[:3]) * math.prod(shape[4:])
    for dim in (0, *(dim for axis, dim in DIMS.items() if axis not in plane)):
        if held > pixels:
            held //= shape[dim]
            count = math.ceil(shape[dim] / max(1, pixels // held))
            step = math.ceil(shape[dim] / count)
            cuts[dim] = [slice(start, start + step) for start in range(0, shape[dim], step)]
            held *= step
            if step > 1:
                break
    return list(itertools.product(*cuts))
