"""The eight rotations and reflections that move views and pixels together, and so keep a light field's geometry."""

from torch import Tensor


def usable_symmetries(grid: tuple[int, int], *, same_grid: bool, same_centre: bool) -> list[int]:
    """List the symmetries that keep the grid's shape, its centre view, or both, as asked. The identity is first."""
    barred = 4 * (same_grid and grid[0] != grid[1]) + same_centre * ((grid[0] % 2 == 0) + 2 * (grid[1] % 2 == 0))
    return [symmetry for symmetry in range(8) if not symmetry & barred]


def transform(x: Tensor, symmetry: int) -> Tensor:
    """Apply one of the eight symmetries, numbered 0 to 7.

    Bit 0 reverses H with U, bit 1 reverses W with V, and bit 2 then swaps rows with columns. `x` is (B, U, V, C, H, W),
    or a (B, H, W) disparity map, whose values stay true on an odd grid.
    """
    return _transposed(_flipped(x, symmetry), symmetry)


def undo(x: Tensor, symmetry: int) -> Tensor:
    """Invert `transform`."""
    return _flipped(_transposed(x, symmetry), symmetry)


def tile_start(rows: range, columns: range, size: tuple[int, int], symmetry: int) -> tuple[int, int]:
    """Return where a tile starts once it and its frame of this `size` have both been transformed."""
    top = size[0] - rows.stop if symmetry & 1 else rows.start
    left = size[1] - columns.stop if symmetry & 2 else columns.start
    return (left, top) if symmetry & 4 else (top, left)


def _flipped(x: Tensor, symmetry: int) -> Tensor:
    dims = [dim for bit, pair in ((1, (-2, -5)), (2, (-1, -4))) if symmetry & bit for dim in pair if dim >= -x.ndim]
    return x.flip(dims) if dims else x


def _transposed(x: Tensor, symmetry: int) -> Tensor:
    if not symmetry & 4:
        return x
    return x.mT if x.ndim == 3 else x.mT.transpose(1, 2)
