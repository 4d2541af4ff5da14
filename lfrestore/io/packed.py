"""One image that holds a whole light field: a mosaic of views, macro-pixels, a quilt or a stack of pages."""

import math
import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..lightfield import LightField
from ..ops import from_macropixel, from_mosaic, to_macropixel, to_mosaic
from ..utils.axes import is_uvchw
from ..utils.paths import atomic_file
from .arrays import StoredArray, read_views
from .image import Levels, is_tiff, read_levels, write_image
from .options import ReadOptions, naming_file
from .quilt import from_quilt, quilt_tiles, to_quilt
from .tiff import Tiff, is_stack, read_tiff

_LYTRO_GRID = (14, 14)
_COMMENT = re.compile(rb"lfrestore (mosaic|macropixel) of ([1-9]\d*)x([1-9]\d*) views of (\d+)x(\d+);")
_COMMENT_WITHIN = 2**12  # Bytes from either end of the file.


def load_packed(path: Path, options: ReadOptions) -> LightField:
    """Read an image as a light field, in the layout that `options`, its comment or its name gives."""
    if is_tiff(path):
        tiff = read_tiff(path)
        if tiff.images.ndim > 3 or len(re.findall(r"\w", options.axes or "")) == tiff.stored.ndim:
            return _load_stack(path, tiff, options)
        image = Levels(tiff.images, tiff.white)
    else:
        image = read_levels(path)
    options = replace(options, peak=options.peak or image.white, axes=None)
    layout, grid = options.layout, options.grid
    if layout is None and grid == (1, 1):
        return unpack(path, image.values, "mosaic", grid, options)
    if layout is None and (tiles := quilt_tiles(path)):
        with naming_file(path):
            views = from_quilt(image.values, tiles)
        return read_views(path, _in_memory(views, "n c h w"), replace(options, grid=grid or (1, len(views))))
    if is_lytro(path) and layout != "mosaic":
        layout, grid = "macropixel", grid or _LYTRO_GRID
    # An editor may keep the comment of an image that it has cropped.
    elif (stated := _stated(path)) and stated[2] == image.values.shape[1:]:
        layout, grid = layout or stated[0], grid or stated[1]
    if layout is None and grid is not None:
        raise ValueError(f'{path}: say how it holds its views, with layout="mosaic" or "macropixel" (--layout)')
    if layout is not None and grid is None:
        raise ValueError(f"{path}: this image does not say how many views it holds; pass grid=(U, V) (--grid UxV)")
    return unpack(path, image.values, layout or "mosaic", grid or (1, 1), options)


def unpack(path: Path, image: np.ndarray, layout: str, grid: tuple[int, int], options: ReadOptions) -> LightField:
    """Take the views that `options` asks for from a (C, rows, columns) image."""
    with naming_file(path):  # The reshapes take NumPy's arrays as they take tensors, and copy nothing.
        views = np.asarray((from_mosaic if layout == "mosaic" else from_macropixel)(image, grid))  # type: ignore[arg-type]
    return read_views(path, _in_memory(views, "u v c h w"), replace(options, axes=None))


def save_packed(light_field: LightField, path: Path, layout: str | None, bits: int, overwrite: bool) -> None:
    """Write all views as one image, with a comment that states the layout and the grid."""
    if is_lytro(path) and (layout == "mosaic" or light_field.grid != _LYTRO_GRID):
        raise ValueError(f"{path} would be read as Lytro's 14x14 macro-pixels; choose a name without eslf")
    (rows, columns), (height, width), comment = light_field.grid, light_field.size, None
    if tiles := quilt_tiles(path):
        if layout == "macropixel" or light_field.grid != (1, tiles[0] * tiles[1]):
            raise ValueError(
                f"{path} would be read as a quilt of 1x{tiles[0] * tiles[1]} views, and these are {rows}x{columns}; "
                "choose another name, or take one row of views with views=(1, V) (--views 1xV)"
            )
        image = to_quilt(light_field.numpy()[0], tiles)
    else:
        layout = layout or ("macropixel" if is_lytro(path) else "mosaic")
        image = (to_mosaic if layout == "mosaic" else to_macropixel)(light_field.data).numpy(force=True)
        if light_field.grid != (1, 1):
            comment = f"lfrestore {layout} of {rows}x{columns} views of {height}x{width};"
    with atomic_file(path, overwrite) as temporary:
        write_image(temporary, image, bits, comment)


def is_lytro(path: Path) -> bool:
    """Tell whether `path` is named like an ESLF image from Lytro Power Tools."""
    return bool(re.search(r"(?<![a-z])eslf$", path.stem.lower()))


def holds_a_grid(path: Path) -> bool:
    """Tell whether `load` finds several views in an image by default. Errors are left for `load` to report."""
    try:
        return bool(is_lytro(path) or quilt_tiles(path) or _stated(path) or (is_tiff(path) and is_stack(path)))
    except (OSError, ValueError):
        return False


def _stated(path: Path) -> tuple[str, tuple[int, int], tuple[int, int]] | None:
    """Read the layout, grid and image size from the comment that `save_packed` leaves."""
    with path.open("rb") as file:
        head = file.read(_COMMENT_WITHIN)
        file.seek(max(0, file.seek(0, os.SEEK_END) - _COMMENT_WITHIN))
        match = _COMMENT.search(head + file.read())
    if match is None:
        return None
    rows, columns, height, width = map(int, match.groups()[1:])
    return match[1].decode(), (rows, columns), (rows * height, columns * width)


def _load_stack(path: Path, tiff: Tiff, options: ReadOptions) -> LightField:
    if options.layout is not None:
        raise ValueError(f"{path} is a stack of pages, each taken for one view; leave layout= (--layout) out")
    # tifffile stores a grey 3x3 or 4x4 grid as if it were colour planes, so that shape is left for the caller to name.
    if options.axes is None and tiff.images.ndim == 4 and tiff.stored.shape[:-2] in ((3, 3), (4, 4)):
        raise ValueError(
            f"{path}: shape {tiff.stored.shape} could be a grid of grey views or a list of colour ones; "
            'say which with axes= (--axes), as in "u v h w" or "n c h w"'
        )
    if options.axes is None and tiff.images.ndim == 4:
        if options.grid is None and math.isqrt(len(tiff.images)) ** 2 != len(tiff.images):
            raise ValueError(
                f"{path} is a stack of pages, and {len(tiff.images)} views fill no square grid; "
                "pass grid=(U, V) (--grid UxV)"
            )
        array = _in_memory(tiff.images, "n c h w")
    elif options.axes is None and is_uvchw(tiff.images.shape):
        array = _in_memory(tiff.images, "u v c h w")
    else:
        array = _in_memory(tiff.stored, None)
    return read_views(path, array, replace(options, peak=options.peak or tiff.white))


def _in_memory(values: np.ndarray, axes: str | None) -> StoredArray:
    return StoredArray(values.shape, values.dtype, values.__getitem__, axes)
