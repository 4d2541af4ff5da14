"""Whole-frame statistics that survive tiling."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor

from .tensors import precise_dtype

_thread = threading.local()


def frame_mean(x: Tensor) -> Tensor:
    """The mean of (..., H, W) over H and W, as (...) in at least float32.

    Use it for global pooling. When `restore` cuts a frame into tiles, every tile gets the same estimate of the
    whole frame's mean from this function, so that no seams appear.

    >>> import torch
    >>> frame_mean(torch.ones(1, 3, 5, 4, 8, 6)).shape
    torch.Size([1, 3, 5, 4])
    """
    supplier = getattr(_thread, "supplier", None)
    return own_mean(x) if supplier is None else supplier(x)


def own_mean(x: Tensor) -> Tensor:
    return x.mean((-2, -1), dtype=precise_dtype(x))


@contextmanager
def supplying_frame_means(supplier: Callable[[Tensor], Tensor] | None) -> Iterator[None]:
    """Have `frame_mean(x)` return `supplier(x)` in this thread."""
    previous, _thread.supplier = getattr(_thread, "supplier", None), supplier
    try:
        yield
    finally:
        _thread.supplier = previous
