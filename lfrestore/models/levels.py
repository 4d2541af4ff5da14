"""A frame's black and white levels, and statistics that the frames of a sequence can share."""

import math

import torch
from torch import Tensor

from ..ops.statistics import frame_mean

_MOST_SAMPLES = 2**20
LEAST_SPAN = 8 / 255  # A blank colour would be stretched into noise.


def shared(statistic: Tensor) -> Tensor:
    """Pass any statistic of a frame through `frame_mean`, which lets `for_sequence` replace it."""
    return frame_mean(statistic[..., None, None])


def levels(image: Tensor, clipped: float) -> tuple[Tensor, Tensor]:
    """Return each channel's percentile `clipped`, and the span from there to 100 - `clipped`, as (B, C, 1, 1).

    Of a (B, C, H, W) image of more than a million pixels, every n-th row and column is used.
    """
    step = math.ceil(math.sqrt(image[0, 0].numel() / _MOST_SAMPLES))
    values = image.detach()[..., ::step, ::step].flatten(2).float()
    rank = clipped / 100 * (values.shape[2] - 1)
    count = min(int(rank) + 2, values.shape[2])
    tails = torch.stack([values.topk(count, largest=largest).values for largest in (False, True)], 1)
    low, high = shared(tails[..., int(rank)].lerp(tails[..., -1], rank % 1))[..., None, None].unbind(1)
    return low, (high - low).clamp(min=LEAST_SPAN)
