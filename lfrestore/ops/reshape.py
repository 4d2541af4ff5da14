"""Light fields as 2-D images. The grid is `(U, V)`."""

from einops import rearrange
from torch import Tensor

_LIGHT_FIELD = "... u v c h w"
_MOSAIC = "... c (u h) (v w)"
_MACROPIXEL = "... c (h u) (w v)"
_EPIS = {"uh": "(b v w) c u h", "vw": "(b u h) c v w"}


def to_mosaic(x: Tensor) -> Tensor:
    """(..., U, V, C, H, W) to (..., C, U·H, V·W), the views side by side.

    >>> import torch
    >>> to_mosaic(torch.rand(2, 3, 5, 1, 8, 6)).shape
    torch.Size([2, 1, 24, 30])
    """
    return rearrange(x, f"{_LIGHT_FIELD} -> {_MOSAIC}")


def from_mosaic(image: Tensor, grid: tuple[int, int]) -> Tensor:
    """(..., C, U·H, V·W) to (..., U, V, C, H, W)."""
    return _from_image(image, _MOSAIC, grid)


def to_macropixel(x: Tensor) -> Tensor:
    """(..., U, V, C, H, W) to (..., C, H·U, W·V), all views of a pixel side by side, as on a lenslet sensor."""
    return rearrange(x, f"{_LIGHT_FIELD} -> {_MACROPIXEL}")


def from_macropixel(image: Tensor, grid: tuple[int, int]) -> Tensor:
    """(..., C, H·U, W·V) to (..., U, V, C, H, W)."""
    return _from_image(image, _MACROPIXEL, grid)


def to_epi(x: Tensor, plane: str = "vw") -> Tensor:
    """(B, U, V, C, H, W) to a batch of epipolar-plane images: (B·U·H, C, V, W) for "vw", (B·V·W, C, U, H) for "uh".

    >>> import torch
    >>> to_epi(torch.rand(2, 3, 5, 1, 8, 6), "uh").shape
    torch.Size([60, 1, 3, 8])
    """
    return rearrange(x, f"b u v c h w -> {_EPIS[checked_epi_plane(plane)]}")


def from_epi(epis: Tensor, plane: str, grid: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """The inverse of `to_epi`, given the grid (U, V) and the size (H, W)."""
    return rearrange(
        epis, f"{_EPIS[checked_epi_plane(plane)]} -> b u v c h w", u=grid[0], v=grid[1], h=size[0], w=size[1]
    )


def checked_epi_plane(plane: str) -> str:
    if plane.lower() not in _EPIS:
        raise ValueError(f'an EPI plane is "uh" (vertical) or "vw" (horizontal), got {plane!r}')
    return plane.lower()


def _from_image(image: Tensor, pattern: str, grid: tuple[int, int]) -> Tensor:
    if image.shape[-2] % grid[0] or image.shape[-1] % grid[1]:
        raise ValueError(
            f"a {image.shape[-2]}x{image.shape[-1]} image does not divide into {grid[0]}x{grid[1]} views; "
            "check grid= (--grid)"
        )
    return rearrange(image, f"{pattern} -> {_LIGHT_FIELD}", u=grid[0], v=grid[1])
