"""Multi-head attention within a window of a plane: EPIT's and LFT's, on frames of any size."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor

from .chunks import apply_in_chunks
from .dispatch import uses_kernel, with_higher_derivatives
from .reshape import checked_epi_plane
from .tensors import DIMS, autocast_input, channels_innermost, check_light_field, is_exporting

Window = tuple[int | None, int | None]
_Operands = tuple[Tensor, Tensor, Tensor]

# Queries that go to one call of the attention. Smaller blocks waste less on keys outside their windows; larger
# ones make fewer calls.
_QUERIES_AT_ONCE = {"cpu": 32}
_FEW_SLICES = 6
_VECTOR = 16  # Values in an AVX-512 register.
_KERNEL_DEPTH = 64  # Channels a head.
_LARGEST_BATCH = 2**15  # CUDA's fused attention has a grid axis, which ends at 65,535, for the batch.


def window_attention(
    query: Tensor, key: Tensor, value: Tensor, plane: str, *, heads: int = 1, window: Window = (None, None)
) -> Tensor:
    """Attend from each position to a window around it in a plane. Time and memory are linear in the pixels.

    Args:
        query: (B, U, V, C, H, W), with any strides; `key` and `value` have the same shape.
        plane: two of the letters u, v, h and w.
        heads: C is cut into this many runs of channels.
        window: for each letter of `plane`, an odd length, or None for all of the axis. Windows end at the border.

    Returns:
        (B, U, V, C, H, W), with channels innermost in memory.

    Raises:
        ValueError: if the operands differ in shape or type, C does not divide by `heads`, or a window is even.

    Example:
        >>> x = torch.rand(1, 3, 5, 4, 8, 6)
        >>> window_attention(x, x, x, "hw", heads=2, window=(5, 5)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """
    check_light_field(query, "window_attention")
    query, key, value = operands = tuple(map(autocast_input, (query, key, value)))
    if any(x.shape != query.shape or x.dtype != query.dtype for x in operands):
        given = ", ".join(f"{tuple(x.shape)} {x.dtype}" for x in operands)
        raise ValueError(f"window_attention expects a query, key and value of one shape and type, got {given}")
    check_attention(query.shape[3], heads, window)
    if _kernel_fits(query, heads):
        from .kernels.windows import fused_attention

        dims = [1 + "uvhw".index(axis) for axis in _checked_plane(plane)]
        tokens = query.movedim(3, -1), key.movedim(3, -1), value.movedim(3, -1)
        y = fused_attention(*tokens, dims, heads, window).movedim(-1, 3)
        return with_higher_derivatives(y, partial(window_attention, plane=plane, heads=heads, window=window), *operands)
    return over_planes(partial(attend, heads=heads, window=window), plane, query, key, value)


def epi_attention(
    query: Tensor, key: Tensor, value: Tensor, plane: str = "vw", *, heads: int = 1, window: int | None = 11
) -> Tensor:
    """Attend from each pixel to a `window` of pixels in every view of its EPI, "uh" or "vw".

    The operands and the result are (B, U, V, C, H, W), as in `window_attention`.

    Raises:
        ValueError: if `plane` is not an EPI plane, and as in `window_attention`.

    Example:
        >>> x = torch.rand(1, 3, 5, 4, 8, 6)
        >>> epi_attention(x, x, x, "uh", heads=2, window=3).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """
    return window_attention(query, key, value, pixels_first(plane), heads=heads, window=(window, None))


def pixels_first(plane: str) -> str:
    """Name an EPI plane with its pixel axis first, which makes a window's keys contiguous in memory."""
    return checked_epi_plane(plane)[::-1]


def check_attention(channels: int, heads: int, window: Window) -> None:
    """Raise a `ValueError` unless `channels` divides by `heads`, and each side of `window` is odd or None."""
    if heads < 1 or channels % heads:
        raise ValueError(f"{channels} channels do not divide into {heads} heads")
    if len(window) != 2 or any(length is not None and (length < 1 or length % 2 == 0) for length in window):
        raise ValueError(f"a window is a positive, odd length or None for each axis, got {window}")


def over_planes(work: Callable[..., Tensor], plane: str, *operands: Tensor) -> Tensor:
    """Apply `work` to each plane of the light fields, as (N, rows, columns, C) tokens, in cache-sized chunks."""
    axes = _checked_plane(plane)
    others = [axis for axis in "uvhw" if axis not in axes]
    tokens = f"(b {' '.join(others)}) {' '.join(axes)} c"

    def on_tokens(*pieces: Tensor) -> Tensor:
        result = work(*(rearrange(x, f"b u v c h w -> {tokens}").contiguous() for x in pieces))
        return rearrange(result, f"{tokens} -> b u v c h w", **{axis: pieces[0].shape[DIMS[axis]] for axis in others})

    return channels_innermost(apply_in_chunks(on_tokens, axes, *operands, width=4 * operands[0].shape[3]))


def _checked_plane(plane: str) -> str:
    axes = plane.lower()
    if len(axes) != 2 or sum(axis in axes for axis in DIMS) != 2:
        raise ValueError(f'plane must be two different letters of "uvhw", such as "uh"; got {plane!r}')
    return axes


def _kernel_fits(x: Tensor, heads: int) -> bool:
    return x.shape[3] <= _KERNEL_DEPTH * heads and uses_kernel(x, "window_attention")


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int, window: Window) -> Tensor:
    """Compute windowed attention on (N, rows, columns, C) tokens, one block of queries at a time.

    A block gets only the keys within its reach, and a small banded mask that all inner blocks share. So nothing grows
    with the square of the frame.
    """
    if _kernel_fits(query, heads):
        from .kernels.windows import fused_attention

        y = fused_attention(query, key, value, [1, 2], heads, window)
        return with_higher_derivatives(y, partial(attend, heads=heads, window=window), query, key, value)
    if is_exporting():
        return _attend_at_any_size(query, key, value, heads, window)
    if query.is_cuda and len(query) > _LARGEST_BATCH:
        batches = zip(*(x.split(_LARGEST_BATCH) for x in (query, key, value)), strict=True)
        return torch.cat([attend(q, k, v, heads, window) for q, k, v in batches])
    lengths = query.shape[1:3]
    budget = _QUERIES_AT_ONCE.get(query.device.type, 256)
    columns = lengths[1] if window[1] is None else min(lengths[1], round((2 * budget) ** 0.5))
    rows = lengths[0] if window[0] is None else max(1, budget // columns)
    bands: dict[tuple[object, ...], Tensor | None] = {}
    strips = []
    for down, strip in _blocks((query, key, value), 1, rows, window[0]):
        results = []
        for along, block in _blocks(strip, 2, columns, window[1]):
            if (down, along) not in bands:
                bands[down, along] = _band(down, along, query)
            near = [_by_head(tokens, heads) for tokens in block]
            mixed = _attention(near[0], near[1], near[2], bands[down, along])
            results.append(mixed.transpose(1, 2).reshape(block[0].shape))
        strips.append(_joined(results, 2))
    return _joined(strips, 1)


def _by_head(tokens: Tensor, heads: int) -> Tensor:
    return tokens.flatten(1, 2).unflatten(-1, (heads, -1)).transpose(1, 2)


def _attend_at_any_size(query: Tensor, key: Tensor, value: Tensor, heads: int, window: Window) -> Tensor:
    """Attend by looping over the window and not over blocks, so that one exported graph takes any size."""
    if all(side is None for side in window):
        whole = [_by_head(tokens, heads) for tokens in (query, key, value)]
        return F.scaled_dot_product_attention(whole[0], whole[1], whole[2]).transpose(1, 2).reshape(query.shape)
    # A windowed axis stays a position, and a whole one goes into the matrix products.
    shape = query.shape
    places = [1 if side is None else length for side, length in zip(window, shape[1:3], strict=True)]
    wholes = [length if side is None else 1 for side, length in zip(window, shape[1:3], strict=True)]
    split = shape[0], places[0], wholes[0], places[1], wholes[1], heads, shape[3] // heads
    query, key, value = (x.reshape(split).permute(0, 1, 3, 5, 2, 4, 6).flatten(4, 5) for x in (query, key, value))
    sides = [side or 1 for side in window]
    offsets = [*itertools.product(*map(range, sides))]

    def shifted(x: Tensor) -> list[Tensor]:
        padded = F.pad(x, [0] * 6 + [sides[1] // 2] * 2 + [sides[0] // 2] * 2)
        return [padded.narrow(1, down, places[0]).narrow(2, along, places[1]) for down, along in offsets]

    inside = torch.stack(shifted(query.new_ones(1, *places, 1, 1, 1)), -2)
    scores = torch.stack([query @ near.mT for near in shifted(key)], -2) * query.shape[-1] ** -0.5
    shares = scores.masked_fill(inside == 0, -torch.inf).flatten(-2).softmax(-1).reshape(scores.shape).unbind(-2)
    mixed = reduce(torch.add, (share.to(near.dtype) @ near for share, near in zip(shares, shifted(value), strict=True)))
    return mixed.unflatten(4, wholes).permute(0, 1, 4, 2, 5, 3, 6).reshape(shape)


def _attention(query: Tensor, key: Tensor, value: Tensor, band: Tensor | None) -> Tensor:
    """Call PyTorch's attention. On a CPU, keys are padded to a whole SIMD vector where that is faster."""
    count = key.shape[-2]
    if query.is_cpu and count % _VECTOR > _VECTOR // 2:
        padding = -count % _VECTOR
        key, value = (F.pad(x.transpose(1, 2), [0, 0, 0, 0, 0, padding]).transpose(1, 2) for x in (key, value))
        band = F.pad(query.new_ones(1, count, dtype=torch.bool) if band is None else band, [0, padding])
    return F.scaled_dot_product_attention(query, key, value, band)


class _Reach(NamedTuple):
    queries: int
    keys: int
    lead: int  # Keys before the first query.
    radius: int


def _blocks(operands: _Operands, dim: int, size: int, window: int | None) -> list[tuple[_Reach, _Operands]]:
    """Split the queries along `dim` into blocks of `size`, each with the keys and values that it can reach."""
    length = operands[0].shape[dim]
    radius = length if window is None else window // 2
    runs = [*itertools.pairwise([*range(0, length, size), length])]
    spans = [(max(0, start - radius), min(length, stop + radius)) for start, stop in runs]
    parts = zip(operands[0].split(size, dim), *(_spans_of(x, dim, spans) for x in operands[1:]), strict=True)
    return [
        (_Reach(stop - start, last - first, start - first, radius), (query, key, value))
        for (start, stop), (first, last), (query, key, value) in zip(runs, spans, parts, strict=True)
    ]


def _spans_of(x: Tensor, dim: int, spans: list[tuple[int, int]]) -> list[Tensor]:
    if len(spans) == 1:
        return [x]
    if not x.requires_grad or len(spans) <= _FEW_SLICES:
        return [x.narrow(dim, first, last - first) for first, last in spans]
    # Each slice's gradient is as large as the whole, so many spans are put together from the parts of one split.
    edges = sorted({edge for span in spans for edge in span})
    parts = x.split([stop - start for start, stop in itertools.pairwise(edges)], dim)
    return [_joined(parts[edges.index(first) : edges.index(last)], dim) for first, last in spans]


def _band(down: _Reach, along: _Reach, like: Tensor) -> Tensor | None:
    """Return a (queries, keys) mask that is true within the window, or None if it would be true everywhere."""
    if all(max(axis.lead + axis.queries, axis.keys - axis.lead) - 1 <= axis.radius for axis in (down, along)):
        return None
    vertical, horizontal = (
        like.new_ones(axis.queries, axis.keys, dtype=torch.bool)
        .triu(axis.lead - axis.radius)
        .tril(axis.lead + axis.radius)
        for axis in (down, along)
    )
    return torch.kron(vertical, horizontal)


def _joined(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat([*parts], dim)
