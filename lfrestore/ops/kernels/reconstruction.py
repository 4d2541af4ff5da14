"""The part of `reconstruct` that works on each pixel: two 1x1 layers, whose wide middle never leaves the registers.

The backward pass makes the middle again, once for the input's gradient and once for the weights'.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import block_size, blocks, dot_precision, gradient_share, launch, register_backward


@triton.jit
def _rows(array: tl.tensor, row: tl.tensor, rows: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> Any:
    """Return pointers to whole rows of a dense (rows, WIDTH) array, and their mask."""
    column = tl.arange(0, BLOCK)[None, :]
    return array + row.to(tl.int64)[:, None] * WIDTH + column, (row < rows)[:, None] & (column < WIDTH)


@triton.jit
def _load(array: tl.tensor, row: tl.tensor, rows: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr) -> tl.tensor:
    pointers, mask = _rows(array, row, rows, WIDTH, BLOCK)
    return tl.load(pointers, mask, other=0.0)


@triton.jit
def _store(
    values: tl.tensor, array: tl.tensor, row: tl.tensor, rows: tl.tensor, WIDTH: tl.constexpr, BLOCK: tl.constexpr
) -> None:
    pointers, mask = _rows(array, row, rows, WIDTH, BLOCK)
    tl.store(pointers, values, mask)


@triton.jit(do_not_specialize=["pixels"])
def _two_layers_kernel(
    x: tl.tensor, first: tl.tensor, second: tl.tensor, grad: tl.tensor, result: tl.tensor,
    slope: tl.tensor, pixels: tl.tensor, C: tl.constexpr, WIDE: tl.constexpr, OUT: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_O: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Compute the output or, given its `grad`, the input's gradient. Weights are (WIDE, C) and (WIDE, OUT)."""
    pixel = tl.program_id(0) * BLOCK_P + tl.arange(0, BLOCK_P)
    features = _load(x, pixel, pixels, C, BLOCK_C)
    if grad is None:
        total = tl.zeros((BLOCK_P, BLOCK_O), tl.float32)
    else:
        total = tl.zeros((BLOCK_P, BLOCK_C), tl.float32)
        upstream = _load(grad, pixel, pixels, OUT, BLOCK_O)
    for start in range(0, WIDE, BLOCK_W):
        unit = start + tl.arange(0, BLOCK_W)
        inward, outward = _load(first, unit, WIDE, C, BLOCK_C), _load(second, unit, WIDE, OUT, BLOCK_O)
        middle = tl.dot(features, tl.trans(inward), input_precision=PRECISION)
        gain = tl.where(middle > 0, 1.0, slope)
        if grad is None:
            total = tl.dot((gain * middle).to(features.dtype), outward, total, input_precision=PRECISION)
        else:
            back = gain * tl.dot(upstream, tl.trans(outward), input_precision=PRECISION)
            total = tl.dot(back.to(features.dtype), inward, total, input_precision=PRECISION)
    if grad is None:
        _store(total, result, pixel, pixels, OUT, BLOCK_O)
    else:
        _store(total, result, pixel, pixels, C, BLOCK_C)


