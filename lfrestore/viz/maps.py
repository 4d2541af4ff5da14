"""Maps of one number a pixel, such as disparity or confidence, as coloured pictures and as files."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..io.image import write_image
from ..io.pfm import save_disparity
from ..lightfield import LightField, LightFieldLike, as_disparity_map
from ..ops.tensors import known_range
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from ..utils.suggest import unknown_name

DEFAULT_COLORMAP = "viridis"

_SUFFIXES = (".pfm", ".npy", ".png")
_NARROWEST = 1e-3


def colorize(
    values: LightFieldLike, colormap: str = DEFAULT_COLORMAP, limits: tuple[float, float] | None = None
) -> Tensor:
    """Colour a map, pixel for pixel.

    Args:
        values: an (H, W) map, or a light field that has a disparity.
        colormap: one of Matplotlib's, such as "turbo", "gray" or "magma_r".
        limits: the values that get the first and the last colour, as do those beyond them. By default the map's first
            and 99th percentiles.

    Returns:
        A (3, H, W) image in [0, 1], on the CPU. It is black where the map is not finite.

    Raises:
        ValueError: the colormap is unknown, the limits do not rise, or `values` is not one map.

    Example:
        >>> colorize(torch.tensor([[-1.0, 0.0, 3.0]]), "gray", (0, 2))[0]
        tensor([[0., 0., 1.]])
    """
    from matplotlib import colormaps

    check_colors(colormap, limits)
    values = _one_map(values)
    low, high = limits or default_limits(values)
    colors = colormaps[colormap](((values - low) / (high - low)).nan_to_num(0).clamp(0, 1).numpy())
    return torch.from_numpy(colors[..., :3]).float().movedim(-1, 0) * values.isfinite()


def save_map(
    values: LightFieldLike,
    path: PathLike,
    *,
    colormap: str = DEFAULT_COLORMAP,
    limits: tuple[float, float] | None = None,
    overwrite: bool = False,
) -> None:
    """Write a map as float32 numbers, to `.pfm` or `.npy`, or as a coloured `.png` whose comment gives its limits.

    Args:
        values: an (H, W) map, or a light field that has a disparity.
        path: the file.
        colormap: as in `colorize`.
        limits: as in `colorize`.
        overwrite: replace a file that is there.

    Raises:
        ValueError: the suffix is another, or as in `colorize`.
        FileExistsError: something is at `path`, and `overwrite` is false.

    Example:
        >>> save_map(torch.rand(8, 6), "depth.png", colormap="turbo", limits=(0, 1))  # doctest: +SKIP
    """
    target, numbers = check_map_destination(path, overwrite), _one_map(values)
    if target.suffix.lower() == ".pfm":
        save_disparity(numbers, target, overwrite, isinstance(values, LightField) and values.disparity_estimated)
    elif is_picture(target):
        low, high = limits or default_limits(numbers)
        image = colorize(numbers, colormap, (low, high)).numpy()
        with atomic_file(target, overwrite) as temporary:
            write_image(temporary, image, comment=f"{colormap!a} from {low:.6g} to {high:.6g}")
    else:
        with atomic_file(target, overwrite) as temporary, temporary.open("wb") as file:
            np.save(file, numbers.contiguous().numpy())


def default_limits(values: Tensor) -> tuple[float, float]:
    """Return the limits that `colorize` chooses, which a few stray pixels do not move."""
    low, high = known_range(values, 100)
    return low, max(high, low + _NARROWEST)


def is_picture(path: PathLike) -> bool:
    """Tell whether `save_map` writes colours to this path."""
    return Path(path).suffix.lower() == ".png"


def check_colors(colormap: str, limits: tuple[float, float] | None) -> None:
    """Raise `ValueError` if `colorize` would refuse these."""
    from matplotlib import colormaps

    if colormap not in colormaps:
        raise unknown_name("colormap", colormap, colormaps)
    if limits is not None and not (len(limits) == 2 and -math.inf < limits[0] < limits[1] < math.inf):
        raise ValueError(
            f"expected two finite colour limits that rise, got {tuple(limits)}; "
            "to reverse the colours, add _r to the colormap's name"
        )


def check_map_destination(path: PathLike, overwrite: bool) -> Path:
    """Return the path, or raise what `save_map` would, before any long work."""
    target = as_path(path)
    if target.suffix.lower() not in _SUFFIXES or target.is_dir():
        raise ValueError(f"a map is written to a file that ends in {', '.join(_SUFFIXES)}; got {path}")
    check_writable(target, overwrite)
    return target


def _one_map(values: LightFieldLike) -> Tensor:
    found = as_disparity_map(values)
    if found.ndim != 2:
        raise ValueError(f"expected one (H, W) map, got shape {tuple(found.shape)}")
    return found.detach().float().cpu()
