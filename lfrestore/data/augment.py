"""Augmentations that move views and pixels together, so that a light field keeps its geometry.

Flipping the pixels alone would make parallax run one way along rows and the other way along columns.
"""

import torch
from torch import Tensor

from ..ops.symmetry import transform, usable_symmetries
from ..tasks import Batch
from ..utils.random import BatchRandom

_VERTICAL, _HORIZONTAL, _QUARTER_TURNS = 1, 2, (0, 6, 3, 5)  # The numbers that `transform` knows them by.


def hflip(x: Tensor) -> Tensor:
    """Mirror a light field from left to right, by reversing W and V.

    Args:
        x: (U, V, C, H, W) views or an (H, W) disparity map, with or without a batch axis. A map stays true if the
            grid is odd. On an even grid another view becomes the centre.

    Raises:
        ValueError: `x` has another number of axes.

    Example:
        >>> x = torch.rand(3, 5, 1, 8, 6)
        >>> torch.equal(hflip(x)[:, 0], x[:, 4].flip(-1))
        True
    """
    return _transform(x, _HORIZONTAL)


def vflip(x: Tensor) -> Tensor:
    """Mirror a light field from top to bottom, by reversing H and U. Shapes and errors are as in `hflip`.

    Example:
        >>> x = torch.rand(3, 5, 1, 8, 6)
        >>> torch.equal(vflip(x)[0], x[2].flip(-2))
        True
    """
    return _transform(x, _VERTICAL)


def rotate90(x: Tensor, turns: int = 1) -> Tensor:
    """Rotate the pixels and the grid by `turns` quarter turns anticlockwise. Shapes and errors are as in `hflip`.

    Example:
        >>> rotate90(torch.rand(3, 5, 1, 8, 6)).shape
        torch.Size([5, 3, 1, 6, 8])
    """
    return _transform(x, _QUARTER_TURNS[turns % 4])


def random_flip_rotate(*tensors: Tensor, generator: torch.Generator | None = None) -> tuple[Tensor, ...]:
    """Apply one random flip or rotation to all the tensors, such as an input and its target.

    It draws among those of the eight that keep every shape and, if there is a disparity map, the centre view.

    Args:
        *tensors: views and disparity maps, as in `hflip`. All scenes of a batch get the same draw.
        generator: a CPU generator, in place of PyTorch's global one.

    Raises:
        ValueError: none of the tensors holds views, or one has a wrong number of axes.

    Example:
        >>> small, large = random_flip_rotate(torch.rand(3, 5, 1, 8, 8), torch.rand(3, 5, 1, 32, 32))
        >>> large.shape
        torch.Size([3, 5, 1, 32, 32])
    """
    grids = [(x.shape[-5], x.shape[-4]) for x in tensors if x.ndim >= 5]
    if not grids:
        raise ValueError(f"expected (U, V, C, H, W) views among the tensors, got {[tuple(x.shape) for x in tensors]}")
    usable = shared_symmetries(grids, same_centre=len(grids) < len(tensors))
    if any(x.shape[-2] != x.shape[-1] for x in tensors):
        usable = [symmetry for symmetry in usable if symmetry <= _VERTICAL + _HORIZONTAL]
    symmetry = usable[int(torch.randint(len(usable), (), generator=generator, device="cpu"))]
    return tuple(_transform(x, symmetry) for x in tensors)


def shared_symmetries(grids: list[tuple[int, int]], same_centre: bool) -> list[int]:
    """List the flips and rotations that keep the shape of each of the `grids`."""
    each = [set(usable_symmetries(grid, same_grid=True, same_centre=same_centre)) for grid in grids]
    return sorted(set.intersection(*each))


def reverse_half(batch: Batch, random: BatchRandom, opposite: Tensor | None = None) -> Batch:
    """Reverse both angular axes in half the scenes, where nearer things then have the lower disparities.

    `opposite` is the disparity of the view that reversing brings to the centre, if that is another view.
    """
    chosen = random.chance(0.5)

    def either(x: Tensor) -> Tensor:
        reverse = x.flip(1, 2) if x.ndim == 6 else -(x if opposite is None else opposite)
        return torch.where(chosen.view(-1, *[1] * (x.ndim - 1)), reverse, x)

    return tuple(map(either, batch))


def _transform(x: Tensor, symmetry: int) -> Tensor:
    if not isinstance(x, Tensor) or x.ndim not in (2, 3, 5, 6):
        raise ValueError(
            "expected a tensor of (U, V, C, H, W) views or an (H, W) disparity map, with or without a batch axis; "
            f"got {getattr(x, 'shape', type(x).__name__)}"
        )
    return transform(x, symmetry) if x.ndim in (3, 6) else transform(x[None], symmetry)[0]
