"""Whether a capture's two angular axes agree on the sign of parallax."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightField
from ..models.plane_sweep import PlaneSweep, central_lines, matching_cost
from ..ops import rgb_to_luma

Orientation = Literal["consistent", "unclear", "rows reversed", "columns reversed"]
REVERSED_AXIS = {"rows reversed": 0, "columns reversed": 1}

_SIDE, _PATCH, _REACH = 160, 8, 2
# Finer near zero: a Lytro capture that has been shrunk moves by a twentieth of a pixel a view.
_SPEEDS = [0.025, 0.05, 0.1, 0.15, 0.22, 0.3, 0.45, 0.6, 0.8, 1.0, 1.3, 1.6, 2.0, 2.5, 3.0, 3.5, 4.0]
_DECISIVE, _FEWEST_VOTES, _MAJORITY = 0.05, 6, 0.85


class OrientationWarning(UserWarning):
    """`restore` has corrected for a mirrored angular axis."""


@torch.no_grad()
def find_orientation(light_field: LightField, device: torch.device | None = None) -> Orientation:
    """An axis is reversed if points move one way along the rows of views and the other way down the columns.

    Each patch of the frame votes, if one disparity explains both directions clearly better than two opposite ones
    do, or the reverse. Blank regions, straight edges and whatever lies at zero disparity abstain. Parallax cannot say
    which axis it is, so that is a guess from occlusions; a wrong one leaves both reversed, which is consistent too.
    """
    if min(light_field.grid) < 2 or min(light_field.size) < 2 * _PATCH:
        return "unclear"
    x = small_luma(light_field, _SIDE, device)[0][None]
    same, opposite = _votes(x)
    if max(same, opposite) < max(_FEWEST_VOTES, _MAJORITY * (same + opposite)):
        return "unclear"
    if same > opposite:
        return "consistent"
    return "columns reversed" if _nearer_is_higher(x.flip(2)) else "rows reversed"


def small_luma(light_field: LightField, side: int, device: torch.device | None) -> tuple[Tensor, int]:
    """The central views, at about `side` pixels square, and how many times smaller that is."""
    (rows, columns), (height, width) = light_field.grid, light_field.size
    views = light_field.central((min(rows, 2 * _REACH + 1), min(columns, 2 * _REACH + 1))).data
    factor = max(1, min(round((height * width) ** 0.5 / side), min(height, width) // (2 * _PATCH)))
    return rgb_to_luma(torch.stack([F.avg_pool2d(row, factor) for row in views]).to(device)), factor


def _votes(x: Tensor) -> tuple[int, int]:
    speeds = torch.tensor(_SPEEDS, device=x.device)
    candidates = torch.cat([-speeds.flip(0), speeds.new_zeros(1), speeds])
    down, across = (
        torch.cat([F.avg_pool2d(matching_cost(line, some), _PATCH)[0] for some in candidates.split(7)])
        for line in central_lines(x, _REACH)
    )
    same, opposite = (down + across).amin(0), (down + across.flip(0)).amin(0)
    lead = (opposite - same) / (opposite + same + 0.1)
    return int((lead > _DECISIVE).sum()), int((lead < -_DECISIVE).sum())


def _nearer_is_higher(x: Tensor) -> bool:
    """An outline moves with the nearer surface, so at a step in disparity the sharpest pixels take that side's."""
    disparity = PlaneSweep(-4, 4, step=0.25, radius=2, reach=_REACH)(x)[:, None]
    sharpness = torch.hypot(*torch.gradient(x[:, x.shape[1] // 2, x.shape[2] // 2], dim=(2, 3)))
    sharpness = sharpness / (F.avg_pool2d(sharpness, 7, 1, 3, count_include_pad=False) + 1e-3) - 1
    high, low = F.max_pool2d(disparity, 7, 1, 3), -F.max_pool2d(-disparity, 7, 1, 3)
    side = (2 * disparity - high - low) / (high - low).clamp(min=1e-3)
    return bool((sharpness * side * (high - low).clamp(max=0.5) ** 2).sum() >= 0)
