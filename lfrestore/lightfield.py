"""The `LightField` container."""

import math
import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

_PEAKS = {torch.uint8: 255, torch.uint16: 65535}


@dataclass(frozen=True, eq=False, repr=False)
class LightField:
    """A grid of views.

    Attributes:
        data: (U, V, C, H, W), float32 RGB or grey in [0, 1]. U is the view row and V the view column.
        disparity: (H, W) on the centre view in pixels per view step, where it is known.

    >>> LightField(torch.rand(3, 5, 1, 8, 6))
    LightField(3x5 views of 8x6, grey, cpu)
    """

    data: Tensor
    disparity: Tensor | None = None

    def __post_init__(self) -> None:
        data = self.data
        if not isinstance(data, Tensor) or data.dtype != torch.float32:
            raise ValueError(
                f"a LightField holds a float32 tensor, got {type(data).__name__} {getattr(data, 'dtype', '')}; "
                'use LightField.from_array(x, "u v h w c"), naming the axes of x'
            )
        if data.ndim != 5 or data.shape[2] not in (1, 3) or data.numel() == 0:
            raise ValueError(
                f"a LightField holds (U, V, C, H, W) with 1 or 3 channels, got shape {tuple(data.shape)}; "
                'for another order of axes, use LightField.from_array(x, "u v h w c")'
            )
        if self.disparity is not None and self.disparity.shape != self.size:
            raise ValueError(f"expected a disparity of the views' size {self.size}, got {tuple(self.disparity.shape)}")

    @classmethod
    def from_array(
        cls, array: Any, axes: str = "u v c h w", *, grid: tuple[int, int] | None = None, peak: float | None = None
    ) -> Self:
        """Copy an array or tensor whose axes are named, in order, by `axes`.

        Grey data may leave "c" out, and a fourth channel is dropped. "n" in place of "u v" is a row-major list of
        views, whose `grid` is square unless given. `peak` is the value of white: by default the largest of uint8 and
        uint16, and 1 for floats.

        >>> LightField.from_array(np.zeros((3, 5, 8, 6, 3), np.uint8), "u v h w c")
        LightField(3x5 views of 8x6, RGB, cpu)
        """
        # torch takes no negative strides, which `x[..., ::-1]` has.
        tensor = array if isinstance(array, Tensor) else torch.tensor(np.ascontiguousarray(array))
        names = axis_names(axes, tuple(tensor.shape))
        if peak is None and not tensor.is_floating_point() and tensor.dtype not in _PEAKS:
            raise ValueError(f"the range of {tensor.dtype} values is unclear; give the value of white with peak=")
        rows = {"u": grid_of_count(tensor.shape[names.index("n")], grid)[0]} if "n" in names else {}
        pattern = f"{' '.join(names).replace('n', '(u v)')} -> u v {'c' if 'c' in names else '1'} h w"
        ordered = rearrange(tensor, pattern, **rows)
        if ordered.shape[2] == 4 < min(ordered.shape[3:]):  # Views that small would more likely be misnamed axes.
            ordered = ordered[:, :, :3]
        data = ordered.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        light_field = cls(data.div_(peak or _PEAKS.get(tensor.dtype, 1)))
        light_field.check_values()
        return light_field

    @property
    def grid(self) -> tuple[int, int]:
        """(U, V)."""
        return self.data.shape[0], self.data.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        """(H, W)."""
        return self.data.shape[3], self.data.shape[4]

    @property
    def channels(self) -> int:
        return self.data.shape[2]

    @property
    def center(self) -> Tensor:
        """The (C, H, W) view at (U // 2, V // 2)."""
        return self.data[self.grid[0] // 2, self.grid[1] // 2]

    def central(self, views: tuple[int, int] | None) -> "LightField":
        """The `views` = (U, V) around the same centre view, sharing memory. None keeps them all."""
        return LightField(self.data[central_slices(self.grid, views)], self.disparity)

    def check_values(self) -> None:
        check_range(self.data.amin().item(), self.data.amax().item(), "rescale them first")

    @property
    def summary(self) -> str:
        (rows, columns), (height, width) = self.grid, self.size
        parts = [f"{rows}x{columns} views of {height}x{width}", "RGB" if self.channels == 3 else "grey"]
        if self.disparity is not None:
            parts.append("with disparity")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"LightField({self.summary}, {self.data.device})"


def as_light_field(value: LightField | Tensor) -> LightField:
    """A `LightField` as it is, or one around a (U, V, C, H, W) tensor."""
    return value if isinstance(value, LightField) else LightField(value)


def check_range(low: float, high: float, advice: str) -> None:
    """Refuse NaN, and values too far outside [0, 1] to be a filter's overshoot."""
    if not np.isfinite([low, high]).all():
        raise ValueError("the light field holds NaN or infinite values; replace them, as with torch.nan_to_num")
    if low < -0.5 or high > 1.5:
        raise ValueError(f"expected values in [0, 1], got [{low:.4g}, {high:.4g}]; {advice}")


def axis_names(axes: str, shape: tuple[int, ...]) -> list[str]:
    """The letters of text such as "u v h w c", once it is sure that they can name the axes of `shape`."""
    names = list(re.sub(r"[\s,]", "", axes.lower()))
    if "".join(sorted(names)).removeprefix("c") not in ("huvw", "hnw") or len(names) != len(shape):
        raise ValueError(
            f'axes must name each of u, v, h, w and, unless grey, c once, as in "u v h w c", or n for a list of views; '
            f"got {axes!r} for shape {shape}"
        )
    return names


def grid_of_count(count: int, grid: tuple[int, int] | None) -> tuple[int, int]:
    """The grid of a row-major list of views: the one given, or else a square."""
    rows, columns = grid or (math.isqrt(count),) * 2
    if rows * columns != count:
        expected = f"a {rows}x{columns} grid" if grid else "a square grid"
        raise ValueError(f"{count} numbered views do not fill {expected}; pass grid=(U, V) (--grid UxV)")
    return rows, columns


def central_slices(grid: tuple[int, int], views: tuple[int, int] | None) -> tuple[slice, slice]:
    """Where the central `views` lie in `grid`. The centre view stays the centre, so a disparity map stays true."""
    views = grid if views is None else views
    if np.shape(views) != (2,) or not all(1 <= wanted <= held for wanted, held in zip(views, grid, strict=True)):
        raise ValueError(f"views= (--views) must be a pair (U, V) within the {grid[0]}x{grid[1]} grid, got {views}")
    top, left = grid[0] // 2 - views[0] // 2, grid[1] // 2 - views[1] // 2
    return slice(top, top + views[0]), slice(left, left + views[1])


def parse_grid(text: str) -> tuple[int, int]:
    """(U, V) from text such as "5x5"."""
    match = re.fullmatch(r"([1-9]\d*)[xX]([1-9]\d*)", text.strip())
    if match is None:
        raise ValueError(f"a grid of views is written UxV, as in 5x5; got {text!r}")
    return int(match[1]), int(match[2])
