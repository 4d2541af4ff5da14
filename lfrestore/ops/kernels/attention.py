"""The part of ASA that touches every pixel: `x + attention · x · projection^T` on (B, views, pixels, C).

A block of features is read once and seen in two shapes: (views, pixels·C) to mix the views, and (views·pixels, C)
to project the channels.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .conv import weight_gradient
from .launch import block_size, blocks, dot_precision, launch, register_backward


@triton.jit
def _feature_block(
    view: tl.tensor, pixel: tl.tensor, channel: tl.tensor, pixels: tl.tensor, view_count: tl.tensor, C: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return a block's offsets and mask, from indices that broadcast to its shape."""
    return (view.to(tl.int64) * pixels + pixel) * C + channel, (view < view_count) & (pixel < pixels) & (channel < C)


@triton.jit
def _load_matrix(matrix: tl.tensor, row: tl.tensor, column: tl.tensor, size: tl.tensor) -> tl.tensor:
    return tl.load(matrix + row * size + column, (row < size) & (column < size), other=0.0)


@triton.jit(do_not_specialize=["pixels", "view_count"])
def _mixing_kernel(
    x: tl.tensor, attention: tl.tensor, projection: tl.tensor, y: tl.tensor, mixed_out: tl.tensor, pixels: tl.tensor,
    view_count: tl.tensor, VIEW_BLOCKS: tl.constexpr, C: tl.constexpr,
    BLOCK_V: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    CHANNEL_BLOCKS: tl.constexpr = (C + BLOCK_C - 1) // BLOCK_C
    first_out = tl.program_id(0) % CHANNEL_BLOCKS * BLOCK_C
    first_view = tl.program_id(0) // CHANNEL_BLOCKS % VIEW_BLOCKS * BLOCK_V
    place = tl.program_id(0) // (CHANNEL_BLOCKS * VIEW_BLOCKS)
    first_pixel = place % tl.cdiv(pixels, BLOCK_P) * BLOCK_P
    batch = (place // tl.cdiv(pixels, BLOCK_P)).to(tl.int64)
    scene = batch * view_count * pixels * C
    attention += batch * view_count * view_count

    views, channels = tl.arange(0, BLOCK_V), tl.arange(0, BLOCK_C)
    wide, tall = tl.arange(0, BLOCK_P * BLOCK_C)[None, :], tl.arange(0, BLOCK_V * BLOCK_P)[:, None]
    tall_view, tall_pixel = first_view + tall // BLOCK_P, first_pixel + tall % BLOCK_P
    total = tl.zeros((BLOCK_V * BLOCK_P, BLOCK_C), tl.float32)
    for first_in in range(0, C, BLOCK_C):
        mixed = tl.zeros((BLOCK_V, BLOCK_P * BLOCK_C), tl.float32)
        for source in range(0, VIEW_BLOCKS * BLOCK_V, BLOCK_V):
            offset, mask = _feature_block(
                source + views[:, None], first_pixel + wide // BLOCK_C, first_in + wide % BLOCK_C, pixels, view_count, C
            )
            features = tl.load(x + scene + offset, mask, other=0.0)
            shares = _load_matrix(attention, first_view + views[:, None], source + views[None, :], view_count)
            mixed = tl.dot(shares.to(features.dtype), features, mixed, input_precision=PRECISION)
        by_pixel = tl.reshape(mixed.to(x.dtype.element_ty), (BLOCK_V * BLOCK_P, BLOCK_C))
        if mixed_out is not None:
            offset, mask = _feature_block(tall_view, tall_pixel, first_in + channels[None, :], pixels, view_count, C)
            tl.store(mixed_out + scene + offset, by_pixel, mask & (first_out == 0))
        weights = _load_matrix(projection, first_out + channels[None, :], first_in + channels[:, None], C)
        total = tl.dot(by_pixel, weights, total, input_precision=PRECISION)

    offset, mask = _feature_block(tall_view, tall_pixel, first_out + channels[None, :], pixels, view_count, C)
    tl.store(y + scene + offset, total + tl.load(x + scene + offset, mask).to(tl.float32), mask)


@triton.jit(do_not_specialize=["pixels", "view_count"])
def _attention_gradient_kernel(
    x: tl.tensor, grad: tl.tensor, projection: tl.tensor, partials: tl.tensor, pixels: tl.tensor,
    view_count: tl.tensor, VIEW_BLOCKS: tl.constexpr, C: tl.constexpr, SHARE: tl.constexpr,
    BLOCK_V: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Sum `(grad[i] · projection) · x[j]` for each pair of views, over `SHARE` of the pixels."""
    first_source = tl.program_id(0) % VIEW_BLOCKS * BLOCK_V
    first_target = tl.program_id(0) // VIEW_BLOCKS % VIEW_BLOCKS * BLOCK_V
    place = tl.program_id(0) // (VIEW_BLOCKS * VIEW_BLOCKS)
    share = place % tl.cdiv(pixels, SHARE) * SHARE
    scene = (place // tl.cdiv(pixels, SHARE)).to(tl.int64) * view_count * pixels * C

    views, channels = tl.arange(0, BLOCK_V), tl.arange(0, BLOCK_C)
    wide, tall = tl.arange(0, BLOCK_P * BLOCK_C)[None, :], tl.arange(0, BLOCK_V * BLOCK_P)[:, None]
    total = tl.zeros((BLOCK_V, BLOCK_V), tl.float32)
    for start in range(0, SHARE, BLOCK_P):
        for first_in in range(0, C, BLOCK_C):
            projected = tl.zeros((BLOCK_V * BLOCK_P, BLOCK_C), tl.float32)
            for first_out in range(0, C, BLOCK_C):
                offset, mask = _feature_block(
                    first_target + tall // BLOCK_P, share + start + tall % BLOCK_P, first_out + channels[None, :],
                    pixels, view_count, C,
                )  # fmt: skip
                upstream = tl.load(grad + scene + offset, mask, other=0.0)
                weights = _load_matrix(projection, first_out + channels[:, None], first_in + channels[None, :], C)
                projected = tl.dot(upstream, weights, projected, input_precision=PRECISION)
            offset, mask = _feature_block(
                first_source + views[:, None], share + start + wide // BLOCK_C, first_in + wide % BLOCK_C,
                pixels, view_count, C,
            )  # fmt: skip
            features = tl.load(x + scene + offset, mask, other=0.0)
            by_view = tl.reshape(projected.to(features.dtype), (BLOCK_V, BLOCK_P * BLOCK_C))
            total = tl.dot(by_view, tl.trans(features), total, input_precision=PRECISION)

    target, source = first_target + views[:, None], first_source + views[None, :]
    tl.store(
        partials + (place.to(tl.int64) * view_count + target) * view_count + source,
        total,
        (target < view_count) & (source < view_count),
    )


def _tiling(x: Tensor) -> dict[str, int]:
    return {
        "BLOCK_V": block_size(x.shape[1], 32),
        "BLOCK_P": 8 // x.element_size(),
        "BLOCK_C": block_size(x.shape[3], 128 // x.element_size()),
        "num_stages": 4 // x.element_size(),
    }


def _gradient_tiling(x: Tensor) -> dict[str, int]:
    return _tiling(x) | {"SHARE": block_size(x.shape[2], 64, smallest=8)}


def _launch_mixing(x: Tensor, attention: Tensor, projection: Tensor, mixed_out: Tensor | None) -> Tensor:
    batch, views, pixels, channels = x.shape
    y = x.new_empty(x.shape)
    tiling = _tiling(x)
    view_blocks = blocks(views, tiling["BLOCK_V"])
    launch(
        _mixing_kernel,
        batch * blocks(pixels, tiling["BLOCK_P"]) * view_blocks * blocks(channels, tiling["BLOCK_C"]),
        x.contiguous(), attention.contiguous(), projection.to(x.dtype).contiguous(), y, mixed_out,
        pixels, views, view_blocks, channels, PRECISION=dot_precision(x, matmul=True), **tiling,
    )  # fmt: skip
    return y


@torch.library.custom_op("lfrestore::view_mixing", mutates_args=())
def fused_view_mixing(x: Tensor, attention: Tensor, projection: Tensor) -> Tensor:
    """Mix (B, views, pixels, C) features by a (B, views, views) attention and a (C, C) projection, and add them."""
    return _launch_mixing(x, attention, projection, None)


@fused_view_mixing.register_fake
def _(x: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape)


@torch.library.custom_op("lfrestore::view_mixing_backward", mutates_args=())
def _gradients(grad: Tensor, x: Tensor, attention: Tensor, projection: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    batch, views, pixels, channels = x.shape
    grad, x = grad.contiguous(), x.contiguous()
    mixed_grad = x.new_empty(x.shape)
    grad_x = _launch_mixing(grad, attention.mT, projection.T, mixed_grad)
    single = [1, 1, 1]
    grad_projection = weight_gradient(x.flatten(0, 2), mixed_grad.flatten(0, 2), single, single, single)

    tiling = _gradient_tiling(x)
    view_blocks = blocks(views, tiling["BLOCK_V"])
    partials = x.new_empty(batch, blocks(pixels, tiling["SHARE"]), views, views, dtype=torch.float32)
    launch(
        _attention_gradient_kernel,
        batch * partials.shape[1] * view_blocks**2,
        x, grad, projection.to(x.dtype).contiguous(), partials, pixels, views, view_blocks, channels,
        PRECISION=dot_precision(x, matmul=True), **tiling,
    )  # fmt: skip
    return grad_x, partials.sum(1), grad_projection.view(channels, channels)


@_gradients.register_fake
def _(grad: Tensor, x: Tensor, attention: Tensor, projection: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return x.new_empty(x.shape), attention.new_empty(attention.shape), projection.new_empty(projection.shape)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    return _gradients(grad, *ctx.saved_tensors)


register_backward(fused_view_mixing, _backward, _save)
