"""The plane sweep as a registered model, which needs no weights."""

import math
from collections.abc import Sequence

from torch import Tensor, nn

from ..geometry.plane_sweep import DEFAULT_LIMIT, plane_sweep
from ..registry.models import register_model
from ..registry.spec import ModelSpec

_MOST_CANDIDATES, _LARGEST_WINDOW = 8192, 64


@register_model("plane_sweep", "disparity")
class PlaneSweep(nn.Module):
    """Estimates disparity with `geometry.plane_sweep`, for any grid of two views or more.

    It takes (B, U, V, C, H, W) views, and returns the centre view's (B, H, W) disparity.

    Args:
        min_disparity: the lowest candidate, in pixels per view step; by default -8.
        max_disparity: the highest; by default 8. Where neither is given, `restore` widens the range to fit the views.
        step: the distance between candidates. By default the farthest view moves half a pixel.
        radius: the radius of the smoothing window, in pixels.
        reach: the most views to use on each side of the centre.

    Raises:
        ValueError: if the range is empty or holds more than 8192 candidates, or `radius` or `reach` is above 64.

    Example:
        >>> import torch
        >>> PlaneSweep(-1, 1)(torch.rand(1, 2, 3, 1, 8, 10)).shape
        torch.Size([1, 8, 10])
    """

    def __init__(
        self,
        min_disparity: float | None = None,
        max_disparity: float | None = None,
        step: float | None = None,
        radius: int = 4,
        reach: int = 4,
    ) -> None:
        super().__init__()
        stated = min_disparity is not None or max_disparity is not None
        min_disparity = -DEFAULT_LIMIT if min_disparity is None else min_disparity
        max_disparity = DEFAULT_LIMIT if max_disparity is None else max_disparity
        if not -math.inf < min_disparity < max_disparity < math.inf:
            raise ValueError(f"expected min_disparity < max_disparity, got {min_disparity} and {max_disparity}")
        if not ((step is None or 0 < step < math.inf) and 0 <= radius <= _LARGEST_WINDOW >= reach >= 1):
            raise ValueError(
                f"expected step > 0, radius from 0 and reach from 1, both up to {_LARGEST_WINDOW}; "
                f"got {step}, {radius} and {reach}"
            )
        if (max_disparity - min_disparity) / (step or 0.5 / reach) > _MOST_CANDIDATES:
            raise ValueError(
                f"expected at most {_MOST_CANDIDATES} candidates from {min_disparity} to {max_disparity}; "
                "narrow the range, or take a larger step"
            )
        self.min_disparity, self.max_disparity = min_disparity, max_disparity
        self.step, self.radius, self.reach = step, radius, reach
        self.spec = ModelSpec(
            "disparity",
            scale=1,
            color="luma",
            tile_margin=math.ceil(reach * max(abs(min_disparity), abs(max_disparity))) + 2 * radius + 2,
            working_values=32,
            disparity_range=None if stated else (min_disparity, max_disparity),
        )

    def forward(self, x: Tensor, offsets: Sequence[float] = (0,)) -> Tensor:
        return plane_sweep(x, self.min_disparity, self.max_disparity, self.step, self.radius, self.reach, offsets)
