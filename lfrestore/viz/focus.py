"""Refocusing a light field at a series of depths."""

import torch
from torch import Tensor

from ..geometry.disparity import disparity_or_estimate
from ..lightfield import LightField
from ..ops import refocus
from ..ops.tensors import known_range


def through_focus(light_field: LightField, count: int) -> list[float]:
    """Return `count` evenly spaced disparities that span the scene."""
    return torch.linspace(*known_range(disparity_or_estimate(light_field), 12), count).tolist()


@torch.no_grad()
def focused(light_field: LightField, disparity: float, aperture: float | None) -> Tensor:
    """Refocus a light field to a (C, H, W) image, one channel at a time to limit memory."""
    return torch.cat([refocus(channel[None], disparity, aperture)[0] for channel in light_field.data.split(1, 2)])
