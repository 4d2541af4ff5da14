"""A light field that is stored as one array, in any file: which array, which axes, and reading its central views."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..axes import CHANNEL_COUNTS, axis_names, grid_of_count, only_order
from ..lightfield import LightField
from ..memory import allocate_views, check_room
from .options import ReadOptions, named
from .values import scale_into, white_level

USUAL_KEY, DISPARITY_KEY = "LF", "disparity"


@dataclass(frozen=True)
class StoredArray:
    """An array whose header has been read.

    Attributes:
        read: gives the part that a tuple of slices names.
        axes: their names, if the file states them.
        whole: `read` holds all of the array in memory, whatever it is asked for.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], np.ndarray]
    axes: str | None = None
    whole: bool = False


def load_arrays(path: Path, arrays: Mapping[str, StoredArray], options: ReadOptions) -> LightField:
    """The light field among a file's arrays, with the `disparity` array if that has the views' size."""
    key = _choose_key(path, arrays, options.key)
    data = read_views(path, arrays[key], options, by_convention=key == USUAL_KEY)
    found = arrays.get(DISPARITY_KEY)
    if found is None or found.shape != data.shape[-2:] or found.dtype.kind != "f":
        return LightField(data)
    return LightField(data, torch.from_numpy(found.read(()).astype(np.float32, order="C")))


def read_views(path: Path, array: StoredArray, options: ReadOptions, by_convention: bool = False) -> Tensor:
    """(U, V, C, H, W) in [0, 1]."""
    white_level(array.dtype, options.peak, path)
    with named(path):
        order = options.axes or array.axes or only_order(array.shape, "axes= (--axes)", by_convention)
        names = axis_names(order, array.shape)
        lengths = dict(zip(names, array.shape, strict=True))
        grid = grid_of_count(lengths["n"], options.grid) if "n" in names else (lengths["u"], lengths["v"])
        if lengths.get("c", 1) not in CHANNEL_COUNTS or 0 in array.shape:
            raise ValueError(f"expected 1, 3 or 4 channels and no empty axis, got {lengths}; check axes= (--axes)")
    rows, columns = options.window(grid, path)
    channels = min(lengths.get("c", 1), 3)
    if array.whole:
        check_room(math.prod(array.shape) * array.dtype.itemsize, str(path), "save it in parts")
    shape = (rows.stop - rows.start, columns.stop - columns.start, channels, lengths["h"], lengths["w"])
    data = allocate_views(shape, str(path))

    wanted = {"u": rows, "v": columns, "c": slice(channels), "n": slice(rows.start * grid[1], rows.stop * grid[1])}
    stored = array.read(tuple(wanted.get(name, slice(None)) for name in names))
    stored = stored.transpose([names.index(name) for name in "nuvchw" if name in names])
    if "n" in names:
        stored = stored.reshape(-1, grid[1], *stored.shape[1:])[:, columns]
    scale_into(data.numpy(), stored if "c" in names else stored[:, :, None], options.peak, path)
    return data


def usual_arrays(light_field: LightField) -> dict[str, np.ndarray]:
    """What `.mat` and `.npz` files get."""
    arrays = {USUAL_KEY: np.moveaxis(light_field.data.numpy(force=True), 2, -1)}
    if light_field.disparity is not None:
        arrays[DISPARITY_KEY] = light_field.disparity.float().numpy(force=True)
    return arrays


def _choose_key(path: Path, arrays: Mapping[str, StoredArray], key: str | None) -> str:
    held = ", ".join(f"{name} {array.shape}" for name, array in list(arrays.items())[:6]) or "no numeric array"
    if key is not None and key not in arrays:
        raise ValueError(f"{path} has no array for key={key!r} (--key); it holds {held}")
    if key is not None or USUAL_KEY in arrays:
        return key or USUAL_KEY
    candidates = [name for name, array in arrays.items() if len(array.shape) >= 4 or len(arrays) == 1]
    if len(candidates) != 1:
        raise ValueError(f"{path} holds {held}; name the light field with key= (--key NAME)")
    return candidates[0]
