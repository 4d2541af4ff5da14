"""Photographs from a light field."""

import math
import operator
from collections.abc import Iterable
from functools import cached_property

import torch
from torch import Tensor

from ..lightfield import LightField, LightFieldLike, as_light_field
from ..ops.tensors import known_range
from ..utils.progress import progress_bar
from .aperture import Aperture
from .autofocus import disparity_at, quick_disparity, stored_disparity
from .defocus import has_ghosts, shift_and_add, sum_in_focus, sum_in_layers
from .orientation import both_axes_reversed
from .thumbnails import shrink_factor, thumbnails

# The more views there are, the fainter each ghost is, and the rougher the disparity can be.
_SPARSE_VIEWS, _SPARSE_SIDE, _DENSE_SIDE = 81, 400, 256
_LARGEST_DISPARITY = 1e4


def refocus(
    light_field: LightFieldLike,
    *,
    at: tuple[int, int] | None = None,
    disparity: float | None = None,
    all_in_focus: bool = False,
    aperture: float | None = None,
) -> LightField:
    """Make a photograph from the centre view's position, focused where you choose.

    The views may be in any order. Dark ones at a lenslet's rim are left out, and the photograph is as bright as the
    centre view. Blur is smooth even if the views are far apart. The light field's own disparity is used if it has one.

    Args:
        light_field: a `LightField`, or (U, V, C, H, W) views.
        at: focus on the object at this (y, x) pixel of the centre view.
        disparity: or focus at this disparity, in pixels per view step.
        all_in_focus: or have everything sharp, with less noise than one view has.
        aperture: use only the views within this many steps of the centre. By default, all.

    Returns:
        A 1x1 `LightField` of the views' size, bit depth and device. `save` writes it as an ordinary image.

    Raises:
        ValueError: unless exactly one of `at`, `disparity` and `all_in_focus` is given; if `at` is outside the views,
            `aperture` is negative, or there is only one view.

    Example:
        >>> refocus(torch.rand(3, 5, 3, 8, 6), at=(4, 2), aperture=1)
        LightField(1x1 views of 8x6, RGB, cpu)
    """
    if (count := (at is not None) + (disparity is not None) + bool(all_in_focus)) != 1:
        raise ValueError(f"expected one of at=(y, x), disparity= and all_in_focus=True to set the focus, got {count}")
    lens = Refocuser(light_field, aperture)
    if at is not None:
        disparity = lens.disparity_at(at)
    return lens.all_in_focus() if disparity is None else lens.focused(disparity)


def focal_stack(
    light_field: LightFieldLike, disparities: int | Iterable[float] = 9, *, aperture: float | None = None
) -> dict[float, LightField]:
    """Make photographs that are focused at a series of depths, each as `refocus` would.

    Args:
        light_field: a `LightField`, or (U, V, C, H, W) views.
        disparities: where to focus, or a number of even steps from the scene's lowest disparity to its highest.
        aperture: use only the views within this many steps of the centre. By default, all.

    Returns:
        The photographs in order, by the disparity that each is focused at.

    Raises:
        ValueError: if there is nowhere to focus, `aperture` is negative, or there is only one view.

    Example:
        >>> focal_stack(torch.rand(3, 5, 1, 8, 6), [-1, 0.5])
        {-1.0: LightField(1x1 views of 8x6, grey, cpu), 0.5: LightField(1x1 views of 8x6, grey, cpu)}
    """
    lens, stack = Refocuser(light_field, aperture), {}
    chosen = list(map(float, disparities)) if isinstance(disparities, Iterable) else lens.through_focus(disparities)
    if not chosen:
        raise ValueError("expected at least one disparity to focus at")
    with progress_bar("focusing", len(chosen), unit="photograph") as bar:
        for disparity in chosen:
            stack[disparity] = lens.focused(disparity)
            bar.update()
    return stack


