"""A 3x3 `plane_conv` of up to 64 channels that reads its input three times, where the general kernel reads it nine.

The general kernel is bound by the L2 cache's bandwidth. Here a program keeps all nine filters in shared memory and
slides a block of *lines* along the plane's outer axis. What it loads at one position goes into three running sums:
the outputs behind, at and ahead of that position. Steps and periods are as in `conv.py`.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from .launch import block_size, blocks, launch, multiprocessors


@triton.jit
def _filters(
    weight: tl.tensor, tap: tl.tensor, across: tl.tensor,
    C: tl.constexpr, OUT: tl.constexpr, BLOCK_C: tl.constexpr, BLOCK_O: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Load the (C, OUT) filters of `tap` and of its two neighbours across the lines."""
    channel, out = tl.arange(0, BLOCK_C)[:, None], tl.arange(0, BLOCK_O)[None, :]
    middle, used = weight + (out * 9 + tap) * C + channel, (channel < C) & (out < OUT)
    return (
        tl.load(middle - across * C, used, other=0.0),
        tl.load(middle, used, other=0.0),
        tl.load(middle + across * C, used, other=0.0),
    )


@triton.jit
def _products(left: tl.tensor, middle: tl.tensor, right: tl.tensor, filters: tl.tuple, total: tl.tensor) -> tl.tensor:
    return tl.dot(right, filters[2], tl.dot(middle, filters[1], tl.dot(left, filters[0], total)))


