"""The orders in which captures store their views."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

_LINES = "rows", "columns"


@dataclass(frozen=True)
class ViewOrder:
    """The steps that put a grid of views in order, as they are taken. The default leaves it as it is.

    Attributes:
        swept_axis: 0 reverses every second row and 1 every second column, which undoes a back-and-forth sweep.
        transposed: swap the rows of views with the columns.
        reversed_axes: the angular axes to reverse, 0 for the order of the rows and 1 for that of the columns.
        clear: whether the views showed their order.
    """

    swept_axis: int | None = None
    transposed: bool = False
    reversed_axes: tuple[int, ...] = ()
    clear: bool = field(default=True, compare=False)

    @property
    def changes(self) -> bool:
        """Whether it moves any view."""
        return self != ViewOrder()

    @property
    def name(self) -> str:
        """A few words, such as "consistent", "unclear", "rows reversed" or "transposed, columns reversed"."""
        parts = [] if self.swept_axis is None else [f"{_LINES[self.swept_axis]} back and forth"]
        parts += ["transposed"] if self.transposed else []
        parts += [" and ".join(_LINES[axis] for axis in self.reversed_axes) + " reversed"] if self.reversed_axes else []
        return ", ".join(parts) or ("consistent" if self.clear else "unclear")

    @property
    def description(self) -> str:
        """A clause that says what is out of order."""
        parts = [] if self.swept_axis is None else [f"the {_LINES[self.swept_axis]} of views run back and forth"]
        parts += ["the grid is transposed"] if self.transposed else []
        if len(self.reversed_axes) == 1:
            parts.append(f"one angular axis is mirrored, likely the {_LINES[self.reversed_axes[0]]}")
        elif self.reversed_axes:
            parts.append("both angular axes are reversed")
        return ", and ".join(parts) or ("consistent" if self.clear else "unclear, for want of parallax along both axes")

    def grid(self, given: tuple[int, ...]) -> tuple[int, int]:
        """Return the (U, V) that a `given` grid has once it is in order."""
        return (given[1], given[0]) if self.transposed else (given[0], given[1])

    def opposite(self) -> "ViewOrder":
        """Return this order with both axes reversed, which parallax fits as well, at the opposite disparity."""
        axes = tuple(axis for axis in (0, 1) if axis not in self.reversed_axes)
        return ViewOrder(self.swept_axis, self.transposed, axes, self.clear)

    def apply(self, x: Tensor, dim: int = 0) -> Tensor:
        """Put in order the views of `x`, whose angular axes are `dim` and the next."""
        return _gathered(x, self.places(x.shape[dim : dim + 2]), dim) if self.changes else x

    def undo(self, x: Tensor, dim: int = 0) -> Tensor:
        """Return views that `apply` has put in order to the order given."""
        given = self.grid(x.shape[dim : dim + 2])
        return _gathered(x, self.places(given).flatten().argsort().view(given), dim) if self.changes else x

    def places(self, given: tuple[int, ...]) -> Tensor:
        """Return the grid in order, with each view's row-major index in the `given` grid."""
        places = torch.arange(given[0] * given[1]).view(given[0], given[1])
        if self.swept_axis is not None:
            lines = places.movedim(self.swept_axis, 0)
            lines[1::2] = lines[1::2].flip(1)
        return (places.T if self.transposed else places).flip(self.reversed_axes)


def _gathered(x: Tensor, places: Tensor, dim: int) -> Tensor:
    columns = x.shape[dim + 1]
    return x[(slice(None),) * dim + (places // columns, places % columns)]