class Refocuser:
    """Makes photographs of one light field, and finds its order of views and its disparity only once."""

    def __init__(self, light_field: LightFieldLike, aperture: float | None = None) -> None:
        given = as_light_field(light_field)
        if aperture is not None and not aperture >= 0:
            raise ValueError(f"aperture must be zero or more view steps, got {aperture}")
        if given.grid == (1, 1):
            raise ValueError(
                "refocusing needs two views or more, got one; if an image holds a grid of views, "
                "read it with grid= and layout= (--grid, --layout)"
            )
        given.check_values()
        self.light_field = LightField(given.data.detach(), given.disparity, bits=given.bits)
        self.aperture = Aperture.of(self.light_field)
        self.views = self.aperture.within(aperture)

    def disparity_at(self, at: tuple[int, int]) -> float:
        """Return the disparity of the object at a (y, x) pixel of the centre view."""
        height, width = self.light_field.size
        try:
            y, x = (round(float(each)) for each in at)
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"expected a pixel to focus on, as at=(y, x); got {at!r}") from None
        if not (0 <= y < height and 0 <= x < width):
            raise ValueError(
                f"expected a pixel within views of {height}x{width}, got y={y} and x={x}; the row comes first"
            )
        if stored_disparity(self.light_field) is not None:
            return float(self._disparity[y, x])
        return disparity_at(self.aperture, self._disparity, y, x)

    def through_focus(self, count: int) -> list[float]:
        """Return `count` evenly spaced disparities that span the scene."""
        if not hasattr(count, "__index__") or operator.index(count) < 1:
            raise ValueError(f"expected a list of disparities, or a whole number of photographs above 0; got {count}")
        low, high = known_range(self._disparity, 50)
        half = max((high - low) / 2, 0.05) * (count > 1)  # A flat scene still gets as many photographs.
        return ((low + high) / 2 + half * torch.linspace(-1, 1, count, dtype=torch.float64)).tolist()

    def focused(self, disparity: float) -> LightField:
        """Return the photograph that is focused at `disparity`."""
        disparity = float(disparity)
        if not abs(disparity) <= _LARGEST_DISPARITY:
            raise ValueError(f"expected a disparity in pixels per view step, such as -1.5; got {disparity}")
        if len(self.views) == 1 or not has_ghosts(defocus := self._disparity - disparity):
            return self._exposed(shift_and_add(self.aperture, self.views, disparity))
        return self._exposed(sum_in_layers(self.aperture, self.views, disparity, self._sign * defocus, self._sign))

    def all_in_focus(self) -> LightField:
        """Return the photograph in which everything is sharp."""
        if len(self.views) == 1:
            return self.focused(0)
        return self._exposed(sum_in_focus(self.aperture, self.views, self._disparity))

    @cached_property
    @torch.autocast("cpu", enabled=False)
    def _disparity(self) -> Tensor:
        sparse = math.prod(self.light_field.grid) <= _SPARSE_VIEWS
        return quick_disparity(self.aperture, _SPARSE_SIDE if sparse else _DENSE_SIDE)

    @cached_property
    def _sign(self) -> int:
        """Whether the nearer things have the higher disparities (1) or the lower (-1)."""
        factor = shrink_factor(self.light_field.size, _DENSE_SIDE)
        views = thumbnails(self.light_field.data, self.aperture.central_places(2), factor)
        return -1 if both_axes_reversed(LightField(views)) else 1

    def _exposed(self, photo: Tensor) -> LightField:
        """Make up for what the outer views lack in brightness and colour. Blur leaves a picture's mean as it is."""
        centre = self.light_field.center
        gain = (centre.mean((1, 2), keepdim=True) / photo.mean((1, 2), keepdim=True)).nan_to_num(1).clamp(0.5, 2)
        photo = (photo * gain).clamp(min(0, float(centre.min())), max(1, float(centre.max())))
        return LightField(photo[None, None], bits=self.light_field.bits)
