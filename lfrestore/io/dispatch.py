"""`load` and `save`, which pick a format by the path."""

import os
from dataclasses import replace
from pathlib import Path
from typing import cast

import torch

from ..lightfield import LightField, LightFieldLike, as_light_field
from ..utils.paths import PathLike, as_path, check_writable
from ..utils.progress import progress_bar
from .basiclfsr import generated_views, save_generated
from .folder import load_folder, save_folder
from .h5 import load_h5, save_h5
from .image import DEEP_SUFFIXES, IMAGE_SUFFIXES
from .mat import load_mat, save_mat
from .numpy_files import load_npy, load_npz, save_npy, save_npz
from .options import IMAGE_LAYOUTS, ReadOptions
from .packed import load_packed, save_packed
from .pfm import load_disparity, save_disparity

_READERS = {
    "folder": load_folder,
    "h5": load_h5,
    "mat": load_mat,
    "npy": load_npy,
    "npz": load_npz,
    "image": load_packed,
}
_FORMATS = {".h5": "h5", ".hdf5": "h5", ".mat": "mat", ".npy": "npy", ".npz": "npz", ".pfm": "pfm"}
_FORMATS |= dict.fromkeys(IMAGE_SUFFIXES, "image")
_LAYOUTS = {"image": IMAGE_LAYOUTS, "h5": ("basiclfsr",), "mat": ("v7.3",)}
RAW_SUFFIXES = (".lfr", ".lfp")


def load(
    path: PathLike,
    *,
    views: tuple[int, int] | None = None,
    grid: tuple[int, int] | None = None,
    layout: str | None = None,
    axes: str | None = None,
    key: str | None = None,
    peak: float | None = None,
) -> LightField:
    """Read a light field from a file or a folder. Whatever the file leaves ambiguous must be given as an argument.

    Args:
        path: a folder of views, an image, or an `.h5`, `.mat`, `.npy` or `.npz` file.
        views: read only the central (U, V) views.
        grid: the (U, V) of views in one image, or of a running index whose count is not a square.
        layout: an image holds a "mosaic" of views, or each pixel's views as a "macropixel". Without it, an image is
            one view, unless `save` wrote it or it is Lytro's, a quilt or a stack of pages.
        axes: an array's axes in order, as in "h w u v c". "n" stands for a row-major list of views. For a folder,
            "v u h w c" says that its names count the columns first.
        key: the array, group or scene to read, in a file that holds several.
        peak: the stored value of white, if it is not 1 for floats, 255 for uint8 or 65535 for uint16.

    Returns:
        A `LightField` or, for a `.pfm` file, an (H, W) disparity tensor.

    Raises:
        FileNotFoundError: if there is nothing at `path`.
        ValueError: if the file is damaged, incomplete or ambiguous. The message names the argument that settles it.
        MemoryError: if the views would not fit in the free memory.

    Example:
        >>> load("scenes/cotton", views=(5, 5))  # doctest: +SKIP
        LightField(5x5 views of 512x512, RGB, with disparity, cpu)
    """
    options = ReadOptions(views, grid, layout, axes, key, peak)
    path = check_source(path)
    return cast(LightField, load_disparity(path)) if format_of(path) == "pfm" else read_light_field(path, options)


def read_light_field(path: PathLike, options: ReadOptions) -> LightField:
    """Read a light field as `load` does, but refuse a `.pfm` file."""
    path = check_source(path)
    kind = format_of(path)
    if kind in _READERS:
        with progress_bar("reading", 1, unit="file", disable=kind == "folder"):
            return _READERS[kind](path, options)
    if path.suffix.lower() in RAW_SUFFIXES:
        raise ValueError(
            f"{path} is a raw Lytro capture, which needs its camera's calibration; decode it to a .mat file with the "
            "Light Field Toolbox for MATLAB, to views with PlenoptiCam, or to an _eslf.png with Lytro Power Tools"
        )
    problem = f"{path} is a disparity map" if kind == "pfm" else f"cannot read {path}"
    raise ValueError(f"{problem}; expected a folder of views, an image, or an .h5, .mat, .npy or .npz file")


