"""Multi-head attention within a window of a plane: EPIT's and LFT's, on frames of any size."""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .reshape import checked_epi_plane
from .tensors import channels_innermost, check_light_field

Window = tuple[int | None, int | None]

# Queries that go to one call of the attention. Smaller blocks waste less on keys outside their windows; larger
# ones make fewer calls.
_QUERIES_AT_ONCE = {"cpu": 32}
_TOKENS_AT_ONCE = {"cpu": 2**13}
_LARGEST_BATCH = 2**15  # CUDA's fused attention has a grid axis, which ends at 65,535, for the batch.


def window_attention(
    query: Tensor, key: Tensor, value: Tensor, plane: str, *, heads: int = 1, window: Window = (None, None)
) -> Tensor:
    """Each position attends to those around it in a plane. Time and memory are linear in a windowed axis's length.

    Args:
        query: (B, U, V, C, H, W), with any strides; `key` and `value` have the same shape.
        plane: two of the letters u, v, h and w.
        heads: C is cut into this many runs of channels.
        window: for each letter of `plane`, an odd length, or None for all of the axis. Windows end at the border.

    Returns:
        (B, U, V, C, H, W), with channels innermost in memory.

    >>> x = torch.rand(1, 3, 5, 4, 8, 6)
    >>> window_attention(x, x, x, "hw", heads=2, window=(5, 5)).shape
    torch.Size([1, 3, 5, 4, 8, 6])
    """
    check_light_field(query, "window_attention")
    if not query.shape == key.shape == value.shape:
        shapes = ", ".join(str(tuple(x.shape)) for x in (query, key, value))
        raise ValueError(f"window_attention expects a query, key and value of one shape, got {shapes}")
    check_attention(query.shape[3], heads, window)
    return over_planes(partial(attend, heads=heads, window=window), plane, query, key, value)


def epi_attention(
    query: Tensor, key: Tensor, value: Tensor, plane: str = "vw", *, heads: int = 1, window: int | None = 11
) -> Tensor:
    """Inside each EPI, "uh" or "vw", a pixel attends to a `window` of pixels in every view.

    The operands and the result are (B, U, V, C, H, W), as in `window_attention`.

    >>> x = torch.rand(1, 3, 5, 4, 8, 6)
    >>> epi_attention(x, x, x, "uh", heads=2, window=3).shape
    torch.Size([1, 3, 5, 4, 8, 6])
    """
    return window_attention(query, key, value, pixels_first(plane), heads=heads, window=(window, None))


def pixels_first(plane: str) -> str:
    """An EPI plane in the order that makes the keys of a window one run in memory."""
    return checked_epi_plane(plane)[::-1]


def check_attention(channels: int, heads: int, window: Window) -> None:
    if heads < 1 or channels % heads:
        raise ValueError(f"{channels} channels do not divide into {heads} heads")
    if len(window) != 2 or any(length is not None and (length < 1 or length % 2 == 0) for length in window):
        raise ValueError(f"a window is a positive, odd length or None for each axis, got {window}")


def over_planes(work: Callable[..., Tensor], plane: str, *operands: Tensor) -> Tensor:
    """Apply `work` to the planes of light fields, as tokens (N, rows, columns, C), a cache's worth at a time."""
    axes = plane.lower()
    others = [axis for axis in "uvhw" if axis not in axes]
    if len(axes) != 2 or len(others) != 2:
        raise ValueError(f'plane must be two different letters of "uvhw", such as "uh"; got {plane!r}')
    tokens = f"(b {' '.join(others)}) {' '.join(axes)} c"
    planes = [rearrange(x, f"b u v c h w -> {tokens}").contiguous() for x in operands]
    at_once = max(1, _TOKENS_AT_ONCE.get(planes[0].device.type, 2**22) // planes[0][0, ..., 0].numel())
    at_once = min(at_once, _LARGEST_BATCH)
    results = [work(*chunk) for chunk in zip(*(x.split(at_once) for x in planes), strict=True)]
    lengths = {axis: operands[0].shape["buvchw".index(axis)] for axis in others}
    return channels_innermost(rearrange(_joined(results, 0), f"{tokens} -> b u v c h w", **lengths))


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, window: Window) -> Tensor:
    """Attention on (N, rows, columns, C) tokens, block by block.

    A block of queries meets only the keys that some of it can reach. Which ones each query takes is a band of a few
    thousand booleans, the same for every inner block, so nothing grows with the square of the frame.
    """
    lengths = query.shape[1:3]
    budget = _QUERIES_AT_ONCE.get(query.device.type, 256)
    columns = lengths[1] if window[1] is None else min(lengths[1], round((2 * budget) ** 0.5))
    rows = lengths[0] if window[0] is None else max(1, budget // columns)
    bands: dict[tuple[object, ...], Tensor | None] = {}

    def by_head(tokens: Tensor) -> Tensor:
        return tokens.flatten(1, 2).unflatten(-1, (heads, -1)).transpose(1, 2)

    strips = []
    across = _blocks(lengths[1], columns, window[1])
    for down, queries in zip(_blocks(lengths[0], rows, window[0]), query.split(rows, 1), strict=True):
        keys, values, results = key[:, down.keys], value[:, down.keys], []
        for along, block in zip(across, queries.split(columns, 2), strict=True):
            if (kind := (down.reach, along.reach)) not in bands:
                bands[kind] = _band(down.reach, along.reach, query)
            near_keys, near_values = by_head(keys[:, :, along.keys]), by_head(values[:, :, along.keys])
            mixed = F.scaled_dot_product_attention(by_head(block), near_keys, near_values, bands[kind])
            results.append(mixed.transpose(1, 2).reshape(block.shape))
        strips.append(_joined(results, 2))
    return _joined(strips, 1)


class _Reach(NamedTuple):
    queries: int
    keys: int
    lead: int  # Keys before the first query.
    radius: int


class _Block(NamedTuple):
    keys: slice
    reach: _Reach


def _blocks(length: int, size: int, window: int | None) -> list[_Block]:
    radius = length if window is None else window // 2
    blocks = []
    for start, stop in itertools.pairwise([*range(0, length, size), length]):
        first, last = max(0, start - radius), min(length, stop + radius)
        blocks.append(_Block(slice(first, last), _Reach(stop - start, last - first, start - first, radius)))
    return blocks


def _band(down: _Reach, along: _Reach, like: Tensor) -> Tensor | None:
    """(queries, keys), true within the window; None if all are."""
    if all(max(axis.lead + axis.queries, axis.keys - axis.lead) - 1 <= axis.radius for axis in (down, along)):
        return None
    vertical, horizontal = (
        like.new_ones(axis.queries, axis.keys, dtype=torch.bool)
        .triu(axis.lead - axis.radius)
        .tril(axis.lead + axis.radius)
        for axis in (down, along)
    )
    return torch.kron(vertical, horizontal)


def _joined(parts: list[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim)
