"""What figures need to know of a scene's depth."""

import torch
from torch import Tensor

from ..data.distance import disparity_of, mirrored_axes
from ..lightfield import LightField
from ..ops import refocus
from ..ops.tensors import trimmed_range


def in_order(light_field: LightField) -> LightField:
    """With a mirrored angular axis reversed: no one disparity lines up the views of such a capture."""
    axes = mirrored_axes(light_field)
    return LightField(light_field.data.flip(axes)) if axes else light_field


def disparity_range(disparity: Tensor, one_in: int = 100) -> tuple[float, float]:
    known = disparity[disparity.isfinite()]
    low, high = trimmed_range(known, one_in) if known.numel() else (0, 0)
    return float(low), float(high)


def through_focus(light_field: LightField, count: int) -> list[float]:
    """Disparities from the scene's low ones to its high ones."""
    return torch.linspace(*disparity_range(disparity_of(light_field), 12), count).tolist()


@torch.no_grad()
def focused(light_field: LightField, disparity: float, aperture: float | None) -> Tensor:
    """(C, H, W). A channel at a time, to bound memory."""
    return torch.cat([refocus(channel[None], disparity, aperture)[0] for channel in light_field.data.split(1, 2)])
