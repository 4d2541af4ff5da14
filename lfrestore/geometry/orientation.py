"""Finding and correcting the order of a capture's views."""

from dataclasses import replace

import torch

from ..lightfield import LightField
from ..ops import warp_to_center
from ..utils.axes import central_slices
from .disparity import project_disparity
from .occlusions import likelier_side, nearer_side
from .parallax import fit_parallax
from .view_order import ViewOrder

_CLEARLY_LOWER = 0.9


class OrientationWarning(UserWarning):
    """Warns that the views are out of order. `orientation="keep"` turns off the test, and any correction."""


@torch.autocast("cpu", enabled=False)
def find_order(light_field: LightField, *, stable_sign: bool = False) -> ViewOrder:
    """Find how to put the views in order: any rotation or reflection of the grid, after a back-and-forth scan.

    If parallax fits the views as they are, they stay so. Otherwise it allows two orders, at opposite disparities, and
    occlusions choose between them. If those are unclear, the order that reverses no axis wins. If both reverse one, the
    likelier wins; or, with `stable_sign`, the one that reverses the rows, so that all crops of a capture agree.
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


def consistent_order(light_field: LightField) -> ViewOrder:
    """Find the order in which one disparity map lines all views up. If the light field has a map, that one must."""
    order = find_order(light_field, stable_sign=True)
    if light_field.disparity is None:
        return order
    # A stored map may be for another order than its views are in.
    disparity = light_field.disparity.to(light_field.data).nan_to_num(0, 0, 0)
    places, axes = replace(order, reversed_axes=()).places(light_field.grid), []
    rows, columns = places.shape
    for axis, line in enumerate([(min(rows, 3), 1), (1, min(columns, 3))]):
        chosen = places[central_slices((rows, columns), line)]
        views = LightField(light_field.data[chosen // light_field.grid[1], chosen % light_field.grid[1]])
        as_given, opposite = (
            (warp_to_center(views.data[None], sign * disparity[None]) - views.center).abs().mean() for sign in (1, -1)
        )
        axes += [axis] if opposite < _CLEARLY_LOWER * as_given else []
    return replace(order, reversed_axes=tuple(axes))


def reorder_views(light_field: LightField, order: ViewOrder) -> LightField:
    """Put the views in `order`, and leave the disparity as it is."""
    return replace(light_field, data=order.apply(light_field.data))


def reorder_by_depth(light_field: LightField) -> tuple[LightField, ViewOrder]:
    """Put the views in an order in which nearer things have the higher disparities, and return that order too."""
    ordered = reorder_views(light_field, order := consistent_order(light_field))
    if not both_axes_reversed(ordered):
        return ordered, order
    disparity = ordered.disparity
    if disparity is not None and disparity.isfinite().all():
        # Reversing an even number of views puts another one in the centre.
        step = torch.tensor([[count % 2 - 1 for count in ordered.grid]], device=disparity.device)
        disparity = project_disparity(disparity[None], step)[0, 0]
    reversed_views = ordered.data.flip(0, 1)
    return replace(ordered, data=reversed_views, disparity=None if disparity is None else -disparity), order.opposite()


def mirrored_axes(light_field: LightField) -> list[int]:
    """Return the angular axes to flip for the `consistent_order`, or none if flips alone cannot give it."""
    order = consistent_order(light_field)
    return list(order.reversed_axes) if order.swept_axis is None and not order.transposed else []
