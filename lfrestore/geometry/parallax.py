"""Which order of a capture's views its parallax fits.

Between neighbouring views a patch changes by its disparity times its gradient: the vertical gradient from one row of
views to the next, and the horizontal one from column to column. Each order predicts these changes differently, and the
share of them that it explains is its fit. A pyramid keeps the motion small at some level, whatever the disparity.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from ..ops.tensors import known_range
from .thumbnails import grey_thumbnails, shrink_factor
from .view_order import ViewOrder

_SIDE, _PATCH = 112, 8
_FAINTEST_CHANGE = 2e-4  # Of a view's mean. Less is rounding.
_FASTEST = 3.0  # Pixels a view at one level, past which a gradient predicts nothing.
_DECISIVE, _FEWEST_VOTES, _MAJORITY = 0.25, 6, 0.85
_TIED, _GOOD_FIT = 0.97, 0.6

_SWEEPS = None, 0, 1
# The simplest first. Parallax cannot tell an order from its opposite, so of each pair only one is here.
_ORDERS = [ViewOrder(sweep, turned, axes) for sweep in _SWEEPS for turned in (False, True) for axes in ((), (0,))]


class Parallax(NamedTuple):
    """The order that fits, and roughly the lowest and highest disparity in that order, if any patch shows one."""

    order: ViewOrder
    disparity: tuple[float, float] | None = None


def fit_parallax(views: Tensor) -> Parallax:
    """Find the best order of (U, V, C, H, W) `views`, if it clearly beats the given one in a vote of the patches.

    Blank regions, noise, straight edges and whatever lies at zero disparity abstain.
    """
    grid = views.shape[0], views.shape[1]
    if grid == (1, 1) or min(views.shape[3:]) < 2 * _PATCH:
        return Parallax(ViewOrder(clear=False))
    # A block that is symmetric about the middle holds the same views under every sweep.
    block = tuple(slice(margin := max(0, (count - 3) // 2), count - margin) for count in grid)
    places, blocks = torch.stack([ViewOrder(axis).places(grid)[block] for axis in _SWEEPS]).unique(return_inverse=True)
    factor = shrink_factor(views.shape[3:], _SIDE)
    patches, pixel_sizes = _pyramid_patches(grey_thumbnails(views, places, factor))
    fits, speeds = _fits(patches, blocks)

    trusted = fits * (speeds.abs() < _FASTEST)
    lead = _DECISIVE * (2 if len(places) == 2 else 1)  # One pair can agree by chance.
    votes = (trusted[:, None] > fits + lead).sum(-1)
    beats = votes >= (_MAJORITY * (votes + votes.T)).clamp(min=_FEWEST_VOTES)
    totals = trusted.sum(1) * beats[:, 0]
    best = int((totals >= _TIED * totals.max()).nonzero()[0])
    order = _ORDERS[best] if best else ViewOrder(clear=bool(beats[0, 1]))
    measured = (factor * pixel_sizes * speeds[best])[(fits[best] > _GOOD_FIT) & (speeds[best].abs() < _FASTEST / 2)]
    return Parallax(order, known_range(measured, 50) if len(measured) else None)


def _pyramid_patches(x: Tensor) -> tuple[Tensor, Tensor]:
    """Cut a pyramid of (N, H, W) views into (patches, 3·N, pixels): values, then vertical and horizontal gradients.

    Also return the size of each patch's pixels, in those of `x`.
    """
    levels = []
    while min(x.shape[1:]) >= _PATCH:
        x = gaussian_blur(x, 1.0)
        # Only differences of values are used, and they keep their digits if what all views share goes first.
        features = torch.cat([x - x.mean(0), *torch.gradient(x, dim=(1, 2))])
        levels.append(features.unfold(1, _PATCH, _PATCH).unfold(2, _PATCH, _PATCH).movedim(0, 2).flatten(0, 1))
        x = x[:, ::2, ::2]
    patches = torch.cat(levels).flatten(2)
    sizes = torch.cat([torch.full((len(level),), 2**index) for index, level in enumerate(levels)])
    return patches.sub_(patches.mean(2, keepdim=True)), sizes


def _fits(patches: Tensor, blocks: Tensor) -> tuple[Tensor, Tensor]:
    """Return each order's fit in [0, 1] and its motion in the patch's own pixels, both as (orders, patches).

    `blocks` has, for each sweep, the grid of the views' indices once that sweep is undone.
    """
    products = (patches @ patches.mT).unflatten(1, (3, -1)).unflatten(3, (3, -1))
    floor = blocks[0].numel() * (_PATCH * _FAINTEST_CHANGE) ** 2
    fits, speeds = [], []
    for block in blocks:
        down, across = _pair_sums(products, block), _pair_sums(products, block.T)
        change = down[:, 0, 0] + across[:, 0, 0] + floor
        for vertical, horizontal in ((down, across), (across, down)):
            gradient = vertical[:, 1, 1] + horizontal[:, 2, 2] + floor
            for sign in (1, -1):
                both = sign * vertical[:, 0, 1] + horizontal[:, 0, 2]
                fits.append(both**2 / (gradient * change))
                speeds.append(both / gradient)
    return torch.stack(fits), torch.stack(speeds)


def _pair_sums(products: Tensor, block: Tensor) -> Tensor:
    """Sum the products of change and mean gradients over the pairs of views that are neighbours down a `block`.

    `products` is (patches, 3, N, 3, N), and the result (patches, 3, 3).
    """
    before, after = (F.one_hot(rows.flatten(), products.shape[2]).float() for rows in (block[:-1], block[1:]))
    mixes = torch.stack([after - before, (after + before) / 2, (after + before) / 2])
    return (products * torch.einsum("api,bpj->aibj", mixes, mixes)).sum(4).sum(2)
