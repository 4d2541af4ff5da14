"""`warp_to_center` and `occlusion_maps`, with no grid tensor and, for the maps, no warped views in memory."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import block_size, blocks, launch, register_backward

_SIZES = ["rows", "columns", "height", "width"]


@triton.jit
def _locate(
    disparity: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    BLOCK_P: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """Return this program's view, its (BLOCK_P, 1) pixels, and their disparity."""
    per_view = tl.cdiv(height * width, BLOCK_P)
    view = (tl.program_id(0) // per_view).to(tl.int64)
    pixel = tl.program_id(0) % per_view * BLOCK_P + tl.arange(0, BLOCK_P)[:, None]
    live = pixel < height * width
    batch = view // (rows * columns)
    d = tl.load(disparity + batch * height * width + pixel, live, other=0.0).to(tl.float32)
    return view, batch, view // columns % rows, view % columns, pixel, live, d


@triton.jit
def along_axis(
    pixel: tl.tensor, d: tl.tensor, step: tl.tensor, length: tl.tensor, BORDER: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Return a sample's lower neighbour along one axis, its fraction, and its position's derivative in `d`."""
    position = pixel.to(tl.float32) - d * step.to(tl.float32)
    # Without a border, the bounds only keep wild disparities from overflowing the index.
    low = 0.0 if BORDER else -2.0
    high = (length - 1 if BORDER else length + 1).to(tl.float32)
    bounded = tl.where(position < low, low, tl.where(position > high, high, position))
    lower = tl.floor(bounded)
    return lower.to(tl.int32), bounded - lower, tl.where(bounded == position, -step.to(tl.float32), 0.0)


@triton.jit
def corner_at(
    y: tl.tensor, x: tl.tensor, height: tl.tensor, width: tl.tensor, stride_h: tl.tensor, stride_w: tl.tensor
) -> tuple[tl.tensor, ...]:
    return y.to(tl.int64) * stride_h + x.to(tl.int64) * stride_w, (y >= 0) & (y < height) & (x >= 0) & (x < width)


@triton.jit
def _sample(
    planes: tl.tensor,
    mask: tl.tensor,
    y: tl.tensor,
    x: tl.tensor,
    fy: tl.tensor,
    fx: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    stride_h: tl.tensor,
    stride_w: tl.tensor,
) -> tuple[tl.tensor, ...]:
    """Return the bilinear sample, and its derivatives in y and x."""
    value = tl.zeros(mask.shape, tl.float32)
    along_y, along_x = value, value
    for corner in tl.static_range(4):
        offset, inside = corner_at(y + corner // 2, x + corner % 2, height, width, stride_h, stride_w)
        sample = tl.load(planes + offset, mask & inside, other=0.0).to(tl.float32)
        wy, wx = fy if corner // 2 else 1 - fy, fx if corner % 2 else 1 - fx
        value += sample * wy * wx
        along_y += sample * wx * (corner // 2 * 2 - 1)
        along_x += sample * wy * (corner % 2 * 2 - 1)
    return value, along_y, along_x


@triton.jit(do_not_specialize=_SIZES)
def _warp_kernel(
    x: tl.tensor, disparity: tl.tensor, out: tl.tensor, grad: tl.tensor, grad_x: tl.tensor, grad_disparity: tl.tensor,
    rows: tl.tensor, columns: tl.tensor, height: tl.tensor, width: tl.tensor,
    stride_b: tl.tensor, stride_u: tl.tensor, stride_v: tl.tensor,
    stride_c: tl.tensor, stride_h: tl.tensor, stride_w: tl.tensor,
    C: tl.constexpr, BORDER: tl.constexpr, OCCLUSION: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr,
) -> None:  # fmt: skip
    """Run the forward pass if `out` is given, and else the backward pass, which samples again to save memory.

    `x` has any strides. `out`, `grad` and `grad_x` are dense (B, U, V, C, H, W); `grad_disparity` is (B, U, V, H, W).
    """
    view, batch, u, v, pixel, live, d = _locate(disparity, rows, columns, height, width, BLOCK_P)
    y0, fy, y_slope = along_axis(pixel // width, d, u - rows // 2, height, BORDER)
    x0, fx, x_slope = along_axis(pixel % width, d, v - columns // 2, width, BORDER)
    area = height.to(tl.int64) * width
    source = x + batch * stride_b + u * stride_u + v * stride_v
    here, _ = corner_at(pixel // width, pixel % width, height, width, stride_h, stride_w)
    centre = x + batch * stride_b + (rows // 2).to(tl.int64) * stride_u + (columns // 2).to(tl.int64) * stride_v + here

    if OCCLUSION:
        difference = tl.zeros((BLOCK_P, 1), tl.float32)
        for first in range(0, C, BLOCK_C):
            channel = first + tl.arange(0, BLOCK_C)[None, :].to(tl.int64)
            mask = live & (channel < C)
            warped = _sample(source + channel * stride_c, mask, y0, x0, fy, fx, height, width, stride_h, stride_w)[0]
            reference = tl.load(centre + channel * stride_c, mask, other=0.0).to(tl.float32)
            difference += tl.sum(tl.abs(warped - reference), 1, keep_dims=True)
        agreement = 1 - difference / C
        if out is not None:
            tl.store(out + view * area + pixel, agreement * agreement, live)
        else:
            per_difference = -2 * agreement / C * tl.load(grad + view * area + pixel, live, other=0.0).to(tl.float32)

    if out is None or not OCCLUSION:
        towards_disparity = tl.zeros((BLOCK_P, 1), tl.float32)
        for first in range(0, C, BLOCK_C):
            channel = first + tl.arange(0, BLOCK_C)[None, :].to(tl.int64)
            mask = live & (channel < C)
            plane = (view * C + channel) * area
            warped, along_y, along_x = _sample(
                source + channel * stride_c, mask, y0, x0, fy, fx, height, width, stride_h, stride_w
            )
            if out is not None:
                tl.store(out + plane + pixel, warped, mask)
            else:
                if OCCLUSION:
                    reference = tl.load(centre + channel * stride_c, mask, other=0.0).to(tl.float32)
                    upstream = per_difference * tl.where(warped > reference, 1, tl.where(warped < reference, -1, 0))
                    middle = (batch * rows + rows // 2) * columns + columns // 2
                    tl.atomic_add(grad_x + (middle * C + channel) * area + pixel, -upstream, mask, "relaxed")
                else:
                    upstream = tl.load(grad + plane + pixel, mask, other=0.0).to(tl.float32)
                towards_disparity += tl.sum(upstream * (along_y * y_slope + along_x * x_slope), 1, keep_dims=True)
                for corner in tl.static_range(4):
                    offset, inside = corner_at(y0 + corner // 2, x0 + corner % 2, height, width, width, 1)
                    share = (fy if corner // 2 else 1 - fy) * (fx if corner % 2 else 1 - fx)
                    tl.atomic_add(grad_x + plane + offset, upstream * share, mask & inside & (share != 0), "relaxed")
        if grad_disparity is not None:
            tl.store(grad_disparity + view * area + pixel, towards_disparity, live)


def _tiling(channels: int, backward: bool) -> dict[str, int]:
    channel_block = block_size(channels, 8, 1)
    return {"BLOCK_P": max(128, 512 // channel_block), "BLOCK_C": channel_block}


def _launch(x: Tensor, disparity: Tensor, buffers: list[Tensor | None], border: bool, occlusion: bool) -> None:
    batch, rows, columns, channels, height, width = x.shape
    tiling = _tiling(channels, buffers[0] is None)
    launch(
        _warp_kernel,
        batch * rows * columns * blocks(height * width, tiling["BLOCK_P"]),
        x, disparity.contiguous(), *buffers, rows, columns, height, width, *x.stride(),
        channels, border, occlusion, **tiling,
    )  # fmt: skip


def _empty_output(x: Tensor, disparity: Tensor, border: bool, occlusion: bool) -> Tensor:
    return x.new_empty(*x.shape[:3], 1 if occlusion else x.shape[3], *x.shape[4:])


@torch.library.custom_op("lfrestore::warp", mutates_args=())
def fused_warp(x: Tensor, disparity: Tensor, border: bool, occlusion: bool) -> Tensor:
    out = _empty_output(x, disparity, border, occlusion)
    _launch(x, disparity, [out, None, None, None], border, occlusion)
    return out


fused_warp.register_fake(_empty_output)


@torch.library.custom_op("lfrestore::warp_backward", mutates_args=())
def _gradients(grad: Tensor, x: Tensor, disparity: Tensor, border: bool, occlusion: bool) -> tuple[Tensor, Tensor]:
    grad_x = x.new_zeros(x.shape, dtype=torch.float32)
    per_view = x.new_empty(*x.shape[:3], *x.shape[4:], dtype=torch.float32)
    _launch(x, disparity, [None, grad.contiguous(), grad_x, per_view], border, occlusion)
    return grad_x.to(x.dtype), per_view.sum((1, 2)).to(disparity.dtype)


@_gradients.register_fake
def _(grad: Tensor, x: Tensor, disparity: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), disparity.new_empty(disparity.shape)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, disparity, *ctx.flags = inputs
    ctx.save_for_backward(x, disparity)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(grad, *ctx.saved_tensors, *ctx.flags), None, None


register_backward(fused_warp, _backward, _save)
