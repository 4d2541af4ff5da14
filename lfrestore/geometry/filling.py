"""Filling the parts of a disparity map that have no texture, from the surfaces around them."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import gaussian_blur
from .thumbnails import shrink_factor

_UNSURE, _SURE = 0.4, 0.6  # Of the confidence nearby. In between, the map fades into what fills it.
_MOST_CELLS = 256  # A side.
_NEARBY = 2  # Pixels. Outlines are unsure too, but thinner than this, and must stay sharp.
_EDGE, _LEAK = 0.01, 1e-4  # The contrast that parts two cells, and what still passes between them.
_STEP, _ROUNDS = 0.05, 3  # The disparity that parts two cells. Each round narrows a steeper ramp to a step.
_ANCHOR, _OWN = 10.0, 1e-8  # How firmly a cell keeps its value, if it is sure and if it is not.


@torch.no_grad()
def fill_disparity(disparity: Tensor, confidence: Tensor, image: Tensor) -> Tensor:
    """Replace regions of low confidence by a smooth surface that meets their surroundings, but not across edges.

    The surface solves Laplace's equation, so a hole in a slanted plane is filled by that plane. It is solved again
    with weaker links where it came out steep, so that two surfaces meet in a step and not in a ramp.

    Args:
        disparity: (H, W).
        confidence: (H, W), from 0 to 1. Where it is high nearby, the map stays as it is.
        image: (C, H, W), the view that the map is for.

    Returns:
        The (H, W) map. It is unchanged if no part of it is sure.

    Example:
        >>> disparity, confidence = torch.ones(40, 50), torch.ones(40, 50)
        >>> disparity[15:25, 20:30], confidence[8:32, 12:38] = 7, 0
        >>> float(fill_disparity(disparity, confidence, torch.zeros(1, 40, 50)).max().round(decimals=2))
        1.0
    """
    side, radius = 2 * _NEARBY + 1, _NEARBY
    closed = -F.max_pool2d(-F.max_pool2d(confidence[None], side, 1, radius), side, 1, radius)[0]
    # The closing finds a hole's exact rim, and the blur drops the lone confident pixels within it.
    sure = ((torch.minimum(closed, gaussian_blur(confidence, radius)) - _UNSURE) / (_SURE - _UNSURE)).clamp(0, 1)
    weight = (sure * confidence) ** 4
    if sure.min() == 1 or weight.max() == 0:
        return disparity
    planes = torch.cat([torch.stack([weight, weight * disparity, disparity]), gaussian_blur(image, 1.0)])
    factor = shrink_factor(disparity.shape, _MOST_CELLS)
    cells = F.avg_pool2d(planes, factor, ceil_mode=True).cpu().double().numpy()
    anchors, targets = _ANCHOR * cells[0] + _OWN, _ANCHOR * cells[1] + _OWN * cells[2]
    surface = np.zeros_like(anchors)
    for _ in range(_ROUNDS):
        surface = _solve(anchors, targets, cells[3:], surface)
    enlarged = F.interpolate(torch.from_numpy(surface).to(disparity)[None, None], scale_factor=factor, mode="bilinear")
    return enlarged[0, 0, : disparity.shape[0], : disparity.shape[1]].lerp(disparity, sure)


def _solve(anchors: np.ndarray, targets: np.ndarray, image: np.ndarray, surface: np.ndarray) -> np.ndarray:
    """Solve `(diag(anchors) + L) x = targets`. L is a grid's Laplacian, weak at edges of `image` and `surface`."""
    from scipy import sparse
    from scipy.sparse.linalg import spsolve

    index = np.arange(anchors.size).reshape(anchors.shape)
    first = np.concatenate([index[:-1].ravel(), index[:, :-1].ravel()])
    second = np.concatenate([index[1:].ravel(), index[:, 1:].ravel()])
    colors = image.reshape(len(image), -1)
    strength = np.exp(-np.square((colors[:, first] - colors[:, second]) / _EDGE).mean(0)) + _LEAK
    strength /= 1 + np.square((surface.ravel()[first] - surface.ravel()[second]) / _STEP)
    links = sparse.coo_array((strength, (first, second)), shape=(anchors.size,) * 2)
    links = links + links.T
    system = sparse.diags_array(anchors.ravel() + links.sum(1)) - links
    return spsolve(system.tocsc(), targets.ravel(), "MMD_AT_PLUS_A").reshape(anchors.shape)
