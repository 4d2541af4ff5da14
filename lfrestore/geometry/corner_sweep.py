"""A plane sweep between the four corner views of a cell, at whole pixels, which needs no interpolation.

Disparity is in pixels across the cell. A volume is (B, planes, N, H, W). On the plane of disparity d, each view is
moved by half of d towards the cell's middle. One volume serves all four views, since each sees it sheared.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))
PAIRS = ((0, 1), (2, 3), (0, 2), (1, 3), (0, 3), (1, 2))

_VOXELS_AT_ONCE = {"cpu": 2**17}


class Cell(NamedTuple):
    """Hold four neighbouring views.

    Attributes:
        views: (B, 4, C, H, W), in the order of `CORNERS`. A row or a column has each of its two views twice.
        corners: (4, 2), how far each view is from the first, down and across, as 0 or 1.
    """

    views: Tensor
    corners: Tensor


class CornerSweep:
    """Move values between the views of a cell with these `corners` and the volume of its whole-pixel `planes`."""

    def __init__(self, corners: Tensor, planes: Tensor) -> None:
        self.corners, self.planes = corners, planes
        middle = corners.amax(0) * (planes[:, None, None] // 2)
        self.shifts = middle - planes[:, None, None] * corners

    def split(self, x: Tensor) -> Iterator[tuple[slice, "CornerSweep"]]:
        """Yield runs of planes that are few enough to work on at once for (B, ..., H, W) `x`, each with its sweep."""
        count = max(1, _VOXELS_AT_ONCE.get(x.device.type, 2**23) // (len(x) * x.shape[-2] * x.shape[-1]))
        for start in range(0, len(self.planes), count):
            yield slice(start, start + count), CornerSweep(self.corners, self.planes[start : start + count])

    def to_volume(self, x: Tensor) -> Tensor:
        """Line up each view's (B, planes or 1, 4, H, W) values on every plane."""
        return _shifted(x, self.shifts)

    def to_views(self, volume: Tensor) -> Tensor:
        """Undo `to_volume`, so that each view's pixel has the values along its ray."""
        return _shifted(volume, -self.shifts)

    def disparity(self, logits: Tensor) -> Tensor:
        """Turn each view's (B, planes, 4, H, W) scores into (B, 4, H, W): the mean around the likeliest plane."""
        best = logits.detach().max(1, keepdim=True).indices
        near = (best + torch.arange(-1, 2, device=best.device).view(3, 1, 1, 1)).clamp(0, len(self.planes) - 1)
        return (logits.gather(1, near).float().softmax(1) * near).sum(1) + self.planes[0]


def pair_differences(aligned: Tensor) -> Tensor:
    """Return the absolute differences of (..., 4, H, W) views, for each of the six `PAIRS`."""
    first, second = (torch.cat([aligned[..., pair[side], None, :, :] for pair in PAIRS], -3) for side in (0, 1))
    return (first - second).abs()


def _shifted(x: Tensor, shifts: Tensor) -> Tensor:
    """Read `x` at (planes, 4, 2) `shifts` from each pixel, with the frame's edge repeated."""
    shape = (len(x), len(shifts), *x.shape[2:])
    rows, columns = (
        (torch.arange(length, device=x.device) + shifts[..., axis, None]).clamp(0, length - 1)
        for axis, length in enumerate(shape[3:])
    )
    return x.expand(shape).gather(3, rows[..., None].expand(shape)).gather(4, columns[:, :, None].expand(shape))
