"""The guide's work on one light field: judged once from the whole frame, and then applied to any part of it."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry.nearness import estimate_nearness
from ...ops.tensors import center_view
from ..levels import LEAST_SPAN, levels
from .guide import SIDE, Guide
from .vivid import Vivid

LOOKS = ("auto", "faithful", "vivid")

_SAMPLE_SIDE, _CLIPPED = 256, 0.01


class Clearing:
    """Takes the water out of one (1, U, V, 3, H, W) light field, a part at a time.

    Args:
        guide: the network that judges the water.
        x: the whole frame.
        look: one of `LOOKS`, as in `TinyGeoDiffLF`.
    """

    def __init__(self, guide: Guide, x: Tensor, look: str) -> None:
        self.x, nearness = x, estimate_nearness(x[0])
        self.nearness = None if nearness is None else nearness.maps[None]
        evidence = x.new_tensor(
            [[nearness is not None, nearness is not None and nearness.certain]], dtype=torch.float32
        )
        seen = x.new_zeros(1, SIDE, SIDE) if self.nearness is None else center_view(self.nearness)
        field = guide(center_view(x), seen, evidence)
        # A blank frame says nothing of the water, and the guide would draw on it.
        shown = (levels(center_view(x), _CLIPPED)[1].amax() / LEAST_SPAN - 1).clamp(0, 1)
        self.field = field._replace(coefficients=shown * field.coefficients)
        strength = shown * (look == "vivid" or (look == "auto" and nearness is None))
        self.vivid = Vivid.fitted(*self._sampled(), strength * self.field.wet.sigmoid())

    def __call__(self, rows: slice, columns: slice) -> Tensor:
        """Return these `rows` and `columns` of every view, cleared."""
        return self.vivid(*self._faithful(self.x, self.nearness, rows, columns)).unflatten(1, self.x.shape[1:3])

    def thumbnail(self) -> Tensor:
        """Return every n-th pixel of the cleared centre view, as a 1x1 light field."""
        return self.vivid(*self._sampled())[:, None]

    def _sampled(self) -> tuple[Tensor, Tensor]:
        rows, columns = (slice(None, None, math.ceil(length / _SAMPLE_SIDE)) for length in self.x.shape[-2:])
        nearness = None if self.nearness is None else center_view(self.nearness)[:, None, None]
        return self._faithful(center_view(self.x)[:, None, None], nearness, rows, columns)

    def _faithful(self, x: Tensor, nearness: Tensor | None, rows: slice, columns: slice) -> tuple[Tensor, Tensor]:
        """Return a part of the views as (1, N, 3, H, W), before the guide's colour field and after it."""
        size, views = x.shape[-2:], x[..., rows, columns].flatten(1, 2).float()
        nearness = None if nearness is None else enlarged(nearness.flatten(1, 2), size, rows, columns)
        coefficients = enlarged(self.field.coefficients, size, rows, columns)
        return views, self.field.apply(views, nearness, coefficients).clamp(0, 1)


def enlarged(maps: Tensor, size: torch.Size, rows: slice = slice(None), columns: slice = slice(None)) -> Tensor:
    """Upsample (..., h, w) `maps` bilinearly to `size`, and compute only these `rows` and `columns` of the result."""

    def weights(small: int, large: int, part: slice) -> Tensor:
        places = (torch.arange(large, device=maps.device)[part] + 0.5) * (small / large) - 0.5
        return F.relu(1 - (places.clamp(0, small - 1)[:, None] - torch.arange(small, device=maps.device)).abs())

    with torch.autocast(maps.device.type, enabled=False):
        return weights(maps.shape[-2], size[0], rows) @ (maps @ weights(maps.shape[-1], size[1], columns).T)
