"""One estimate of a frame's means for all its tiles, so that global pooling leaves no seams."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..ops.statistics import own_mean, supplying_frame_means

_PATCH = 64
_PATCHES_A_SIDE = 3


def estimate_frame_means(
    run: Callable[[slice, slice], object], size: tuple[int, int], window: int, probe: str
) -> list[Tensor]:
    """What each `frame_mean` call of a model returns, in order, averaged over patches spread across the frame.

    `run` calls the model on given rows and columns. The patches are the same for any tiles, unless these see a
    `window` smaller than a patch: then memory is short, and patches shrink to it. A "thumbnail" `probe` is one
    patch that takes every n-th pixel of the frame.
    """
    patches = []
    sample = _spread if probe == "patches" else _thinned
    for rows, columns in itertools.product(*(sample(length, window) for length in size)):
        means: list[Tensor] = []

        def record(x: Tensor, means: list[Tensor] = means) -> Tensor:
            means.append(own_mean(x))
            return means[-1]

        with supplying_frame_means(record):
            run(rows, columns)
        if not means:
            break
        patches.append(means)
    return [torch.stack(call).mean(0) for call in zip(*patches, strict=True)]


def _thinned(length: int, window: int) -> list[slice]:
    step = math.ceil(length / min(2 * _PATCH, window))
    return [slice(step // 2, length, step)]


def _spread(length: int, window: int) -> list[slice]:
    count = min(_PATCHES_A_SIDE, math.ceil(length / _PATCH))
    side = min(_PATCH, window, length // count)
    starts = [(length * (2 * index + 1) // count - side) // 2 for index in range(count)]
    return [slice(start, start + side) for start in starts]
