"""`cost_volume` with a weight: each view is read at its shift and summed at once, so no shifted view is stored."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import KEEPS_TABLES, block_size, blocks, constants, dot_precision, launch, register_backward
from .warp import along_axis, corner_at

_WEIGHT_SLOTS = 64  # Programs add to one of these copies of the weight's gradient, so that they seldom collide.


@triton.jit
def _neighbour(
    y: tl.tensor, x: tl.tensor, fy: tl.tensor, fx: tl.tensor, height: tl.tensor, width: tl.tensor, corner: tl.constexpr
) -> tuple[tl.tensor, ...]:
    offset, inside = corner_at(y + corner // 2, x + corner % 2, height, width, width, 1)
    return offset, inside, (fy if corner // 2 else 1 - fy) * (fx if corner % 2 else 1 - fx)


@triton.jit(do_not_specialize=["candidates", "height", "width"])
def _cost_kernel(
    x: tl.tensor, weight: tl.tensor, maps: tl.tensor, disparities: tl.tensor, out: tl.tensor,
    grad: tl.tensor, grad_x: tl.tensor, grad_weight: tl.tensor, grad_maps: tl.tensor,
    candidates: tl.tensor, height: tl.tensor, width: tl.tensor,
    ROWS: tl.constexpr, COLUMNS: tl.constexpr, C: tl.constexpr, K: tl.constexpr,
    CORNERS: tl.constexpr, SLOTS: tl.constexpr,
    BLOCK_P: tl.constexpr, BLOCK_V: tl.constexpr, BLOCK_K: tl.constexpr, PRECISION: tl.constexpr,
) -> None:  # fmt: skip
    """Run the forward pass if `out` is given, and else the backward pass. Blocks are (pixels, views)."""
    VIEWS: tl.constexpr = ROWS * COLUMNS
    area = height.to(tl.int64) * width
    candidate, place = tl.program_id(0) % candidates, tl.program_id(0) // candidates
    batch = (place // tl.cdiv(height * width, BLOCK_P)).to(tl.int64)
    pixel = place % tl.cdiv(height * width, BLOCK_P) * BLOCK_P + tl.arange(0, BLOCK_P)[:, None]
    view, sums = tl.arange(0, BLOCK_V)[None, :], tl.arange(0, BLOCK_K)
    live = (pixel < area) & (view < VIEWS)
    d = tl.load(disparities + candidate)
    y0, fy, _ = along_axis(pixel // width, d, view // COLUMNS - ROWS // 2, height, False)
    x0, fx, _ = along_axis(pixel % width, d, view % COLUMNS - COLUMNS // 2, width, False)
    in_maps = (batch * VIEWS + view) * area + pixel
    visible = 1.0 if maps is None else tl.load(maps + in_maps, live, other=0.0).to(tl.float32)
    in_costs = ((batch * candidates + candidate) * area + pixel) * (C * K) + sums[None, :]
    wanted = (pixel < area) & (sums < K)[None, :]
    in_weight, weighted = sums[:, None] * VIEWS + view, (sums < K)[:, None] & (view < VIEWS)

    towards_maps = tl.zeros((BLOCK_P, BLOCK_V), tl.float32)
    for channel in range(C):
        planes = ((batch * VIEWS + view) * C + channel) * area
        shifted = tl.zeros((BLOCK_P, BLOCK_V), tl.float32)
        for corner in tl.static_range(CORNERS):
            offset, inside, share = _neighbour(y0, x0, fy, fx, height, width, corner)
            shifted += share * tl.load(x + planes + offset, live & inside, other=0.0).to(tl.float32)
        views = (shifted * visible).to(x.dtype.element_ty)
        filters = tl.load(weight + channel * K * VIEWS + in_weight, weighted, other=0.0)
        if out is not None:
            tl.store(out + in_costs + channel * K, tl.dot(views, tl.trans(filters), input_precision=PRECISION), wanted)
        else:
            upstream = tl.load(grad + in_costs + channel * K, wanted, other=0.0)
            slot = grad_weight + (tl.program_id(0) % SLOTS * C + channel) * K * VIEWS
            tl.atomic_add(
                slot + in_weight, tl.dot(tl.trans(upstream), views, input_precision=PRECISION), weighted, "relaxed"
            )
            by_view = tl.dot(upstream, filters, input_precision=PRECISION)
            towards_maps += by_view * shifted
            for corner in tl.static_range(CORNERS):
                offset, inside, share = _neighbour(y0, x0, fy, fx, height, width, corner)
                tl.atomic_add(grad_x + planes + offset, by_view * visible * share, live & inside, "relaxed")
    if grad_maps is not None:
        tl.atomic_add(grad_maps + in_maps, towards_maps, live, "relaxed")


def _tiling(view_block: int, corners: int, backward: bool) -> dict[str, int]:
    return {"BLOCK_P": max(16, 1024 // view_block // corners), "num_stages": 1}


def _launch(
    x: Tensor, weight: Tensor, maps: Tensor | None, disparities: list[float], buffers: list[Tensor | None]
) -> None:
    batch, rows, columns, channels, height, width = x.shape
    view_block = block_size(rows * columns)
    corners = 4 if any(disparity % 1 for disparity in disparities) else 1
    tiling = _tiling(view_block, corners, buffers[0] is None)
    launch(
        _cost_kernel,
        batch * blocks(height * width, tiling["BLOCK_P"]) * len(disparities),
        x.contiguous(), weight.to(x.dtype).contiguous(), None if maps is None else maps.contiguous(),
        constants(tuple(disparities), torch.float32, x.device), *buffers, len(disparities), height, width,
        rows, columns, channels, weight.shape[1], corners, _WEIGHT_SLOTS,
        BLOCK_V=view_block, BLOCK_K=block_size(weight.shape[1]), PRECISION=dot_precision(x, matmul=True), **tiling,
    )  # fmt: skip


def _empty_costs(x: Tensor, weight: Tensor, maps: Tensor | None, disparities: list[float]) -> Tensor:
    return x.new_empty(x.shape[0], len(disparities), *x.shape[4:], weight.shape[0] * weight.shape[1])


@torch.library.custom_op("lfrestore::cost_volume", mutates_args=(), tags=KEEPS_TABLES)
def fused_costs(x: Tensor, weight: Tensor, maps: Tensor | None, disparities: list[float]) -> Tensor:
    """Compute the costs as (B, D, H, W, C·K). The `maps` must have been divided by their mean."""
    out = _empty_costs(x, weight, maps, disparities)
    _launch(x, weight, maps, disparities, [out, None, None, None, None])
    return out


fused_costs.register_fake(_empty_costs)


@torch.library.custom_op("lfrestore::cost_volume_backward", mutates_args=(), tags=KEEPS_TABLES)
def _gradients(grad: Tensor, x: Tensor, weight: Tensor, maps: Tensor | None, disparities: list[float]) -> list[Tensor]:
    shapes = [x.shape, (_WEIGHT_SLOTS, *weight.shape), *([] if maps is None else [maps.shape])]
    grad_x, slots, *grad_maps = (x.new_zeros(shape, dtype=torch.float32) for shape in shapes)
    _launch(x, weight, maps, disparities, [None, grad.contiguous(), grad_x, slots, next(iter(grad_maps), None)])
    return [grad_x, slots.sum(0), *grad_maps]


@_gradients.register_fake
def _(grad: Tensor, x: Tensor, weight: Tensor, maps: Tensor | None, _: list[float]) -> list[Tensor]:
    return [x.new_empty(operand.shape, dtype=torch.float32) for operand in (x, weight, maps) if operand is not None]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *operands, ctx.disparities = inputs
    ctx.save_for_backward(*operands)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return (*_gradients(grad, *ctx.saved_tensors, ctx.disparities), None, None)[:4]


register_backward(fused_costs, _backward, _save)