@triton.jit(do_not_specialize=["pixels"])
def _two_gradients_kernel(
    x: tl.tensor, first: tl.tensor, second: tl.tensor, grad: tl.tensor, first_sums: tl.tensor, second_sums: tl.tensor,
    SHARE: tl.constexpr, slope: tl.tensor, pixels: tl.tensor, C: tl.constexpr, WIDE: tl.constexpr, OUT: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr, BLOCK_W: tl.constexpr, BLOCK_O: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Sum both weights' gradients for a block of hidden units, over `SHARE` of the pixels."""
    UNIT_BLOCKS: tl.constexpr = (WIDE + BLOCK_W - 1) // BLOCK_W
    unit, share = tl.program_id(0) % UNIT_BLOCKS * BLOCK_W + tl.arange(0, BLOCK_W), tl.program_id(0) // UNIT_BLOCKS
    inward, outward = _load(first, unit, WIDE, C, BLOCK_C), _load(second, unit, WIDE, OUT, BLOCK_O)
    first_total, second_total = tl.zeros((BLOCK_W, BLOCK_C), tl.float32), tl.zeros((BLOCK_W, BLOCK_O), tl.float32)
    for start in range(0, SHARE, BLOCK_P):
        pixel = share * SHARE + start + tl.arange(0, BLOCK_P)
        features, upstream = _load(x, pixel, pixels, C, BLOCK_C), _load(grad, pixel, pixels, OUT, BLOCK_O)
        middle = tl.dot(inward, tl.trans(features), input_precision=PRECISION)
        gain = tl.where(middle > 0, 1.0, slope)
        back = gain * tl.dot(outward, tl.trans(upstream), input_precision=PRECISION)
        first_total = tl.dot(back.to(features.dtype), features, first_total, input_precision=PRECISION)
        second_total = tl.dot((gain * middle).to(features.dtype), upstream, second_total, input_precision=PRECISION)
    _store(first_total, first_sums + share.to(tl.int64) * WIDE * C, unit, WIDE, C, BLOCK_C)
    _store(second_total, second_sums + share.to(tl.int64) * WIDE * OUT, unit, WIDE, OUT, BLOCK_O)


def _tiling(item_size: int, backward: bool) -> dict[str, int]:
    return {"BLOCK_P": 128 // item_size, "BLOCK_W": 128 // item_size, "num_stages": 4 // item_size}


def _gradient_tiling(item_size: int) -> dict[str, int]:
    return {"BLOCK_P": 128 // item_size, "BLOCK_W": 128 // item_size, "num_stages": 4 // item_size, "programs": 1024}


def _prepared(x: Tensor, first: Tensor, second: Tensor, slope: float) -> tuple[list[Tensor], dict[str, Any]]:
    """Return dense operands of one type, and the arguments that both kernels take."""
    (pixels, channels), (wide, out_channels) = x.shape, second.shape
    options = {"slope": slope, "pixels": pixels, "C": channels, "WIDE": wide, "OUT": out_channels}
    options |= {"BLOCK_C": block_size(channels), "BLOCK_O": block_size(out_channels)}
    return [part.to(x.dtype).contiguous() for part in (x, first, second)], options | {"PRECISION": dot_precision(x)}


def _empty_output(x: Tensor, first: Tensor, second: Tensor, slope: float) -> Tensor:
    return x.new_empty(x.shape[0], second.shape[1])


@torch.library.custom_op("lfrestore::two_layers", mutates_args=())
def fused_two_layers(x: Tensor, first: Tensor, second: Tensor, slope: float) -> Tensor:
    """Compute `leaky_relu(x @ first.T, slope) @ second`."""
    operands, options = _prepared(x, first, second, slope)
    y = _empty_output(x, first, second, slope)
    tiling = _tiling(x.element_size(), False)
    launch(_two_layers_kernel, blocks(x.shape[0], tiling["BLOCK_P"]), *operands, None, y, **options, **tiling)
    return y


fused_two_layers.register_fake(_empty_output)


@torch.library.custom_op("lfrestore::two_layers_backward", mutates_args=())
def _gradients(grad: Tensor, x: Tensor, first: Tensor, second: Tensor, slope: float) -> list[Tensor]:
    operands, options = _prepared(x, first, second, slope)
    grad, grad_x, pixels = grad.contiguous(), x.new_empty(x.shape), x.shape[0]
    tiling = _tiling(x.element_size(), True)
    launch(_two_layers_kernel, blocks(pixels, tiling["BLOCK_P"]), *operands, grad, grad_x, **options, **tiling)
    options |= _gradient_tiling(x.element_size())
    unit_blocks = blocks(first.shape[0], options["BLOCK_W"])
    share = gradient_share(pixels, unit_blocks, options["BLOCK_P"], options.pop("programs"))
    sums = [x.new_empty(blocks(pixels, share), *weight.shape, dtype=torch.float32) for weight in (first, second)]
    launch(_two_gradients_kernel, blocks(pixels, share) * unit_blocks, *operands, grad, *sums, share, **options)
    return [grad_x, *(partial.sum(0) for partial in sums)]


@_gradients.register_fake
def _(grad: Tensor, x: Tensor, first: Tensor, second: Tensor, slope: float) -> list[Tensor]:
    return [x.new_empty(x.shape), *(x.new_empty(weight.shape, dtype=torch.float32) for weight in (first, second))]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *operands, ctx.slope = inputs
    ctx.save_for_backward(*operands)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_gradients(grad, *ctx.saved_tensors, ctx.slope), None


register_backward(fused_two_layers, _backward, _save)
