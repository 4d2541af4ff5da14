"""Small copies of views, on which to estimate what holds for a whole frame."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

_SHORTEST_SIDE = 16


def shrink_factor(size: tuple[int, ...], side: int) -> int:
    """Return how many times to shrink a frame of this `size` for it to hold about `side` pixels squared."""
    return max(1, min(round(math.sqrt(math.prod(size)) / side), min(size) // _SHORTEST_SIDE))


def thumbnails(views: Tensor, places: Tensor, factor: int) -> Tensor:
    """Shrink those of the (U, V, C, H, W) `views` whose row-major indices are in `places`, to (*places.shape, C, h, w).

    The result is on the CPU, so that every device comes to the same decisions.
    """
    small = [shrink_view(views[divmod(place, views.shape[1])].detach(), factor) for place in places.flatten().tolist()]
    return torch.stack(small).cpu().unflatten(0, places.shape)


def grey_thumbnails(views: Tensor, places: Tensor, factor: int) -> Tensor:
    """Return `thumbnails` as (*places.shape, h, w) in grey, each scaled to a mean of one to cancel its exposure."""
    grey = thumbnails(views, places, factor).mean(-3)
    return grey / grey.abs().mean((-2, -1), keepdim=True).clamp(min=1e-8)


def shrink_view(view: Tensor, factor: int) -> Tensor:
    """Average a (C, H, W) view over squares of `factor` pixels."""
    if factor == 1:
        return view
    # Summing whole rows first is several times as fast as pooling in both directions.
    rows = view[:, : view.shape[1] // factor * factor].unflatten(1, (-1, factor)).sum(2)
    return F.avg_pool2d(rows, (1, factor), divisor_override=factor**2)
