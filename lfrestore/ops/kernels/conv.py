"""`plane_conv` as an implicit matrix product over a dense (pixels, channels) array.

An axis is a *step*, the number of pixels between two taps, and a *period*, after which the axis starts again.
A tap lies inside the light field when `0 <= pixel % period + offset·step < period`, whichever the axis is.
"""

import math
from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from . import sliding
from .launch import block_size, blocks, dot_precision, gradient_share, launch, register_backward

_GEOMETRY = ["pixels", "step0", "step1", "step2", "period0", "period1", "period2"]


@triton.jit
def _within(phase: tl.tensor, shift: tl.tensor, period: tl.tensor) -> tl.tensor:
    # A negative position turns into a large unsigned one, so one comparison checks both ends.
    return (phase[:, None] + shift[None, :]).to(tl.uint32) < period.to(tl.uint32)


@triton.jit
def load_taps(
    rows: tl.tensor, live: tl.tensor, column: tl.tensor,
    phase0: tl.tensor, phase1: tl.tensor, phase2: tl.tensor,
    step0: tl.tensor, step1: tl.tensor, step2: tl.tensor,
    period0: tl.tensor, period1: tl.tensor, period2: tl.tensor,
    C: tl.constexpr, K0: tl.constexpr, K1: tl.constexpr, K2: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """Load a block of the unfolded input, whose columns run over taps and, within a tap, channels."""
    tap = column // C
    shift0 = (tap // (K1 * K2) - K0 // 2) * step0
    shift1 = (tap // K2 % K1 - K1 // 2) * step1
    shift2 = (tap % K2 - K2 // 2) * step2
    mask = live[:, None] & (column < K0 * K1 * K2 * C)[None, :]
    if K0 > 1:
        mask &= _within(phase0, shift0, period0)
    if K1 > 1:
        mask &= _within(phase1, shift1, period1)
    if K2 > 1:
        mask &= _within(phase2, shift2, period2)
    offset = (shift0 + shift1 + shift2).to(tl.int64) * C + column % C
    return tl.load(rows[:, None] + offset[None, :], mask, other=0.0)


@triton.jit(do_not_specialize=_GEOMETRY)
def _conv_kernel(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, residual: tl.tensor, y: tl.tensor,
    slope: tl.tensor, pixels: tl.tensor,
    step0: tl.tensor, step1: tl.tensor, step2: tl.tensor,
    period0: tl.tensor, period1: tl.tensor, period2: tl.tensor,
    C: tl.constexpr, OUT: tl.constexpr, K0: tl.constexpr, K1: tl.constexpr, K2: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_O: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    COLUMNS: tl.constexpr = K0 * K1 * K2 * C
    OUT_BLOCKS: tl.constexpr = (OUT + BLOCK_O - 1) // BLOCK_O
    pixel = tl.program_id(0) // OUT_BLOCKS * BLOCK_P + tl.arange(0, BLOCK_P)
    out = tl.program_id(0) % OUT_BLOCKS * BLOCK_O + tl.arange(0, BLOCK_O)
    live = pixel < pixels
    rows = x + pixel.to(tl.int64) * C
    phase0, phase1, phase2 = pixel % period0, pixel % period1, pixel % period2

    total = tl.zeros((BLOCK_P, BLOCK_O), tl.float32)
    for start in range(0, COLUMNS, BLOCK_K):
        column = start + tl.arange(0, BLOCK_K)
        taps = load_taps(
            rows, live, column, phase0, phase1, phase2, step0, step1, step2, period0, period1, period2, C, K0, K1, K2
        )
        used = (column < COLUMNS)[:, None] & (out < OUT)[None, :]
        filters = tl.load(weight + column[:, None] + out[None, :] * COLUMNS, used, other=0.0)
        total = tl.dot(taps, filters, total, input_precision=PRECISION)

    if bias is not None:
        total += tl.load(bias + out, out < OUT).to(tl.float32)[None, :]
    total = tl.where(total > 0, total, total * slope)
    offset = pixel.to(tl.int64)[:, None] * OUT + out[None, :]
    mask = live[:, None] & (out < OUT)[None, :]
    if residual is not None:
        total += tl.load(residual + offset, mask).to(tl.float32)
    tl.store(y + offset, total, mask)


@triton.jit
def _advance(phase: tl.tensor, distance: tl.tensor, period: tl.tensor) -> tl.tensor:
    """Compute `(phase + distance) % period` without a division, for a distance under the period."""
    return tl.where(phase + distance >= period, phase + distance - period, phase + distance)


@triton.jit(do_not_specialize=_GEOMETRY)
def _weight_gradient_kernel(
    x: tl.tensor, grad: tl.tensor, partials: tl.tensor, pixels: tl.tensor,
    step0: tl.tensor, step1: tl.tensor, step2: tl.tensor,
    period0: tl.tensor, period1: tl.tensor, period2: tl.tensor,
    C: tl.constexpr, OUT: tl.constexpr, K0: tl.constexpr, K1: tl.constexpr, K2: tl.constexpr, SHARE: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_O: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Each program sums over its `SHARE` of the pixels into its own slot: no atomics, so results repeat exactly."""
    COLUMNS: tl.constexpr = K0 * K1 * K2 * C
    COLUMN_BLOCKS: tl.constexpr = (COLUMNS + BLOCK_K - 1) // BLOCK_K
    OUT_BLOCKS: tl.constexpr = (OUT + BLOCK_O - 1) // BLOCK_O
    column = tl.program_id(0) % COLUMN_BLOCKS * BLOCK_K + tl.arange(0, BLOCK_K)
    out = tl.program_id(0) // COLUMN_BLOCKS % OUT_BLOCKS * BLOCK_O + tl.arange(0, BLOCK_O)
    share = tl.program_id(0) // (COLUMN_BLOCKS * OUT_BLOCKS)
    first = share * SHARE + tl.arange(0, BLOCK_P)
    phase0, phase1, phase2 = first % period0, first % period1, first % period2

    total = tl.zeros((BLOCK_K, BLOCK_O), tl.float32)
    for start in range(0, SHARE, BLOCK_P):
        live = first + start < pixels
        pixel = (first + start).to(tl.int64)
        taps = load_taps(
            x + pixel * C, live, column,
            phase0, phase1, phase2, step0, step1, step2, period0, period1, period2, C, K0, K1, K2,
        )  # fmt: skip
        upstream = tl.load(grad + pixel[:, None] * OUT + out[None, :], live[:, None] & (out < OUT)[None, :], other=0.0)
        total = tl.dot(tl.trans(taps), upstream, total, input_precision=PRECISION)
        phase0 = _advance(phase0, BLOCK_P % period0, period0)
        phase1 = _advance(phase1, BLOCK_P % period1, period1)
        phase2 = _advance(phase2, BLOCK_P % period2, period2)

    offset = (share.to(tl.int64) * COLUMNS + column[:, None]) * OUT + out[None, :]
    tl.store(partials + offset, total, (column < COLUMNS)[:, None] & (out < OUT)[None, :])


def _forward_tiling(columns: int, out_channels: int, item_size: int) -> dict[str, int]:
    return {
        "BLOCK_P": 128,
        "BLOCK_K": block_size(columns, 128 // item_size),
        "BLOCK_O": 128 if item_size == 2 and out_channels % 128 == 0 else block_size(out_channels, 64),
        "num_stages": 3,
    }


def _gradient_tiling(columns: int, out_channels: int, item_size: int) -> dict[str, int]:
    return {
        "BLOCK_P": 128 // item_size,
        "BLOCK_K": block_size(columns, 128),
        "BLOCK_O": block_size(out_channels, 64),
        "num_stages": 3,
        "programs": 1024,
    }


def _vectorisable(x: Tensor, taps: int) -> Tensor:
    """Pad the channels, on the second axis, where loading them one by one would cost more than the copy."""
    if x.shape[1] % 4 == 0 or x.shape[1] * taps <= 32:
        return x
    return F.pad(x, [0, 0] * (x.ndim - 2) + [0, -x.shape[1] % 8])


@torch.library.custom_op("lfrestore::plane_conv", mutates_args=())
def convolve(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    steps: list[int],
    periods: list[int],
    slope: float,
) -> Tensor:
    """Convolve (pixels, C) features with an (O, C, K0, K1, K2) weight, and return (pixels, O)."""
    x, weight = (_vectorisable(part, math.prod(weight.shape[2:])) for part in (x, weight))
    out_channels, channels, k0, k1, k2 = weight.shape
    filters = x.new_empty(out_channels, k0, k1, k2, channels).copy_(weight.movedim(1, -1))
    y = x.new_empty(x.shape[0], out_channels)
    bias, residual = (None if part is None else part.contiguous() for part in (bias, residual))
    if sliding.fits(x, weight, steps, periods):
        sliding.convolve(x.contiguous(), filters, bias, residual, y, slope, steps, periods)
        return y
    tiling = _forward_tiling(channels * k0 * k1 * k2, out_channels, x.element_size())
    launch(
        _conv_kernel,
        blocks(x.shape[0], tiling["BLOCK_P"]) * blocks(out_channels, tiling["BLOCK_O"]),
        x.contiguous(), filters, bias, residual, y,
        slope, x.shape[0], *steps, *periods, channels, out_channels, k0, k1, k2,
        PRECISION=dot_precision(x), **tiling,
    )  # fmt: skip
    return y


@convolve.register_fake
def _(x: Tensor, weight: Tensor, *_: Any) -> Tensor:
    return x.new_empty(x.shape[0], weight.shape[0])


@torch.library.custom_op("lfrestore::plane_conv_weight_gradient", mutates_args=())
def weight_gradient(x: Tensor, grad: Tensor, taps: list[int], steps: list[int], periods: list[int]) -> Tensor:
    """Compute an (O, C, *taps) weight's float32 gradient, from (pixels, C) inputs and (pixels, O) gradients."""
    given, x = x.shape[1], _vectorisable(x, math.prod(taps))
    (pixels, channels), out_channels = x.shape, grad.shape[1]
    columns = channels * math.prod(taps)
    tiling = _gradient_tiling(columns, out_channels, x.element_size())
    tiles = blocks(columns, tiling["BLOCK_K"]) * blocks(out_channels, tiling["BLOCK_O"])
    share = gradient_share(pixels, tiles, tiling["BLOCK_P"], tiling.pop("programs"))
    partials = x.new_empty(blocks(pixels, share), *taps, channels, out_channels, dtype=torch.float32)
    launch(
        _weight_gradient_kernel,
        partials.shape[0] * tiles,
        x.contiguous(), grad.contiguous(), partials, pixels, *steps, *periods, channels, out_channels, *taps, share,
        PRECISION=dot_precision(x), **tiling,
    )  # fmt: skip
    return partials.sum(0).permute(4, 3, 0, 1, 2)[:, :given].contiguous()


@weight_gradient.register_fake
def _(x: Tensor, grad: Tensor, taps: list[int], *_: Any) -> Tensor:
    return x.new_empty(grad.shape[1], x.shape[1], *taps, dtype=torch.float32)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, weight, bias, residual, ctx.steps, ctx.periods, ctx.slope = inputs
    ctx.has_bias, ctx.has_residual = bias is not None, residual is not None
    ctx.save_for_backward(x, weight, output if ctx.slope != 1 else None)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, weight, activated = ctx.saved_tensors
    grad_x = grad_weight = None
    grad_residual = grad if ctx.has_residual else None
    if activated is not None:
        grad = torch.ops.aten.leaky_relu_backward(grad, activated, ctx.slope, True)
    grad = grad.contiguous()
    if ctx.needs_input_grad[0]:
        # Walking the taps backwards is the same as flipping them.
        grad_x = convolve(grad, weight.transpose(0, 1), None, None, [-step for step in ctx.steps], ctx.periods, 1.0)
    if ctx.needs_input_grad[1]:
        grad_weight = weight_gradient(x, grad, weight.shape[2:], ctx.steps, ctx.periods)
    grad_bias = grad.sum(0, dtype=torch.float32) if ctx.has_bias else None
    return grad_x, grad_weight, grad_bias, grad_residual, None, None, None


register_backward(convolve, _backward, _save)


def plane_geometry(x: Tensor, plane: str, dilations: list[int]) -> tuple[list[int], list[int]]:
    """Return three steps and three periods for a plane. Those past its axes are 1."""
    _, rows, columns, _, height, width = x.shape
    spans = [rows * columns * height * width, columns * height * width, height * width, width, 1]
    axes, unused = ["uvhw".index(axis) for axis in plane], [1] * (3 - len(plane))
    steps = [spans[axis + 1] * dilation for axis, dilation in zip(axes, dilations, strict=True)]
    return steps + unused, [spans[axis] for axis in axes] + unused


def fused_plane_conv(
    x: Tensor,
    weight: Tensor,
    plane: str,
    bias: Tensor | None,
    dilations: list[int],
    slope: float,
    residual: Tensor | None,
) -> Tensor:
    if slope != 1 and residual is not None and torch.is_grad_enabled():
        # The backward pass reads the activation's sign from the output, and a residual would hide it.
        return fused_plane_conv(x, weight, plane, bias, dilations, slope, None) + residual
    batch, rows, columns, channels, height, width = x.shape
    y = convolve(
        x.movedim(3, -1).reshape(-1, channels),
        weight.reshape(*weight.shape, *[1] * (3 - len(plane))),
        bias,
        None if residual is None else residual.movedim(3, -1).flatten(0, 4),
        *plane_geometry(x, plane, dilations),
        slope,
    )
    return y.view(batch, rows, columns, height, width, weight.shape[0]).movedim(-1, 3)
