"""`MultiPatternConv` in two launches. Each branch goes through its part of the 1x1 while it is still in registers.

The first launch takes the four planes and leaves the sum of the two EPI branches. The second convolves that sum and
finishes the 1x1. Branches reach memory only when a backward pass will need them.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .conv import convolve, load_taps, plane_geometry, weight_gradient
from .launch import KEEPS_TABLES, block_size, blocks, constants, dot_precision, launch, register_backward

_SINGLE = [1, 1, 1]


@triton.jit(do_not_specialize=["pixels"])
def _branches_kernel(
    x: tl.tensor, weights: tl.tensor, biases: tl.tensor, reduction: tl.tensor, geometry: tl.tensor,
    earlier: tl.tensor, y: tl.tensor, epi_sum: tl.tensor, branches: tl.tensor, pixels: tl.tensor,
    BRANCHES: tl.constexpr, C: tl.constexpr, OUT: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_C: tl.constexpr, BLOCK_O: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Convolve and merge branches, each with three steps and periods in `geometry`. The last launch adds `earlier`."""
    pixel = tl.program_id(0) * BLOCK_P + tl.arange(0, BLOCK_P)
    live, wide = pixel < pixels, pixel.to(tl.int64)
    out = tl.arange(0, BLOCK_O)
    total = tl.zeros((BLOCK_P, BLOCK_O), tl.float32)
    for first in range(0, C, BLOCK_C):
        channel = first + tl.arange(0, BLOCK_C)
        offset, mask = wide[:, None] * C + channel[None, :], live[:, None] & (channel < C)[None, :]
        epis = tl.zeros((BLOCK_P, BLOCK_C), tl.float32)
        for branch in range(BRANCHES):
            step0, step1 = tl.load(geometry + 6 * branch), tl.load(geometry + 6 * branch + 1)
            period0, period1 = tl.load(geometry + 6 * branch + 3), tl.load(geometry + 6 * branch + 4)
            phase0, phase1 = pixel % period0, pixel % period1
            found = tl.zeros((BLOCK_P, BLOCK_C), tl.float32)
            for start in range(0, 9 * C, BLOCK_K):
                column = start + tl.arange(0, BLOCK_K)
                taps = load_taps(
                    x + wide * C, live, column, phase0, phase1, phase1, step0, step1, step1, period0, period1, period1,
                    C, 3, 3, 1,
                )  # fmt: skip
                used = (column < 9 * C)[:, None] & (channel < C)[None, :]
                filters = tl.load(weights + (branch * C + channel[None, :]) * 9 * C + column[:, None], used, other=0.0)
                found = tl.dot(taps, filters, found, input_precision=PRECISION)
            found += tl.load(biases + branch * C + channel, channel < C, other=0.0).to(tl.float32)[None, :]
            found = tl.where(found < 0, 0.0, found)
            epis += tl.where(branch >= 2, found, 0.0)
            if branches is not None:
                tl.store(branches + pixels.to(tl.int64) * C * branch + offset, found, mask)
            used = (channel < C)[:, None] & (out < OUT)[None, :]
            shares = tl.load(reduction + (branch * OUT + out[None, :]) * C + channel[:, None], used, other=0.0)
            total = tl.dot(found.to(shares.dtype), shares, total, input_precision=PRECISION)
        if epi_sum is not None:
            tl.store(epi_sum + offset, epis, mask)

    place, kept = wide[:, None] * OUT + out[None, :], live[:, None] & (out < OUT)[None, :]
    if earlier is not None:
        total += tl.load(earlier + place, kept).to(tl.float32)
        total = tl.where(total < 0, 0.0, total)
    tl.store(y + place, total, kept)


