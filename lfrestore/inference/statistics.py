"""One estimate of a frame's means for all its tiles, so that global pooling leaves no seams."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..ops.statistics import own_mean, supplying_frame_means
from ..registry.spec import ModelSpec

_THUMBNAIL = 128
_PATCH_SIDES = 16, 64


def estimate_frame_means(
    run: Callable[[slice, slice], object], size: tuple[int, int], tile: int, spec: ModelSpec
) -> list[Tensor]:
    """Estimate the result of each of a model's `frame_mean` calls, in order, from patches spread across the frame.

    `run` calls the model on given rows and columns. The patches are the same for any tiles, unless these see
    less than a patch: then memory is short, and patches shrink to match. A "thumbnail" probe is one patch that takes
    every n-th pixel of the frame.
    """
    patch = min(max(4 * spec.tile_margin, _PATCH_SIDES[0]), _PATCH_SIDES[1])
    sample, side = (_spread, patch) if spec.probe == "patches" else (_thinned, _THUMBNAIL)
    places = itertools.product(*(sample(length, min(side, tile + 2 * spec.tile_margin)) for length in size))
    return _weighted_means(run, [(rows, columns, 1) for rows, columns in places])


def exact_frame_means(
    run: Callable[[slice, slice], object], size: tuple[int, int], tile: int, spec: ModelSpec
) -> list[Tensor]:
    """Compute those means over every pixel of the padded frame, for a `run` that only pools the input's pixels."""
    multiple = spec.size_multiple
    side = math.ceil(tile / multiple) * multiple
    padded = (math.ceil(length / multiple) * multiple for length in size)
    cuts = ([slice(start, min(start + side, length)) for start in range(0, length, side)] for length in padded)
    return _weighted_means(run, [(y, x, (y.stop - y.start) * (x.stop - x.start)) for y, x in itertools.product(*cuts)])


def _weighted_means(run: Callable[[slice, slice], object], places: list[tuple[slice, slice, int]]) -> list[Tensor]:
    patches, total = [], sum(weight for _, _, weight in places)
    for rows, columns, weight in places:
        means: list[Tensor] = []

        def record(x: Tensor, means: list[Tensor] = means) -> Tensor:
            means.append(own_mean(x))
            return means[-1]

        with supplying_frame_means(record):
            run(rows, columns)
        if not means:
            break
        patches.append([mean * (weight / total) for mean in means])
    return [torch.stack(call).sum(0) for call in zip(*patches, strict=True)]


def _thinned(length: int, side: int) -> list[slice]:
    step = math.ceil(length / side)
    return [slice(step // 2, length, step)]


def _spread(length: int, side: int) -> list[slice]:
    count = min(3, math.ceil(length / side))
    side = min(side, length // count)
    starts = [(length * (2 * index + 1) // count - side) // 2 for index in range(count)]
    return [slice(start, start + side) for start in starts]
