"""Warping the corner views of a cell to new viewpoints inside it."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .corner_sweep import Cell

HYPOTHESES, LIKELIEST = 3, 1

_FAR = 1e3  # Beyond any disparity.
_OVERSAMPLING = 2


class Warped(NamedTuple):
    """Hold the four views as seen from N viewpoints, under each hypothesis of a pixel's disparity.

    Attributes:
        colors: (N, hypotheses, 4, C, H, W).
        hidden: (N, hypotheses, 4, H, W), by how much disparity what a view shows there is nearer than the hypothesis.
        disparity: (N, hypotheses, H, W): the nearest surface around the pixel, the likeliest, and the farthest.
        shares: (N, 4), the bilinear weights of the views.
    """

    colors: Tensor
    hidden: Tensor
    disparity: Tensor
    shares: Tensor


class Reprojection:
    """Warp the views of a `cell`, given the (B, 4, H, W) `disparity` of each."""

    def __init__(self, cell: Cell, disparity: Tensor) -> None:
        self.corners, self.disparity = cell.corners, disparity
        # Bilinear sampling of a finer image is nearly as sharp as bicubic, and several times as fast.
        colors = F.interpolate(cell.views.flatten(0, 1), scale_factor=_OVERSAMPLING, mode="bicubic")
        colors = F.pad(colors, (1, 1, 1, 1), "replicate")
        fine = F.interpolate(disparity.flatten(0, 1)[:, None], scale_factor=_OVERSAMPLING)
        # Whatever lies outside a view counts as hidden.
        self.sources = torch.cat([colors, F.pad(fine, (1, 1, 1, 1), value=disparity.shape[-1] + _FAR)], 1)

    def __call__(self, positions: Tensor) -> Warped:
        """Warp to (B, T, 2) `positions`, from 0 to 1 down and across the cell. The result has N = B·T viewpoints."""
        batch, count = positions.shape[:2]
        height, width = self.disparity.shape[2:]
        steps = positions[:, None] - self.corners[:, None]  # (B, 4, T, 2)
        disparity = _hypotheses(self._projected(steps))
        coordinates = []
        for axis, length, shape in ((1, width, (-1,)), (0, height, (-1, 1))):
            unit = 2 * _OVERSAMPLING / (_OVERSAMPLING * length + 2)
            pixels = (torch.arange(length, device=steps.device).view(shape) - (length - 1) / 2) * unit
            coordinates.append(torch.addcmul(pixels, disparity[:, None], unit * steps[..., axis, None, None, None]))
        grid = torch.stack(coordinates, -1).view(4 * batch, -1, width, 2)
        seen = F.grid_sample(self.sources, grid, padding_mode="border", align_corners=False)
        seen = seen.view(batch, 4, -1, count, HYPOTHESES, height, width).permute(0, 3, 4, 1, 2, 5, 6).flatten(0, 1)
        disparity = disparity.flatten(0, 1)
        hidden = seen[:, :, :, -1] - disparity[:, :, None]
        return Warped(seen[:, :, :, :-1], hidden, disparity, bilinear_shares(self.corners, positions).flatten(0, 1))

    def _projected(self, steps: Tensor) -> Tensor:
        """Move each view's disparity to the viewpoints, as (B, 4, T, H, W). The nearest wins, and holes are -_FAR."""
        height, width = self.disparity.shape[2:]
        disparity = self.disparity[:, :, None].expand(-1, -1, steps.shape[2], -1, -1)
        rows, columns = (
            torch.addcmul(torch.arange(length, device=steps.device).view(shape) + 1.0, disparity.detach(), -step)
            .round_()
            .clamp_(0, length + 1)
            .int()
            for length, shape, step in zip(
                (height, width), ((-1, 1), (-1,)), steps[..., None, None].unbind(3), strict=True
            )
        )
        places = columns.add_(rows, alpha=width + 2).flatten(3).long()
        empty = disparity.new_full((*disparity.shape[:3], (height + 2) * (width + 2)), -_FAR)
        projected = empty.scatter_reduce_(3, places, disparity.flatten(3), "amax")
        projected = projected.unflatten(3, (height + 2, width + 2))[..., 1:-1, 1:-1]
        # A pixel that no view reaches takes the farthest surface that any of them has in that place.
        unseen = projected.amax(1, keepdim=True) == -_FAR
        return torch.where(unseen, disparity.amin(1, keepdim=True), projected)


def bilinear_shares(corners: Tensor, positions: Tensor) -> Tensor:
    """Return the (..., 4) weights of the views at these `corners`, for (..., 2) `positions` in their cell."""
    shares = (1 - (positions[..., None, :] - corners).abs()).prod(-1)
    return shares / shares.sum(-1, keepdim=True)


def _hypotheses(projected: Tensor) -> Tensor:
    """Choose (B, T, hypotheses, H, W) disparities from those that the four views project."""
    upper, lower = (choose(projected[:, :2], projected[:, 2:]) for choose in (torch.maximum, torch.minimum))
    nearest, second = upper.amax(1), torch.maximum(upper.amin(1), lower.amax(1))
    farthest = projected.masked_fill(projected == -_FAR, _FAR).amin(1)
    return torch.stack([_dilated(nearest), torch.maximum(second, farthest), -_dilated(-farthest)], 2)


def _dilated(x: Tensor) -> Tensor:
    """Take the maximum over 3x3 pixels. On a CPU, slices are ten times as fast as max pooling."""
    x = F.pad(x, (1, 1, 1, 1), "replicate")
    for dim in (-2, -1):
        before, middle, after = (x.narrow(dim, start, x.shape[dim] - 2) for start in range(3))
        x = torch.maximum(torch.maximum(before, middle), after)
    return x
