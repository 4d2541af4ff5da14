"""Using occlusions to tell whether the higher disparities are the nearer, which parallax alone cannot.

An occlusion boundary moves with the surface in front. So disparity is estimated at each corner of the grid, and its
edges are followed from corner to corner: they move either with their higher side or with their lower.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from ..ops.tensors import center_view
from ..utils.axes import central_slices
from .parallax import Parallax
from .plane_sweep import plane_sweep
from .thumbnails import grey_thumbnails, shrink_factor

_SIDE, _CANDIDATES, _BLOCK = 256, 16, 12
_WIDEST_SPREAD = 8.0  # Pixels between the nearest thing and the farthest, in two views that are matched.
_SATURATION = 0.05  # Of a view's mean.
_SIGNIFICANT, _LEAST_DRIFT = 3.0, 0.3  # In standard errors, and in pixels from corner to corner.


def nearer_side(views: Tensor, parallax: Parallax) -> int:
    """Return 1 if the higher disparities are clearly in front, -1 if the lower are, and otherwise 0.

    The (U, V, C, H, W) `views` are taken in the order of `parallax`. An answer takes 3x3 views or more, and outlines
    that pass over something.
    """
    places, (low, high) = parallax.order.places(views.shape[:2]), parallax.disparity or (0, 0)
    factor = max(shrink_factor(views.shape[3:], _SIDE), math.ceil((high - low) / _WIDEST_SPREAD))
    if min(places.shape) < 3 or min(views.shape[3:]) // factor < 3 * _BLOCK or low == high:
        return 0
    side = min(*places.shape, 9 if 2 * (high - low) / factor <= _WIDEST_SPREAD else 7)
    span = max(1, (side - 1) // 4)  # View steps across the four views of a corner.
    apart = side - 1 - span
    places = places[central_slices((places.shape[0], places.shape[1]), (side, side))]
    lines = torch.tensor([[0, apart], [span, apart + span]])
    corners = grey_thumbnails(views, places[lines[:, None, :, None], lines[None, :, None, :]], factor)
    margin = 0.15 * (high - low)
    candidates = torch.linspace(low - margin, high + margin, _CANDIDATES) * span / factor
    maps, confidence = _corner_maps(gaussian_blur(corners.flatten(2, 3).flatten(0, 1), 0.6), candidates)
    drift, weight = _drift(maps.unflatten(0, (2, 2)) * apart / span, confidence)
    votes = drift.sign() * drift.abs().sqrt()
    needed = _SIGNIFICANT + (apart == span)  # Corners that share views share their noise.
    sign = int(votes.sum().sign())
    return sign * bool(sign * votes.sum() > needed * votes.norm() and sign * drift.sum() > _LEAST_DRIFT * weight.sum())


def likelier_side(views: Tensor, parallax: Parallax) -> int:
    """Guess `nearer_side` where outlines move too little to follow. It is right about four times in five.

    At a step in disparity, the sharpest pixels are the outline, and take the nearer side's disparity.
    """
    places, (low, high) = parallax.order.places(views.shape[:2]), parallax.disparity or (0, 0)
    if low == high:
        return 0
    factor, margin = shrink_factor(views.shape[3:], _SIDE // 2), 0.15 * (high - low)
    rows, columns = places.shape
    x = grey_thumbnails(views, places[central_slices((rows, columns), (min(rows, 5), min(columns, 5)))], factor)
    x = 0.4 * x[None, :, :, None]
    step = (high - low) / factor / 8
    disparity = plane_sweep(x, (low - margin) / factor, (high + margin) / factor, step, radius=2, reach=2)[:, None]
    sharpness = torch.hypot(*torch.gradient(center_view(x), dim=(2, 3)))
    sharpness = sharpness / (F.avg_pool2d(sharpness, 7, 1, 3, count_include_pad=False) + 1e-3) - 1
    top, bottom = F.max_pool2d(disparity, 7, 1, 3), -F.max_pool2d(-disparity, 7, 1, 3)
    side = (2 * disparity - top - bottom) / (top - bottom).clamp(min=1e-3)
    blocks = F.avg_pool2d(
        (sharpness * side * (top - bottom).clamp(max=0.5) ** 2)[..., 4:-4, 4:-4], _BLOCK, ceil_mode=True
    )
    return int((blocks.sign() * blocks.abs().sqrt()).sum().sign())


def _corner_maps(corners: Tensor, candidates: Tensor) -> tuple[Tensor, Tensor]:
    """Match (4 views, 4 corners, H, W). Return each corner's (H, W) disparity, and one (H, W) confidence in them."""
    height, width = corners.shape[2:]
    # All four are moved to their middle, so that interpolation smooths their noise alike.
    moves = torch.tensor([[1.0, 1.0], [-1.0, 1.0], [1.0, -1.0], [-1.0, -1.0]]) / torch.tensor([width, height])
    still = F.affine_grid(torch.eye(2, 3)[None], [1, 1, height, width], align_corners=False)

    def error(candidate: Tensor) -> Tensor:
        grid = still + candidate * moves[:, None, None]
        moved = F.grid_sample(corners, grid, padding_mode="border", align_corners=False)
        return moved.sub_(moved.mean(0)).abs_().mean(0)

    errors = torch.stack([error(candidate) for candidate in candidates])
    costs = gaussian_blur(errors.div_(errors + _SATURATION), 1.0)
    lowest = costs.amin(0)
    confidence = 1 - (lowest + 0.02) / (costs.mean(0) + 0.02)
    shares = costs.sub_(lowest).div_(-0.1 * lowest - 0.005).softmax(0)
    # Blank pixels take the disparity of the texture nearby.
    weight = confidence**4 + 1e-9
    maps = gaussian_blur(torch.tensordot(candidates, shares, 1) * weight, 1.5) / gaussian_blur(weight, 1.5)
    return maps, -F.max_pool2d(-confidence.mean(0, keepdim=True), 5, 1, 2)[0]


def _drift(maps: Tensor, confidence: Tensor) -> tuple[Tensor, Tensor]:
    """For each block of pixels, return how far steps in (2, 2, H, W) `maps` drift with their higher side, and a weight.

    A smooth surface whose disparity is d changes from view to view by d·∇d. What is left over is the drift of steps.
    """
    smooth, squares = gaussian_blur(torch.stack([maps, maps**2 / 2]), 2.0)
    drift = weight = torch.zeros_like(confidence)
    for axis, dim in ((0, -2), (1, -1)):
        left_over = smooth.diff(dim=axis).squeeze(axis) - torch.gradient(squares.mean(axis), dim=dim)[0]
        # From the other pair of corners, or a map's own noise would count as steps that stand still.
        slope = torch.gradient(smooth.mean(axis), dim=dim)[0].flip(0)
        steps = slope - gaussian_blur(slope, 4.0)
        drift, weight = drift + (left_over * steps).sum(0), weight + steps.square().sum(0)
    both = torch.stack([drift, weight]) * gaussian_blur(confidence, 2.0) ** 2
    drift, weight = F.avg_pool2d(both[:, 4:-4, 4:-4], _BLOCK, ceil_mode=True)
    return drift, weight
