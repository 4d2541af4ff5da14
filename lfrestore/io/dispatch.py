"""`load` and `save`, which pick a format by the path."""

import os
from pathlib import Path
from typing import Any

from torch import Tensor

from ..files import PathLike, as_path, check_writable
from ..lightfield import LightField, as_light_field
from .folder import load_folder, save_folder
from .h5 import load_h5, save_h5
from .pfm import load_disparity, save_disparity

_H5_SUFFIXES = (".h5", ".hdf5")
FILE_SUFFIXES = (*_H5_SUFFIXES, ".pfm")


def load(path: PathLike, *, views: tuple[int, int] | None = None, grid: tuple[int, int] | None = None) -> Any:
    """Read a folder of views or an `.h5` file as a `LightField`, or a `.pfm` file as an (H, W) disparity tensor.

    Args:
        path: the folder or file.
        views: read only the central (U, V) views.
        grid: the (U, V) of a folder whose views have a running index, where their count is not a square.
    """
    path = check_source(path)
    if path.is_dir():
        return load_folder(path, views, grid)
    if path.suffix.lower() in _H5_SUFFIXES:
        return load_h5(path, views)
    if path.suffix.lower() == ".pfm":
        return load_disparity(path)
    raise ValueError(f"cannot read {path}; expected a folder of views, an .h5 light field or a .pfm disparity map")


def save(value: LightField | Tensor, path: PathLike, *, bits: int = 8, overwrite: bool = False) -> None:
    """Write a light field or an (H, W) disparity map. A failure or Ctrl-C leaves no half-written file.

    Args:
        value: what to write. A `.pfm` file takes a map, or a light field that has one.
        path: an `.h5` file, which is exact; a `.pfm` file; or, with no suffix, a folder of `view_RR_CC.png`.
        bits: 8 or 16, for a folder.
        overwrite: replace what is there. In a folder, only the views and the disparity map are replaced.
    """
    kind = check_destination(path, bits=bits, overwrite=overwrite)
    path = as_path(path)
    if kind == "pfm":
        disparity = value.disparity if isinstance(value, LightField) else value
        if disparity is None or disparity.ndim != 2:
            raise ValueError(f"{path} takes an (H, W) disparity map; write views to a folder or an .h5 file")
        save_disparity(disparity, path, overwrite)
        return
    light_field = as_light_field(value)
    light_field.check_values()
    if kind == "h5":
        save_h5(light_field, path, overwrite)
    else:
        save_folder(light_field, path, bits)


def check_source(path: PathLike) -> Path:
    source = as_path(path)
    if not source.exists():
        raise FileNotFoundError(f"no file or folder at {source}")
    return source


def check_destination(path: PathLike, *, bits: int = 8, overwrite: bool = False) -> str:
    """The format that `save` would write, "folder", "h5" or "pfm", or the error that it would raise."""
    if bits not in (8, 16):
        raise ValueError(f"bits (--bits) must be 8 or 16, got {bits}")
    target = as_path(path)
    check_writable(target, overwrite)
    suffix = target.suffix.lower()
    if target.is_dir() or not suffix or os.fspath(path).endswith(("/", os.sep)):
        if target.is_file():
            raise FileExistsError(f"{target} is a file, not a folder; choose another path")
        return "folder"
    if suffix not in FILE_SUFFIXES:
        raise ValueError(
            f"cannot write {suffix} files; use .h5 or .pfm, or end {target.name} with / for a folder of views"
        )
    return "pfm" if suffix == ".pfm" else "h5"
