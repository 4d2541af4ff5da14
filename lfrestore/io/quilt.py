"""Quilts for light-field displays: one row of views, tiled from the bottom left, named as in `scene_qs8x6a0.75.png`."""

import re
from pathlib import Path

import numpy as np
from einops import rearrange

_NAME = re.compile(r"(?<![a-z\d])qs([1-9]\d*)x([1-9]\d*)", re.IGNORECASE)


def quilt_tiles(path: Path) -> tuple[int, int] | None:
    """Return the rows and columns of tiles, if this is a quilt's name. The name has the columns first."""
    match = _NAME.search(path.stem)
    return None if match is None else (int(match[2]), int(match[1]))


def from_quilt(image: np.ndarray, tiles: tuple[int, int]) -> np.ndarray:
    """Cut a (C, rows, columns) image into (N, C, H, W) views. Pixels that are left over lie at the top and right."""
    rows, columns = tiles
    height, width = image.shape[1] // rows, image.shape[2] // columns
    if not height or not width:
        raise ValueError(f"{image.shape[1]}x{image.shape[2]} pixels cannot hold {rows} rows of {columns} views")
    used = image[:, -rows * height :, : columns * width]
    return rearrange(rearrange(used, "c (r h) (k w) -> r k c h w", r=rows, k=columns)[::-1], "r k c h w -> (r k) c h w")


def to_quilt(views: np.ndarray, tiles: tuple[int, int]) -> np.ndarray:
    """Tile (N, C, H, W) views into a (C, rows, columns) image."""
    return rearrange(rearrange(views, "(r k) c h w -> r k c h w", r=tiles[0])[::-1], "r k c h w -> c (r h) (k w)")
