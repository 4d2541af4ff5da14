"""Rearranging light fields as 2-D images: mosaics, macro-pixels and epipolar-plane images (EPIs)."""

from einops import rearrange
from torch import Tensor

_LIGHT_FIELD = "... u v c h w"
_MOSAIC = "... c (u h) (v w)"
_MACROPIXEL = "... c (h u) (w v)"
_EPIS = {"uh": "(b v w) c u h", "vw": "(b u h) c v w"}


def to_mosaic(x: Tensor) -> Tensor:
    """Tile (..., U, V, C, H, W) views side by side, as a (..., C, U·H, V·W) image.

    Example:
        >>> import torch
        >>> to_mosaic(torch.rand(2, 3, 5, 1, 8, 6)).shape
        torch.Size([2, 1, 24, 30])
    """
    return rearrange(x, f"{_LIGHT_FIELD} -> {_MOSAIC}")


def from_mosaic(image: Tensor, grid: tuple[int, int]) -> Tensor:
    """Cut a (..., C, U·H, V·W) mosaic into (..., U, V, C, H, W) views, given their `grid` (U, V).

    Raises:
        ValueError: if the image does not divide into the grid.

    Example:
        >>> import torch
        >>> from_mosaic(torch.rand(1, 24, 30), (3, 5)).shape
        torch.Size([3, 5, 1, 8, 6])
    """
    return _from_image(image, _MOSAIC, grid)


def to_macropixel(x: Tensor) -> Tensor:
    """Interleave (..., U, V, C, H, W) views as a (..., C, H·U, W·V) image, as on a lenslet sensor.

    Example:
        >>> import torch
        >>> to_macropixel(torch.rand(3, 5, 1, 8, 6)).shape
        torch.Size([1, 24, 30])
    """
    return rearrange(x, f"{_LIGHT_FIELD} -> {_MACROPIXEL}")


def from_macropixel(image: Tensor, grid: tuple[int, int]) -> Tensor:
    """Separate a (..., C, H·U, W·V) macro-pixel image into (..., U, V, C, H, W) views, given their `grid` (U, V).

    Raises:
        ValueError: if the image does not divide into the grid.

    Example:
        >>> import torch
        >>> from_macropixel(torch.rand(1, 24, 30), (3, 5)).shape
        torch.Size([3, 5, 1, 8, 6])
    """
    return _from_image(image, _MACROPIXEL, grid)


def to_epi(x: Tensor, plane: str = "vw") -> Tensor:
    """Rearrange (B, U, V, C, H, W) views as a batch of epipolar-plane images.

    Returns:
        (B·U·H, C, V, W) for the horizontal plane "vw", or (B·V·W, C, U, H) for the vertical plane "uh".

    Raises:
        ValueError: if `plane` is neither.

    Example:
        >>> import torch
        >>> to_epi(torch.rand(2, 3, 5, 1, 8, 6), "uh").shape
        torch.Size([60, 1, 3, 8])
    """
    return rearrange(x, f"b u v c h w -> {_EPIS[checked_epi_plane(plane)]}")


def from_epi(epis: Tensor, plane: str, grid: tuple[int, int], size: tuple[int, int]) -> Tensor:
    """Rearrange the result of `to_epi` as (B, U, V, C, H, W), given the `grid` (U, V) and the `size` (H, W).

    Raises:
        ValueError: if `plane` is not "uh" or "vw".

    Example:
        >>> import torch
        >>> from_epi(torch.rand(60, 1, 3, 8), "uh", (3, 5), (8, 6)).shape
        torch.Size([2, 3, 5, 1, 8, 6])
    """
    return rearrange(
        epis, f"{_EPIS[checked_epi_plane(plane)]} -> b u v c h w", u=grid[0], v=grid[1], h=size[0], w=size[1]
    )


def checked_epi_plane(plane: str) -> str:
    """Return `plane` in lower case, or raise a `ValueError` if it is not an EPI plane."""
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
