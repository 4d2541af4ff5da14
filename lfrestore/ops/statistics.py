"""Means and noise that are the same whether or not a frame is cut into tiles."""

import itertools
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch._library.effects import EffectType

from .tensors import precise_dtype

_NOISE_BLOCK = 16

_thread = threading.local()


class Place(NamedTuple):
    """The top left corner of a tile in its frame, in input pixels, and the seed of that frame's noise."""

    top: int
    left: int
    seed: int


def frame_mean(x: Tensor) -> Tensor:
    """Average (..., H, W) over H and W, and return (...) in float32 at least.

    Use it for global pooling. When `restore` cuts a frame into tiles, every tile gets the same estimate of the
    whole frame's mean from this function, so that no seams appear.

    Example:
        >>> import torch
        >>> frame_mean(torch.ones(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 4])
    """
    if torch.compiler.is_compiling():
        return _compiled_frame_mean(x) if _could_be_a_tile() else own_mean(x)
    return _frame_mean(x)


def frame_noise(like: Tensor, draw: int, stride: int = 1) -> Tensor:
    """Draw standard normal noise of the shape of (..., H, W) `like`, whose pixels are `stride` input pixels apart.

    Under `restore` it depends only on the seed, the number of the `draw` and the position in the frame, so all tilings
    agree. Elsewhere it comes from PyTorch's generator. It is drawn on the CPU, so that every device gets the same.
    """
    if torch.compiler.is_compiling():
        return _compiled_frame_noise(like, draw, stride) if _could_be_a_tile() else torch.randn(like.shape).to(like)
    return _frame_noise(like, draw, stride)


def own_mean(x: Tensor) -> Tensor:
    """Average `x` itself over H and W, even if it is one tile of a frame."""
    return x.mean((-2, -1), dtype=precise_dtype(x))


def supplying_frame_means(supplier: Callable[[Tensor], Tensor] | None) -> AbstractContextManager[None]:
    """Make `frame_mean(x)` return `supplier(x)` in this thread."""
    return _setting("supplier", supplier)


def placing_tile(place: Place) -> AbstractContextManager[None]:
    """Make `frame_noise` draw the noise of the tile at `place`, in this thread."""
    return _setting("place", place)


@contextmanager
def _setting(name: str, value: Any) -> Iterator[None]:
    previous = getattr(_thread, name, None)
    setattr(_thread, name, value)
    try:
        yield
    finally:
        setattr(_thread, name, previous)


def _frame_mean(x: Tensor) -> Tensor:
    supplier = getattr(_thread, "supplier", None)
    return own_mean(x) if supplier is None else supplier(x)


def _frame_noise(like: Tensor, draw: int, stride: int) -> Tensor:
    place = getattr(_thread, "place", None)
    if place is None:
        return torch.randn(like.shape).to(like)
    *leading, height, width = like.shape
    (first_row, top), (first_column, left) = (divmod(start // stride, _NOISE_BLOCK) for start in place[:2])
    rows, columns = (-(-end // _NOISE_BLOCK) for end in (top + height, left + width))
    blocks = np.empty((rows, columns, *leading, _NOISE_BLOCK, _NOISE_BLOCK), np.float32)
    for row, column in itertools.product(range(rows), range(columns)):
        generator = np.random.default_rng([place.seed % 2**64, draw, first_row + row, first_column + column])
        generator.standard_normal(dtype=np.float32, out=blocks[row, column])
    noise = torch.from_numpy(blocks).movedim((0, 1), (-4, -2)).flatten(-4, -3).flatten(-2)
    return noise[..., top : top + height, left : left + width].to(like)


def _could_be_a_tile() -> bool:
    """Tell whether `restore` could be the caller. Training and export keep to PyTorch's own operators."""
    # Not `is_exporting()`, which on torch 2.11 is true under `torch.compile` too.
    return not (torch.is_grad_enabled() or torch.compiler._is_exporting_flag)


# A compiled graph would keep the thread's state as it was when traced. These read it at each run, in the traced order.
@torch.library.custom_op("lfrestore::frame_mean", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def _compiled_frame_mean(x: Tensor) -> Tensor:
    return _frame_mean(x).clone(memory_format=torch.contiguous_format)


@torch.library.custom_op("lfrestore::frame_noise", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def _compiled_frame_noise(like: Tensor, draw: int, stride: int) -> Tensor:
    return _frame_noise(like, draw, stride).clone(memory_format=torch.contiguous_format)


_compiled_frame_mean.register_fake(lambda x: x.new_empty(x.shape[:-2], dtype=precise_dtype(x)))
_compiled_frame_noise.register_fake(lambda like, draw, stride: like.new_empty(like.shape))
_compiled_frame_mean.register_effect(EffectType.ORDERED)
_compiled_frame_noise.register_effect(EffectType.ORDERED)