def save(
    value: LightFieldLike,
    path: PathLike,
    *,
    bits: int | None = None,
    layout: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write a light field or an (H, W) disparity map. A failure or Ctrl-C leaves no half-written file.

    Args:
        value: what to write. A `.pfm` file takes a map, or a light field that has one.
        path: an `.h5`, `.mat`, `.npy` or `.npz` file, which are exact; an image; a `.pfm` file; or, with no suffix, a
            folder of `view_RR_CC.png`.
        bits: 8 or 16, for a folder or an image. By default the light field's own, and 16 for floats; JPEG and BMP
            hold only 8.
        layout: an image is a "mosaic" unless this says "macropixel". An `.h5` file can be "basiclfsr", and a `.mat`
            file "v7.3".
        overwrite: replace what is there. In a folder, only the views and the disparity map are replaced.

    Raises:
        FileExistsError: if something is at `path`, and `overwrite` is false.
        ValueError: if the format cannot take these `bits` or this `layout`, or the values are not in [0, 1].

    Example:
        >>> save(torch.rand(3, 5, 3, 8, 6), "scene.h5")  # doctest: +SKIP
    """
    kind = check_destination(path, bits=bits, layout=layout, overwrite=overwrite)
    path = as_path(path)
    if kind == "pfm":
        disparity = value.disparity if isinstance(value, LightField) else torch.as_tensor(value)
        if disparity is None or disparity.ndim != 2:
            raise ValueError(f"{path} takes an (H, W) disparity map; write views to a folder or an .h5 file")
        save_disparity(disparity, path, overwrite, isinstance(value, LightField) and value.disparity_estimated)
        return
    light_field = as_light_field(value)
    light_field.check_values()
    light_field = replace(light_field, bits=bits or light_field.bits)
    bits = _depth(light_field, path, kind)
    if kind == "folder":
        save_folder(light_field, path, bits)
        return
    with progress_bar("writing", 1, unit="file"):
        if kind == "image":
            save_packed(light_field, path, layout, bits, overwrite)
        elif kind == "mat":
            save_mat(light_field, path, layout, overwrite)
        else:
            writers = {"h5": save_generated if layout else save_h5, "npy": save_npy, "npz": save_npz}
            writers[kind](light_field, path, overwrite)


def describe_saved(
    light_field: LightField, path: PathLike, *, bits: int | None = None, layout: str | None = None
) -> str:
    """Describe in words what `save` would keep of a light field, given these arguments. Nothing is written.

    Example:
        >>> describe_saved(LightField(torch.rand(3, 5, 3, 8, 6)), "mosaic.jpg")
        '3x5 views of 8x6, RGB, 8 bits'
    """
    kind, target = format_of(path), as_path(path)
    if kind == "pfm":
        return f"a disparity map of {light_field.size[0]}x{light_field.size[1]}"
    if layout == "basiclfsr":
        return f"{LightField(generated_views(light_field, target)[0]).summary}, as luma at two sizes and blurred chroma"
    parts = [(LightField(light_field.data) if kind in ("image", "npy") else light_field).summary]
    if kind in ("folder", "image"):
        parts.append(f"{bits or _depth(light_field, target, kind)} bits")
    return ", ".join(parts)


def _depth(light_field: LightField, path: Path, kind: str | None) -> int:
    return 8 if kind == "image" and path.suffix.lower() not in DEEP_SUFFIXES else light_field.bits or 16


def format_of(path: PathLike) -> str | None:
    """Return the format of a path: "folder", "image", "h5", "mat", "npy", "npz", "pfm", or None if it is unknown."""
    target = as_path(path)
    if target.is_dir() or os.fspath(path).endswith(("/", os.sep)) or not (target.suffix or target.exists()):
        return "folder"
    return _FORMATS.get(target.suffix.lower())


def check_source(path: PathLike) -> Path:
    """Return `path` with "~" expanded, or raise a `FileNotFoundError` if nothing is there."""
    source = as_path(path)
    if not source.exists():
        raise FileNotFoundError(f"no file or folder at {source}")
    return source


def check_destination(
    path: PathLike, *, bits: int | None = None, layout: str | None = None, overwrite: bool = False
) -> str:
    """Check that `save` would accept these arguments, before any long work. Nothing is written.

    Returns:
        The format: "folder", "image", "h5", "mat", "npy", "npz" or "pfm".

    Raises:
        FileExistsError: if something is at `path`, and `overwrite` is false.
        PermissionError: if the folder cannot be written to.
        ValueError: if the suffix is unknown, or the format cannot take these `bits` or this `layout`.

    Example:
        >>> check_destination("a_new_file.mat", layout="v7.3")
        'mat'
    """
    if bits not in (None, 8, 16):
        raise ValueError(f"bits (--bits) must be 8 or 16, got {bits}")
    target, kind = as_path(path), format_of(path)
    check_writable(target, overwrite)
    if target.is_file() and (kind == "folder" or not target.suffix):
        raise FileExistsError(f"{target} is a file, not a folder; choose another path")
    if kind is None:
        raise ValueError(
            f"cannot write {target.suffix} files; use one of {', '.join(_FORMATS)}, "
            f"or end {target.name} with / for a folder of views"
        )
    if layout is not None and layout not in _LAYOUTS.get(kind, ()):
        choices = " or ".join(_LAYOUTS.get(kind, ["none"]))
        raise ValueError(f"{target} cannot have the layout {layout!r}; it takes {choices}")
    if bits == 16 and kind == "image" and target.suffix.lower() not in DEEP_SUFFIXES:
        raise ValueError(f"{target.suffix} files hold 8 bits; write a PNG or a TIFF")
    return kind
