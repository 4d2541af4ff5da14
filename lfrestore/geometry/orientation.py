"""Finding the order of a capture's views."""

import torch

from ..lightfield import LightField
from .occlusions import likelier_side, nearer_side
from .parallax import fit_parallax
from .view_order import ViewOrder


class OrientationWarning(UserWarning):
    """`restore` has corrected the order of the views."""


@torch.autocast("cpu", enabled=False)
def find_order(light_field: LightField, *, stable_sign: bool = False) -> ViewOrder:
    """Find the steps that put the views in order: any turn or reflection of the grid, after a back-and-forth sweep.

    Views that parallax fits as they are always stay so. Otherwise it leaves two answers, at opposite disparities, and
    occlusions choose. Unless they are clear, the answer is the one that reverses no axis. If each reverses one, it is
    the likelier; or, for a `stable_sign` of disparity from one crop to the next, the one that reverses the rows.
    """
    parallax = fit_parallax(light_field.data)
    order = parallax.order
    if not order.changes:
        return order
    side = nearer_side(light_field.data, parallax)
    if not side and order.reversed_axes and not stable_sign:
        side = likelier_side(light_field.data, parallax)
    return order.opposite() if side < 0 else order


@torch.autocast("cpu", enabled=False)
def both_axes_reversed(light_field: LightField) -> bool:
    """Tell whether parallax fits the views as they are, but nearer things clearly have the lower disparities."""
    parallax = fit_parallax(light_field.data)
    return not parallax.order.changes and nearer_side(light_field.data, parallax) < 0
