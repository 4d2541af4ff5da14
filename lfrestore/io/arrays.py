"""Light fields that are stored as one array: choosing the array, finding its axes, and reading its central views."""

import math
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from ..lightfield import LightField, bits_of
from ..utils.axes import CHANNEL_COUNTS, axis_names, grid_of_count, infer_axes
from ..utils.memory import allocate_views, check_free_memory
from .options import ReadOptions, naming_file
from .values import scale_into, white_level

USUAL_KEY, DISPARITY_KEY = "LF", "disparity"
_ESTIMATED_KEY = "disparity_estimated"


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
    """Read the light field among a file's arrays, with the `disparity` beside it if that has the views' size."""
    key, scene = _choose_key(path, arrays, options.key)
    group, name = posixpath.split(key)
    light_field = read_views(path, _one_scene(path, arrays[key], scene, key), options, by_convention=name == USUAL_KEY)
    found = arrays.get(posixpath.join(group, DISPARITY_KEY))
    if found is not None and len(found.shape) == 3 and found.shape[0] == arrays[key].shape[0] and scene is not None:
        found = _part(found, scene)
    if found is None or found.shape != light_field.size or found.dtype.kind != "f":
        return light_field
    disparity = torch.from_numpy(found.read(()).astype(np.float32, order="C"))
    return replace(
        light_field, disparity=disparity, disparity_estimated=posixpath.join(group, _ESTIMATED_KEY) in arrays
    )


def load_array(path: Path, array: StoredArray, options: ReadOptions) -> LightField:
    """Read a file that holds one unnamed array. `key` can only be a scene's number."""
    scene = int(options.key) if options.key and options.key.isdecimal() and len(array.shape) > 4 else None
    return read_views(path, _one_scene(path, array, scene, ""), options)


def read_views(path: Path, array: StoredArray, options: ReadOptions, by_convention: bool = False) -> LightField:
    """Read the views that `options` asks for from an array, as (U, V, C, H, W) in [0, 1]."""
    white_level(array.dtype, options.peak, path)
    with naming_file(path):
        order = options.axes or array.axes or infer_axes(array.shape, "axes= (--axes)", by_convention)
        names = axis_names(order, array.shape)
        lengths = dict(zip(names, array.shape, strict=True))
        grid = grid_of_count(lengths["n"], options.grid) if "n" in names else (lengths["u"], lengths["v"])
        if lengths.get("c", 1) not in CHANNEL_COUNTS or 0 in array.shape:
            raise ValueError(f"expected 1 to 4 channels and no empty axis, got {lengths}; check axes= (--axes)")
    rows, columns = options.window(grid, path)
    channels = 3 if lengths.get("c", 1) >= 3 else 1
    if array.whole:
        check_free_memory(math.prod(array.shape) * array.dtype.itemsize, str(path), "save it in parts")
    shape = (rows.stop - rows.start, columns.stop - columns.start, channels, lengths["h"], lengths["w"])
    data = allocate_views(shape, str(path))

    wanted = {"u": rows, "v": columns, "c": slice(channels), "n": slice(rows.start * grid[1], rows.stop * grid[1])}
    stored = array.read(tuple(wanted.get(name, slice(None)) for name in names))
    stored = stored.transpose([names.index(name) for name in "nuvchw" if name in names])
    if "n" in names:
        stored = stored.reshape(-1, grid[1], *stored.shape[1:])[:, columns]
    scale_into(data.numpy(), stored if "c" in names else stored[:, :, None], options.peak, path)
    return LightField(data, bits=bits_of(array.dtype.name))


def usual_arrays(light_field: LightField) -> dict[str, np.ndarray]:
    """Return the named arrays that a `.mat` or `.npz` file is written with."""
    return {USUAL_KEY: np.moveaxis(light_field.data.numpy(force=True), 2, -1)} | disparity_arrays(light_field)


def disparity_arrays(light_field: LightField) -> dict[str, np.ndarray]:
    """Return the disparity, if there is one, and a mark if it is an estimate."""
    if light_field.disparity is None:
        return {}
    mark = {_ESTIMATED_KEY: np.ones(1, np.uint8)} if light_field.disparity_estimated else {}
    return {DISPARITY_KEY: light_field.disparity.float().numpy(force=True)} | mark


def _choose_key(path: Path, arrays: Mapping[str, StoredArray], key: str | None) -> tuple[str, int | None]:
    """Find the array that `key` names, or the light field in the group that it names, and a scene's number after it."""
    wanted = (key or "").strip("/")
    if wanted in arrays:
        return wanted, None
    for spelling in (wanted, wanted.replace(".", "/")):  # MATLAB writes a struct's field after a dot.
        within = [name for name in arrays if not spelling or f"{name}/".startswith(f"{spelling}/")]
        if within:
            break
    else:
        parent, number = posixpath.split(wanted)
        if arrays and number.isdecimal():
            name = _choose_key(path, arrays, parent)[0]
            if len(arrays[name].shape) > 4:
                return name, int(number)
        problem = f"has no array for key={key!r} (--key); it holds" if key else "holds"
        raise ValueError(f"{path} {problem} {_listed(arrays, list(arrays))}")
    if posixpath.join(spelling, USUAL_KEY) in arrays:
        return posixpath.join(spelling, USUAL_KEY), None
    large = [name for name in within if len(arrays[name].shape) >= 4 or len(within) == 1]
    candidates = [name for name in large if posixpath.basename(name) == USUAL_KEY] or large
    if len(candidates) != 1:
        held = _listed(arrays, candidates or within)
        raise ValueError(f"{path} holds {held}; name one light field with key= (--key {(candidates or within)[0]})")
    return candidates[0], None


def _listed(arrays: Mapping[str, StoredArray], names: list[str]) -> str:
    more = f" and {len(names) - 6} more" if len(names) > 6 else ""
    return ", ".join(f"{name} {arrays[name].shape}" for name in names[:6]) + more or "no numeric array"


def _one_scene(path: Path, array: StoredArray, scene: int | None, key: str) -> StoredArray:
    """Take one scene from an array whose first axis counts them."""
    if scene is None and len(array.shape) != 6:
        return array
    count = array.shape[0] if array.shape else 0
    if (scene is None and count != 1) or (scene or 0) >= count:
        raise ValueError(
            f"{path}: an array of shape {array.shape} is taken for {count} scenes; name one with key= (--key), "
            f"from {posixpath.join(key, '0')} to {posixpath.join(key, str(count - 1))}"
        )
    return _part(array, scene or 0)


def _part(array: StoredArray, index: int) -> StoredArray:
    def read(rest: tuple[slice, ...]) -> np.ndarray:
        return array.read((slice(index, index + 1), *(rest or [slice(None)] * (len(array.shape) - 1))))[0]

    return StoredArray(array.shape[1:], array.dtype, read, whole=array.whole)