def _tiling(channels: int, out_channels: int, item_size: int) -> dict[str, int]:
    return {
        "BLOCK_P": 64,
        "BLOCK_K": block_size(9 * channels, 128 // item_size),
        "BLOCK_C": block_size(channels, 128 // item_size),
        "BLOCK_O": block_size(out_channels),
        "num_stages": 2,
    }


def _empty_results(x: Tensor, weights: Tensor, biases: Tensor, reduction: Tensor, _: Any, keep: bool) -> list[Tensor]:
    shapes = (x.shape[0], reduction.shape[0]), x.shape, (5 if keep else 0, *x.shape)
    return [x.new_empty(shape) for shape in shapes]


@torch.library.custom_op("lfrestore::multi_pattern_conv", mutates_args=(), tags=KEEPS_TABLES)
def _patterns(
    x: Tensor, weights: Tensor, biases: Tensor, reduction: Tensor, geometry: list[int], keep: bool
) -> list[Tensor]:
    """Return the output, the sum of the EPI branches, and the branches themselves if `keep` is set.

    `x` is (pixels, C), `weights` (5, C, C, 3, 3), `biases` (5, C) and `reduction` (O, 5, C).
    """
    (pixels, channels), out_channels = x.shape, reduction.shape[0]
    y, epi_sum, branches = results = _empty_results(x, weights, biases, reduction, geometry, keep)
    filters, shares = weights.movedim(2, -1).to(x.dtype).contiguous(), reduction.movedim(1, 0).to(x.dtype).contiguous()
    table = constants(tuple(geometry), torch.int32, x.device).view(5, 6)
    tiling = _tiling(channels, out_channels, x.element_size())
    for source, part, earlier, summed in (x.contiguous(), slice(0, 4), None, epi_sum), (epi_sum, slice(4, 5), y, None):
        launch(
            _branches_kernel,
            blocks(pixels, tiling["BLOCK_P"]),
            source, filters[part], biases.contiguous()[part], shares[part], table[part], earlier, y, summed,
            branches[part] if keep else None, pixels, part.stop - part.start, channels, out_channels,
            PRECISION=dot_precision(x), **tiling,
        )  # fmt: skip
    return results


_patterns.register_fake(_empty_results)


def _save(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    x, weights, _, reduction, ctx.geometry, _ = inputs
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(x, weights, reduction, *output)


def _backward(ctx: Any, grads: list[Tensor]) -> tuple[Tensor | None, ...]:
    x, weights, reduction, y, epi_sum, branches = ctx.saved_tensors
    grad = torch.ops.aten.threshold_backward(grads[0], y, 0).contiguous()
    grad_x = grad_epi_sum = None
    parts = []
    for index in reversed(range(5)):
        steps, periods = ctx.geometry[6 * index : 6 * index + 3], ctx.geometry[6 * index + 3 : 6 * index + 6]
        spread = reduction[:, index].T[..., None, None, None]
        through = convolve(grad, spread, None, grad_epi_sum if index in (2, 3) else None, _SINGLE, _SINGLE, 1.0)
        through = torch.ops.aten.threshold_backward(through, branches[index], 0)
        flipped = weights[index].transpose(0, 1)[..., None]
        back = convolve(through, flipped, None, grad_x, [-step for step in steps], periods, 1.0)
        grad_x, grad_epi_sum = (None, back) if index == 4 else (back, grad_epi_sum)
        parts.append(
            (
                weight_gradient(epi_sum if index == 4 else x, through, [3, 3, 1], steps, periods)[..., 0],
                through.sum(0, dtype=torch.float32),
                weight_gradient(branches[index], grad, _SINGLE, _SINGLE, _SINGLE).flatten(1),
            )
        )
    grad_weights, grad_biases, grad_reduction = (torch.stack(part[::-1]) for part in zip(*parts, strict=True))
    return grad_x, grad_weights, grad_biases, grad_reduction.transpose(0, 1), None, None


register_backward(_patterns, _backward, _save)


def fused_patterns(x: Tensor, convs: list[Any], reduction: Tensor) -> Tensor:
    """Run `MultiPatternConv`. Of its five `convs`, the third and fourth are the EPIs', and the last takes their sum."""
    geometry = [value for conv in convs for part in plane_geometry(x, conv.plane, [1, 1]) for value in part]
    weights, biases = (torch.stack([getattr(conv, name) for conv in convs]) for name in ("weight", "bias"))
    tokens = x.movedim(3, -1)
    operands = tokens.flatten(0, 4), weights, biases, reduction.view(reduction.shape[0], 5, -1)
    y = _patterns(*operands, geometry, torch.is_grad_enabled())[0]
    return y.unflatten(0, tokens.shape[:5]).movedim(-1, 3)
