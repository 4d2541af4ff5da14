"""The views of a capture as points on a lens: where each lies, and how much light it has."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..lightfield import LightField
from .orientation import consistent_order

DARK = 0.6  # A view with less of the centre view's brightness is at a lenslet's rim, and holds mostly dead pixels.

_EVERY_NTH_ROW = 5


@dataclass(frozen=True)
class Aperture:
    """Holds a light field's views in a list, with their places. No view is copied to put them in order.

    Attributes:
        light_field: the views, as given.
        places: the grid in order, with each view's row-major index in the given grid.
        steps: (N, 2), the view steps down and across from the centre view to each view.
        brightness: (N, C), relative to the centre view.
    """

    light_field: LightField
    places: Tensor
    steps: Tensor
    brightness: Tensor

    @classmethod
    def of(cls, light_field: LightField) -> "Aperture":
        """Find the order and the brightness of a light field's views."""
        places = consistent_order(light_field).places(light_field.grid)
        positions = torch.cartesian_prod(*map(torch.arange, places.shape))[places.flatten().argsort()]
        return cls(light_field, places, positions - positions[_center_index(light_field)], view_brightness(light_field))

    def view(self, index: int) -> Tensor:
        """Return the (C, H, W) view with this row-major index."""
        return self.light_field.data[divmod(index, self.light_field.grid[1])]

    def within(self, radius: float | None) -> list[int]:
        """List the views that are not dark and are at most `radius` steps from the centre, nearest first."""
        distances, views = self.steps.double().norm(dim=1).sort(stable=True)
        near = distances <= (math.inf if radius is None else radius)
        return views[near & (self.brightness[views].mean(1) >= DARK)].tolist()

    def central_places(self, reach: int) -> Tensor:
        """Return the part of `places` that has the centre view for its centre, and up to `reach` views each way."""
        centre = (self.places == _center_index(self.light_field)).nonzero()[0].tolist()
        return self.places[tuple(slice(max(0, at - reach), at + min(at, reach) + 1) for at in centre)]


def view_brightness(light_field: LightField) -> Tensor:
    """Return each view's (N, C) mean over the centre view's, on the CPU. It is 1 where the centre view is black."""
    means = light_field.data[..., ::_EVERY_NTH_ROW, :].detach().mean((3, 4)).flatten(0, 1).cpu()
    centre = means[_center_index(light_field)]
    return torch.where(centre > 0, means / centre, 1)


def _center_index(light_field: LightField) -> int:
    rows, columns = light_field.grid
    return rows // 2 * columns + columns // 2
