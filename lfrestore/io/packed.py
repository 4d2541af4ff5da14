"""One image that holds a whole light field, as a mosaic of views or as macro-pixels."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from ..files import atomic_file
from ..lightfield import LightField
from ..ops import from_macropixel, from_mosaic, to_macropixel, to_mosaic
from .arrays import StoredArray, read_views
from .image import read_levels, write_image
from .options import ReadOptions, named

_LYTRO_GRID = (14, 14)


def load_packed(path: Path, options: ReadOptions) -> LightField:
    layout, grid = options.layout, options.grid
    if is_lytro(path) and layout != "mosaic":
        layout, grid = "macropixel", grid or _LYTRO_GRID
    if layout is None and grid is not None and tuple(grid) != (1, 1):
        raise ValueError(f'{path}: say how it holds its views, with layout="mosaic" or "macropixel" (--layout)')
    if layout is not None and grid is None:
        raise ValueError(f"{path}: an image does not say how many views it holds; pass grid=(U, V) (--grid UxV)")
    return LightField(unpack(path, read_levels(path), layout or "mosaic", grid or (1, 1), options))


def unpack(path: Path, image: np.ndarray, layout: str, grid: tuple[int, int], options: ReadOptions) -> Tensor:
    """The views of a (C, rows, columns) image that `options` asks for, as (U, V, C, H, W)."""
    with named(path):  # The reshapes take NumPy's arrays as they take tensors, and copy nothing.
        views = np.asarray((from_mosaic if layout == "mosaic" else from_macropixel)(image, grid))  # type: ignore[arg-type]
    stored = StoredArray(views.shape, views.dtype, views.__getitem__, "u v c h w")
    return read_views(path, stored, replace(options, axes=None))


def save_packed(light_field: LightField, path: Path, layout: str | None, bits: int, overwrite: bool) -> None:
    if is_lytro(path) and (layout == "mosaic" or light_field.grid != _LYTRO_GRID):
        raise ValueError(f"{path} would be read as Lytro's 14x14 macro-pixels; choose a name without _eslf")
    image = (to_macropixel if layout == "macropixel" or is_lytro(path) else to_mosaic)(light_field.data)
    with atomic_file(path, overwrite) as temporary:
        write_image(temporary, image.numpy(force=True), bits)


def is_lytro(path: Path) -> bool:
    return path.stem.lower().endswith("_eslf")
