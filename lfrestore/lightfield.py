"""The `LightField` container."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from .utils.axes import axis_names, central_slices, grid_of_count, index_range, infer_axes, is_uvchw

WHITE_LEVELS = {"uint8": 255, "uint16": 65535}
_BITS = {"uint8": 8, "int8": 8, "uint16": 16, "int16": 16}
_LOWEST, _HIGHEST = -0.5, 1.5  # A filter's overshoot stays within these.
_SAMPLE = 2**16


@dataclass(frozen=True, eq=False, repr=False)
class LightField:
    """Holds a grid of views, and their disparity if it is known.

    A notebook shows it in a viewer. Index it by view and pixel, as `[u, v, y, x]`. For arrays of other types or axes,
    use `from_array`.

    Args:
        data: (U, V, C, H, W), float32 RGB or grey in [0, 1]. U is the view row and V the view column.
        disparity: (H, W) on the centre view, in pixels per view step.
        bits: the bit depth that the views were stored in, 8 or 16, which `save` writes again. None for floats.
        disparity_estimated: whether a model made the disparity. If so, nothing is scored against it.

    Raises:
        ValueError: if `data` has another type or shape, or `disparity` has another size than the views.

    Example:
        >>> light_field = LightField(torch.rand(3, 5, 1, 8, 6))
        >>> light_field[:, 1:4, :4]
        LightField(3x3 views of 4x6, grey, cpu)
    """

    data: Tensor
    disparity: Tensor | None = None
    _: KW_ONLY
    bits: int | None = None
    disparity_estimated: bool = False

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
        if self.bits not in (None, 8, 16):
            raise ValueError(f"bits must be 8, 16, or None for floats; got {self.bits!r}")
        if self.disparity is not None:
            object.__setattr__(self, "disparity", disparity := as_disparity_map(self.disparity))
            if disparity.shape != self.size:
                raise ValueError(f"expected a disparity of the views' size {self.size}, got {tuple(disparity.shape)}")

    @classmethod
    def from_array(
        cls, array: Any, axes: str = "u v c h w", *, grid: tuple[int, int] | None = None, peak: float | None = None
    ) -> Self:
        """Make a light field from a copy of an array or a tensor, whose axes may be in any order.

        Args:
            array: uint8, uint16, or floats in [0, 1]. A channel after grey or RGB, such as alpha, is dropped.
            axes: the array's axes in order. Grey data may leave "c" out. "n" in place of "u v" is a row-major list of
                views.
            grid: the (U, V) of such a list, which is square by default.
            peak: the value of white. By default it is 255 for uint8, 65535 for uint16, and 1 for floats.

        Raises:
            ValueError: if `axes` does not fit the shape, or the values are NaN or on another scale.

        Example:
            >>> LightField.from_array(np.zeros((3, 5, 8, 6, 3), np.uint8), "u v h w c")
            LightField(3x5 views of 8x6, RGB, cpu)
        """
        # torch takes no negative strides, which `x[..., ::-1]` has.
        tensor = array if isinstance(array, Tensor) else torch.tensor(np.ascontiguousarray(array))
        names = axis_names(axes, tuple(tensor.shape))
        dtype = str(tensor.dtype).removeprefix("torch.")
        white = peak or WHITE_LEVELS.get(dtype, int(tensor.is_floating_point()))
        if not white:
            raise ValueError(f"the range of {tensor.dtype} values is unclear; give the value of white with peak=")
        rows = {"u": grid_of_count(tensor.shape[names.index("n")], grid)[0]} if "n" in names else {}
        pattern = f"{' '.join(names).replace('n', '(u v)')} -> u v {'c' if 'c' in names else '1'} h w"
        ordered = rearrange(tensor, pattern, **rows)
        if ordered.shape[2] in (2, 4) and min(ordered.shape[3:]) > 4:  # Smaller views are more likely misnamed axes.
            ordered = ordered[:, :, :-1]
        data = ordered.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
        light_field = cls(data.div_(white), bits=bits_of(dtype))
        light_field.check_values()
        return light_field

    @property
    def grid(self) -> tuple[int, int]:
        """The number of view rows and view columns, (U, V)."""
        return self.data.shape[0], self.data.shape[1]

    @property
    def size(self) -> tuple[int, int]:
        """The height and width of each view, (H, W)."""
        return self.data.shape[3], self.data.shape[4]

    @property
    def channels(self) -> int:
        """The number of channels: 1 for grey, and 3 for RGB."""
        return self.data.shape[2]

    @property
    def center(self) -> Tensor:
        """The (C, H, W) view at (U // 2, V // 2)."""
        return self.data[self.grid[0] // 2, self.grid[1] // 2]

    @property
    def true_disparity(self) -> Tensor | None:
        """The disparity, or None if there is none or it is an estimate."""
        return None if self.disparity_estimated else self.disparity

    def central(self, views: tuple[int, int] | None) -> "LightField":
        """Take the central `views` = (U, V), sharing memory. The centre view stays the same, and None keeps all.

        Raises:
            ValueError: if the grid is smaller than `views`.

        Example:
            >>> LightField(torch.rand(3, 5, 1, 8, 6)).central((1, 3))
            LightField(1x3 views of 8x6, grey, cpu)
        """
        return replace(self, data=self.data[central_slices(self.grid, views)])

    def __getitem__(self, index: Any) -> "LightField":
        """Slice as `[u, v, y, x]`. An integer keeps its axis. Memory is shared unless a step is negative.

        The disparity is kept where it stays true: with the same centre view, and the same steps down as across.
        """
        given = list(index) if isinstance(index, tuple) else [index]
        gap = next((place for place, part in enumerate(given) if part is ...), len(given))
        before, after = given[:gap], given[gap + 1 :]
        if len(before + after) > 4:
            raise IndexError("a LightField is indexed as [u, v, y, x]; for channels, index its data")
        parts = before + [slice(None)] * (4 - len(before + after)) + after
        u, v, y, x = map(index_range, parts, (*self.grid, *self.size), "uvyx")
        same_centre = (u[len(u) // 2], v[len(v) // 2]) == (self.grid[0] // 2, self.grid[1] // 2)
        factors = {views.step / pixels.step for views, pixels in ((u, y), (v, x)) if len(views) > 1}
        disparity = None
        if self.disparity is not None and same_centre and len(factors) <= 1:
            disparity = _taken(self.disparity, y, x) * next(iter(factors), 1 / abs(x.step))
        return replace(self, data=_taken(self.data, u, v, range(self.channels), y, x), disparity=disparity)

    __iter__ = None  # Or indexing would have a loop go over rows of views.

    def to(self, device: torch.device | str) -> "LightField":
        """Move the views and the disparity to `device`. A dtype is a `ValueError`, since views are always float32."""
        if isinstance(device, torch.dtype):
            raise ValueError(f"a LightField is always float32; take data.to({device}), or give restore a precision=")
        disparity = None if self.disparity is None else self.disparity.to(device)
        return replace(self, data=self.data.to(device), disparity=disparity)

    def numpy(self, axes: str = "u v c h w") -> np.ndarray:
        """Return the views as a float32 array, with `axes` as in `from_array`. On the CPU it may share memory.

        Example:
            >>> LightField(torch.rand(3, 5, 3, 8, 6)).numpy("u v h w c").shape
            (3, 5, 8, 6, 3)
        """
        names = axis_names(axes)
        if "c" not in names and self.channels != 1:
            raise ValueError(f"RGB views need a c among their axes, got {axes!r}")
        pattern = f"u v {'c' if 'c' in names else '1'} h w -> {' '.join(names).replace('n', '(u v)')}"
        return rearrange(self.data.numpy(force=True), pattern)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def check_values(self) -> None:
        """Raise a `ValueError` if the views hold NaN or infinity, or are on another scale than [0, 1]."""
        check_values(self.data, "rescale them first")

    @property
    def summary(self) -> str:
        """A short description, such as "5x5 views of 32x48, RGB"."""
        (rows, columns), (height, width) = self.grid, self.size
        parts = [f"{rows}x{columns} views of {height}x{width}", "RGB" if self.channels == 3 else "grey"]
        if self.disparity is not None:
            parts.append("with disparity")
        return ", ".join(parts)

    def __repr__(self) -> str:
        return f"LightField({self.summary}, {self.data.device})"

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        from .viz import viewer

        return viewer(self)._repr_mimebundle_(**options)


LightFieldLike: TypeAlias = LightField | Tensor | np.ndarray


def bits_of(dtype: str) -> int | None:
    """Return `LightField.bits` for values that were stored in the type of this name."""
    return _BITS.get(dtype)


def _taken(x: Tensor, *places: range) -> Tensor:
    x = x[tuple(slice(min(each), max(each) + 1, abs(each.step)) for each in places)]
    backwards = [dim for dim, each in enumerate(places) if each.step < 0]
    return x.flip(backwards) if backwards else x


def as_light_field(value: LightFieldLike) -> LightField:
    """Make a light field of (U, V, C, H, W), or of another order of axes if the shape is unambiguous.

    A float32 tensor in that order is not copied.
    """
    if isinstance(value, LightField):
        return value
    if not isinstance(value, Tensor | np.ndarray):
        raise ValueError(f"expected a LightField, a tensor or an array, got {type(value).__name__}; `load` reads files")
    value = value[0] if value.ndim == 6 and len(value) == 1 else value
    if not is_uvchw(shape := tuple(value.shape)):
        return LightField.from_array(value, infer_axes(shape, "LightField.from_array(x, axes)"))
    if not isinstance(value, Tensor) or value.dtype != torch.float32:
        return LightField.from_array(value)
    light_field = LightField(value)
    light_field.check_values()
    return light_field


def as_disparity_map(value: LightFieldLike) -> Tensor:
    """Return a light field's disparity, or a tensor or an array as a tensor."""
    if not isinstance(value, LightField):
        return value if isinstance(value, Tensor) else torch.tensor(np.ascontiguousarray(value))
    if value.disparity is None:
        raise ValueError('this light field has no disparity map; restore(light_field, "plane_sweep") estimates one')
    return value.disparity


def check_values(values: Tensor, advice: str) -> None:
    """Refuse NaN, infinity, and values on another scale than [0, 1]."""
    low, high = values.amin().item(), values.amax().item()
    if not np.isfinite([low, high]).all():
        raise ValueError("the light field holds NaN or infinite values; replace them, as with torch.nan_to_num")
    if low < _LOWEST or high > _HIGHEST:
        check_scale(values, advice)


def check_scale(values: Tensor, advice: str) -> None:
    """Refuse values on another scale than [0, 1], such as 0 to 255 or -1 to 1. Heavy noise and hot pixels pass."""
    count = values.numel()
    if count > _SAMPLE:  # A large prime step visits all views, channels and rows alike.
        values = values.take(torch.arange(_SAMPLE, device=values.device) * 2654435761 % count)
    sample = values.detach().cpu().float()
    sample = sample[sample.isfinite() & (sample != 0)]  # Black is the same on every scale.
    if not len(sample):
        return
    outside = ((sample < _LOWEST) | (sample > _HIGHEST)).float().mean()
    levels_on_a_dark_ground = (sample.abs() > 8).float().mean() > 0.02
    from_minus_one_to_one = outside > 0.1 and sample.abs().max() <= 1  # Noise that strong would pass 1.
    if outside > 0.5 or levels_on_a_dark_ground or from_minus_one_to_one:
        raise ValueError(f"expected values in [0, 1], got [{sample.min():.4g}, {sample.max():.4g}]; {advice}")