@triton.jit
def _pixels(
    turn: tl.tensor, turns: tl.tensor, lines: tl.tensor, length: tl.tensor, step: tl.tensor, BLOCK_P: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """Locate a turn's pixels. Turns run over blocks of lines and, within a block, positions along them."""
    line = turn.to(tl.uint32) // length * BLOCK_P + tl.arange(0, BLOCK_P).to(tl.uint32)
    pixel = line + (line // step * (length - 1) + turn.to(tl.uint32) % length) * step
    return pixel, (line < lines) & (turn >= 0) & (turn < turns)


@triton.jit(do_not_specialize=["turns", "share", "lines", "length", "step", "side", "period", "along", "across"])
def _sliding_kernel(
    x: tl.tensor, weight: tl.tensor, bias: tl.tensor, residual: tl.tensor, y: tl.tensor, slope: tl.tensor,
    turns: tl.tensor, share: tl.tensor, lines: tl.tensor, length: tl.tensor, step: tl.tensor,
    side: tl.tensor, period: tl.tensor, along: tl.tensor, across: tl.tensor,
    C: tl.constexpr, OUT: tl.constexpr, BLOCK_P: tl.constexpr, BLOCK_C: tl.constexpr, BLOCK_O: tl.constexpr,
) -> None:  # fmt: skip
    """`side` and `period` are the inner axis's; `along` and `across` are the distances between taps in `weight`."""
    length, step, lines = length.to(tl.uint32), step.to(tl.uint32), lines.to(tl.uint32)
    side, period = side.to(tl.uint32), period.to(tl.uint32)
    to_ahead = _filters(weight, 4 - along, across, C, OUT, BLOCK_C, BLOCK_O)
    to_here = _filters(weight, 4, across, C, OUT, BLOCK_C, BLOCK_O)
    to_behind = _filters(weight, 4 + along, across, C, OUT, BLOCK_C, BLOCK_O)
    HALF: tl.constexpr = BLOCK_O // 2
    channel, out, half = tl.arange(0, BLOCK_C)[None, :], tl.arange(0, BLOCK_O)[None, :], tl.arange(0, HALF)[None, :]
    if bias is not None:
        offsets = tl.load(bias + out, out < OUT).to(tl.float32)
    zeros = tl.zeros((BLOCK_P, BLOCK_O), tl.float32)
    behind, here = zeros, zeros
    low_added = tl.zeros((BLOCK_P, HALF), y.dtype.element_ty)
    high_added = low_added
    first = tl.program_id(0) * share
    for index in range(share + 2):
        turn = first + index - 1
        pixel, live = _pixels(turn, turns, lines, length, step, BLOCK_P)
        phase, source = pixel % period, x + pixel.to(tl.int64)[:, None] * C + channel
        left = tl.load(source - side.to(tl.int64) * C, (live & (phase >= side))[:, None] & (channel < C), other=0.0)
        middle = tl.load(source, live[:, None] & (channel < C), other=0.0)
        inside = live & (phase + side < period)
        right = tl.load(source + side.to(tl.int64) * C, inside[:, None] & (channel < C), other=0.0)

        continues = turn.to(tl.uint32) % length != 0
        total = behind + tl.where(continues, _products(left, middle, right, to_behind, zeros), 0.0)
        behind = _products(left, middle, right, to_here, tl.where(continues, here, 0.0))
        here = _products(left, middle, right, to_ahead, zeros)

        if bias is not None:
            total += offsets
        total = tl.where(total > 0, total, total * slope).to(y.dtype.element_ty)
        # Stores pass through shared memory. In halves, they leave room there for a third stage of loads.
        low, high = total.reshape(BLOCK_P, 2, HALF).permute(0, 2, 1).split()
        if residual is not None:
            low, high = low + low_added, high + high_added
            # The next turn's, whose products hide the wait.
            added = residual + pixel.to(tl.int64)[:, None] * OUT + half
            low_added = tl.load(added, live[:, None] & (half < OUT))
            high_added = tl.load(added + HALF, live[:, None] & (half + HALF < OUT))
        done, wanted = _pixels(turn - 1, turns, lines, length, step, BLOCK_P)
        place, wanted = y + done.to(tl.int64)[:, None] * OUT + half, (wanted & (index >= 2))[:, None]
        tl.store(place, low, wanted & (half < OUT))
        tl.store(place + HALF, high, wanted & (half + HALF < OUT))


def _tiling() -> dict[str, int]:
    return {"BLOCK_P": 128, "num_warps": 8, "num_stages": 3, "programs_per_multiprocessor": 1}


def fits(x: Tensor, weight: Tensor, steps: list[int], periods: list[int]) -> bool:
    """Tell whether this kernel takes an (O, C, K0, K1, K2) weight. It needs Hopper's large shared memory."""
    return (
        x.element_size() == 2
        and weight.shape[2:] == (3, 3, 1)
        and all(count % 8 == 0 and 32 < count <= 64 for count in weight.shape[:2])
        and all(period % step == 0 for step, period in zip(steps, periods, strict=True))
        and (not x.is_cuda or torch.cuda.get_device_capability(x.device)[0] == 9)
    )


def convolve(
    x: Tensor, filters: Tensor, bias: Tensor | None, residual: Tensor | None, y: Tensor, slope: float,
    steps: list[int], periods: list[int],
) -> None:  # fmt: skip
    """Write the convolution of dense (pixels, C) features with (O, 3, 3, 1, C) filters into `y`."""
    # A negative step walks the taps backwards.
    axes = [
        (periods[axis], abs(steps[axis]), apart if steps[axis] > 0 else -apart) for axis, apart in enumerate((3, 1))
    ]
    (period, side, across), (span, step, along) = sorted(axes)
    (pixels, channels), length, tiling = x.shape, span // step, _tiling()
    turns = blocks(pixels // length, tiling["BLOCK_P"]) * length
    share = blocks(turns, multiprocessors(x.device) * tiling.pop("programs_per_multiprocessor"))
    launch(
        _sliding_kernel,
        blocks(turns, share),
        x, filters, bias, residual, y, slope, turns,
        tl.constexpr(share) if triton.knobs.runtime.interpret else share,  # Its loops need a constant bound in 3.6.
        pixels // length, length, step, side, period, along, across,
        channels, y.shape[1], BLOCK_C=block_size(channels), BLOCK_O=block_size(y.shape[1]), **tiling,
    )  # fmt: skip
