"""Focusing through a scene."""

import torch
from torch import Tensor

from ..geometry.disparity import disparity_or_estimate
from ..lightfield import LightField
from ..ops import refocus
from ..ops.tensors import known_range


def through_focus(light_field: LightField, count: int) -> list[float]:
    """Disparities from the scene's low ones to its high ones."""
    return torch.linspace(*known_range(disparity_or_estimate(light_field), 12), count).tolist()


@torch.no_grad()
def focused(light_field: LightField, disparity: float, aperture: float | None) -> Tensor:
    """(C, H, W). A channel at a time, to bound memory."""
    return torch.cat([refocus(channel[None], disparity, aperture)[0] for channel in light_field.data.split(1, 2)])
