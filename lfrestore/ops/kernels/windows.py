"""`window_attention` on dense (pixels, C) arrays, with no mask, no scores in memory and no permuted copy.

A program owns a rectangle of one plane, for one head, and walks over the larger rectangle that its windows reach.
Windows are symmetric, so in the backward pass the same walk gives the gradients of its keys and values as well.
"""

import functools
import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import block_size, blocks, dot_precision, launch, register_backward

_GEOMETRY = ["rows", "columns", "row_step", "column_step", "inner", "middle", "middle_step", "outer_step"]


@triton.jit
def _rectangle(slot: tl.tensor, top: tl.tensor, left: tl.tensor, HEIGHT: tl.constexpr, WIDTH: tl.constexpr) -> Any:
    return top + slot // WIDTH, left + slot % WIDTH, slot < HEIGHT * WIDTH


@triton.jit
def _tokens(
    array: tl.tensor, pitch: tl.tensor, pixel: tl.tensor, live: tl.tensor, channel: tl.tensor, used: tl.tensor
) -> tl.tensor:
    return tl.load(array + pixel[:, None] * pitch + channel[None, :], live[:, None] & used[None, :], other=0.0)


@triton.jit(do_not_specialize=[*_GEOMETRY, "row_radius", "column_radius"])
def _window_kernel(
    query: tl.tensor, key: tl.tensor, value: tl.tensor, out: tl.tensor, log_total: tl.tensor,
    grad: tl.tensor, grad_query: tl.tensor, grad_key: tl.tensor, grad_value: tl.tensor,
    query_pitch: tl.tensor, key_pitch: tl.tensor, value_pitch: tl.tensor,
    rows: tl.tensor, columns: tl.tensor, row_step: tl.tensor, column_step: tl.tensor,
    inner: tl.tensor, middle: tl.tensor, middle_step: tl.tensor, outer_step: tl.tensor,
    row_radius: tl.tensor, column_radius: tl.tensor, HEADS: tl.constexpr, D: tl.constexpr,
    OWN_ROWS: tl.constexpr, OWN_COLUMNS: tl.constexpr, NEAR_ROWS: tl.constexpr, NEAR_COLUMNS: tl.constexpr,
    BLOCK_OWN: tl.constexpr, BLOCK_NEAR: tl.constexpr, BLOCK_D: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Run the backward pass if `grad` is given, and else the forward pass, which writes `out` and `log_total`."""
    SCALE: tl.constexpr = D**-0.5
    C: tl.constexpr = HEADS * D
    head, place = tl.program_id(0) % HEADS, tl.program_id(0) // HEADS
    across, down = tl.cdiv(columns, OWN_COLUMNS), tl.cdiv(rows, OWN_ROWS)
    top, left, plane = place // across % down * OWN_ROWS, place % across * OWN_COLUMNS, place // (across * down)
    origin = plane % inner + plane // inner % middle * middle_step + plane // (inner * middle) * outer_step
    channel, used = head * D + tl.arange(0, BLOCK_D), tl.arange(0, BLOCK_D) < D
    row, column, live = _rectangle(tl.arange(0, BLOCK_OWN), top, left, OWN_ROWS, OWN_COLUMNS)
    live &= (row < rows) & (column < columns)
    own = (origin + row * row_step + column * column_step).to(tl.int64)
    # Pushed inwards at the border, so that the reach has one size everywhere.
    near_top = tl.minimum(tl.maximum(top - row_radius, 0), rows - NEAR_ROWS)
    near_left = tl.minimum(tl.maximum(left - column_radius, 0), columns - NEAR_COLUMNS)

    q = _tokens(query, query_pitch, own, live, channel, used)
    total = tl.zeros((BLOCK_OWN, BLOCK_D), tl.float32)
    if grad is None:
        peak, mass = tl.full((BLOCK_OWN,), -1e30, tl.float32), tl.zeros((BLOCK_OWN,), tl.float32)
    else:
        k = _tokens(key, key_pitch, own, live, channel, used)
        v = _tokens(value, value_pitch, own, live, channel, used)
        g = _tokens(grad, C, own, live, channel, used)
        drift = tl.sum(g.to(tl.float32) * _tokens(out, C, own, live, channel, used), 1)
        norm = tl.load(log_total + own * HEADS + head, live, other=0.0)
        key_total, value_total = total, total

    for start in range(0, NEAR_ROWS * NEAR_COLUMNS, BLOCK_NEAR):
        slot = start + tl.arange(0, BLOCK_NEAR)
        near_row, near_column, there = _rectangle(slot, near_top, near_left, NEAR_ROWS, NEAR_COLUMNS)
        near = (origin + near_row * row_step + near_column * column_step).to(tl.int64)
        seen = there[None, :] & (tl.abs(row[:, None] - near_row[None, :]) <= row_radius)
        seen &= tl.abs(column[:, None] - near_column[None, :]) <= column_radius
        near_k = _tokens(key, key_pitch, near, there, channel, used)
        near_v = _tokens(value, value_pitch, near, there, channel, used)
        scores = tl.where(seen, tl.dot(q, tl.trans(near_k), input_precision=PRECISION) * SCALE, -float("inf"))
        if grad is None:
            higher = tl.maximum(peak, tl.max(scores, 1))
            shares, kept = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
            peak, mass = higher, mass * kept + tl.sum(shares, 1)
            total = tl.dot(shares.to(q.dtype), near_v, total * kept[:, None], input_precision=PRECISION)
        else:
            pull = tl.dot(g, tl.trans(near_v), input_precision=PRECISION) - drift[:, None]
            pull *= tl.exp(scores - norm[:, None])
            total = tl.dot(pull.to(q.dtype), near_k, total, input_precision=PRECISION)

            near_q = _tokens(query, query_pitch, near, there, channel, used)
            near_g = _tokens(grad, C, near, there, channel, used)
            near_drift = tl.sum(near_g.to(tl.float32) * _tokens(out, C, near, there, channel, used), 1)
            near_norm = tl.load(log_total + near * HEADS + head, there, other=0.0)
            scores = tl.dot(k, tl.trans(near_q), input_precision=PRECISION) * SCALE - near_norm[None, :]
            shares = tl.exp(tl.where(seen & live[:, None], scores, -float("inf")))
            value_total = tl.dot(shares.to(q.dtype), near_g, value_total, input_precision=PRECISION)
            pull = shares * (tl.dot(v, tl.trans(near_g), input_precision=PRECISION) - near_drift[None, :])
            key_total = tl.dot(pull.to(q.dtype), near_q, key_total, input_precision=PRECISION)

    offset, mask = own[:, None] * C + channel[None, :], live[:, None] & used[None, :]
    if grad is None:
        mass = tl.where(live, mass, 1.0)
        tl.store(out + offset, total / mass[:, None], mask)
        tl.store(log_total + own * HEADS + head, peak + tl.log(mass), live)
    else:
        tl.store(grad_query + offset, total * SCALE, mask)
        tl.store(grad_key + offset, key_total * SCALE, mask)
        tl.store(grad_value + offset, value_total, mask)


def _tiling(area: int, item_size: int, backward: bool) -> dict[str, int]:
    own = block_size(area, 128 // item_size)
    sizes = {"BLOCK_OWN": own, "BLOCK_NEAR": block_size(area, 32)}
    return sizes | {"num_warps": max(1, own * item_size // 32), "num_stages": 4 // item_size}


@functools.cache
def _rectangles(lengths: tuple[int, int], radii: tuple[int, int], own: int, near: int) -> dict[str, int]:
    """Find the rectangle of at most `own` queries that wastes least on keys outside its windows."""

    def shape(columns: int) -> dict[str, int]:
        sides = min(lengths[0], own // columns), columns
        reach = [min(length, side + 2 * radius) for length, side, radius in zip(lengths, sides, radii, strict=True)]
        return dict(zip(["OWN_ROWS", "OWN_COLUMNS", "NEAR_ROWS", "NEAR_COLUMNS"], [*sides, *reach], strict=True))

    return min(
        map(shape, range(1, min(lengths[1], own) + 1)),
        key=lambda s: blocks(s["NEAR_ROWS"] * s["NEAR_COLUMNS"], near) / (s["OWN_ROWS"] * s["OWN_COLUMNS"]),
    )


def _launch(
    operands: list[Tensor], buffers: list[Tensor | None], heads: int, lengths: list[int], steps: list[int],
    radii: list[int],
) -> None:  # fmt: skip
    operands = [x if x.stride(1) == 1 else x.contiguous() for x in operands]
    (pixels, channels), first = operands[0].shape, operands[0]
    tiling = _tiling(math.prod(lengths), first.element_size(), buffers[2] is not None)
    tiling |= _rectangles(tuple(lengths), tuple(radii), tiling["BLOCK_OWN"], tiling["BLOCK_NEAR"])
    # The planes are numbered over what lies inside, between and outside their two axes.
    (inner, inner_length), (outer, outer_length) = sorted(zip(steps, lengths, strict=True))
    rectangles = blocks(lengths[0], tiling["OWN_ROWS"]) * blocks(lengths[1], tiling["OWN_COLUMNS"])
    launch(
        _window_kernel,
        pixels // math.prod(lengths) * rectangles * heads,
        *operands, *buffers, *(x.stride(0) for x in operands), *lengths, *steps,
        inner, outer // (inner * inner_length), inner * inner_length, outer * outer_length,
        *radii, heads, channels // heads,
        BLOCK_D=block_size(channels // heads), PRECISION=dot_precision(first, matmul=True), **tiling,
    )  # fmt: skip


def _empty_results(query: Tensor, key: Tensor, value: Tensor, heads: int, *_: Any) -> tuple[Tensor, Tensor]:
    return query.new_empty(query.shape), query.new_empty(query.shape[0], heads, dtype=torch.float32)


@torch.library.custom_op("lfrestore::window_attention", mutates_args=())
def _attention(
    query: Tensor, key: Tensor, value: Tensor, heads: int, lengths: list[int], steps: list[int], radii: list[int]
) -> tuple[Tensor, Tensor]:
    out, log_total = _empty_results(query, key, value, heads)
    _launch([query, key, value], [out, log_total, None, None, None, None], heads, lengths, steps, radii)
    return out, log_total


_attention.register_fake(_empty_results)


def _empty_gradients(grad: Tensor, *_: Any) -> list[Tensor]:
    return [grad.new_empty(grad.shape) for _ in range(3)]


@torch.library.custom_op("lfrestore::window_attention_backward", mutates_args=())
def _gradients(
    grad: Tensor, saved: list[Tensor], heads: int, lengths: list[int], steps: list[int], radii: list[int]
) -> list[Tensor]:
    gradients = _empty_gradients(grad)
    _launch(saved[:3], [*saved[3:], grad.contiguous(), *gradients], heads, lengths, steps, radii)
    return gradients


_gradients.register_fake(_empty_gradients)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.geometry = inputs[3:]
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(*inputs[:3], *output)


def _backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(grad, list(ctx.saved_tensors), *ctx.geometry), None, None, None, None


register_backward(_attention, _backward, _save)


def fused_attention(
    query: Tensor, key: Tensor, value: Tensor, dims: list[int], heads: int, window: tuple[int | None, int | None]
) -> Tensor:
    """Compute windowed attention over two `dims` of (..., C) tokens."""
    lengths = [query.shape[dim] for dim in dims]
    steps = [math.prod(query.shape[dim + 1 : -1]) for dim in dims]
    radii = [length if side is None else side // 2 for length, side in zip(lengths, window, strict=True)]
    arrays = (x.flatten(0, -2) for x in (query, key, value))
    return _attention(*arrays, heads, lengths, steps, radii)[0].view(query.shape)
