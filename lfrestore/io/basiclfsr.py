"""The `.h5` files that BasicLFSR generates: transposed mosaics of luma at two sizes, and of enlarged chroma."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import torch
from torch import Tensor

from ..lightfield import LightField
from ..ops import resize, rgb_to_ycbcr, to_mosaic, ycbcr_to_rgb
from ..ops.color import as_rgb, luma_to_grey
from ..ops.tensors import cropped_to_multiple
from ..utils.memory import check_free_memory
from ..utils.suggest import unknown_name
from .arrays import StoredArray
from .hdf5 import write_hdf5
from .options import ReadOptions, naming_file
from .packed import unpack

HIGH_KEY, LOW_KEY, _CHROMA_KEY = "Hr_SAI_y", "Lr_SAI_y", "Sr_SAI_cbcr"
SIZE_MULTIPLE = 4

_FOLDER_NAME = re.compile(r"S?SR_(\d+)x(\d+)(?:_(\d+)x)?", re.IGNORECASE)


def folder_settings(name: str) -> tuple[tuple[int, int], int | None] | None:
    """Parse the grid and the scale from a folder's name, such as `SR_5x5_4x`."""
    match = _FOLDER_NAME.fullmatch(name)
    return None if match is None else ((int(match[1]), int(match[2])), int(match[3]) if match[3] else None)


def settings_of_file(path: Path) -> tuple[tuple[int, int], int | None] | None:
    """Return the `folder_settings` of the nearest folder above `path` that has them."""
    return next(filter(None, map(folder_settings, path.absolute().parts[::-1])), None)


def load_generated(
    path: Path, arrays: Mapping[str, StoredArray], attributes: Mapping[str, Any], options: ReadOptions
) -> LightField:
    """Read a generated file as views with the stored luma: in colour if it has chroma, and else in grey."""
    key = options.key or HIGH_KEY
    if key not in (HIGH_KEY, LOW_KEY) or key not in arrays:
        with naming_file(path):
            raise unknown_name("key (--key)", key, {HIGH_KEY, LOW_KEY} & arrays.keys())
    grid = options.grid or tuple(map(int, attributes.get("grid", ()))) or (settings_of_file(path) or [None])[0]
    if grid is None:
        raise ValueError(
            f"{path} is not in a folder such as SR_5x5_4x, which gives the grid; pass grid=(U, V) (--grid UxV)"
        )

    def read(name: str, dimensions: int) -> Tensor:
        stored = arrays[name]
        if len(stored.shape) != dimensions or stored.shape[:-2] not in ((), (2,)):
            raise ValueError(f"{path}: {name} has shape {stored.shape}, which is not that of BasicLFSR's mosaics")
        check_free_memory(2 * stored.dtype.itemsize * math.prod(stored.shape), str(path), "crop the frame")
        planes = stored.read(()).reshape(-1, *stored.shape[-2:]).swapaxes(1, 2)
        given = replace(options, peak=None)
        return torch.cat([unpack(path, plane[None], "mosaic", (grid[0], grid[1]), given).data for plane in planes], 2)

    luma = read(key, 2)
    if _CHROMA_KEY not in arrays:
        return LightField(luma_to_grey(luma))
    chroma = read(_CHROMA_KEY, 3)
    if chroma.shape[-2:] != luma.shape[-2:]:
        chroma = resize(chroma, size=(luma.shape[-2], luma.shape[-1]))
    return LightField(_within_gamut(luma, chroma))


def generated_views(light_field: LightField, path: Path) -> tuple[Tensor, int]:
    """Return the part of the views that BasicLFSR's generator keeps, and the scale in the folder's name."""
    settings = settings_of_file(path)
    if settings is None or settings[1] is None or settings[0] != light_field.grid:
        rows, columns = light_field.grid
        raise ValueError(f"BasicLFSR's files take their grid and scale from a folder such as SR_{rows}x{columns}_4x")
    return cropped_to_multiple(light_field.data, math.lcm(SIZE_MULTIPLE, settings[1])), settings[1]


def save_generated(light_field: LightField, path: Path, overwrite: bool) -> None:
    """Write a test file as BasicLFSR's generator does, at the scale in the folder's name."""
    views, scale = generated_views(light_field, path)
    high = rgb_to_ycbcr(as_rgb(views))
    low = resize(high, 1 / scale)
    planes = {HIGH_KEY: high[:, :, :1], LOW_KEY: low[:, :, :1], _CHROMA_KEY: resize(low[:, :, 1:], scale)}

    def fill(file: h5py.File) -> None:
        file.attrs["grid"] = light_field.grid
        for key, views in planes.items():
            file[key] = to_mosaic(views).mT.squeeze(0).numpy(force=True)

    write_hdf5(path, overwrite, fill)


def _within_gamut(luma: Tensor, chroma: Tensor) -> Tensor:
    """Desaturate pixels whose blurred chroma and sharp luma lie outside RGB, so that clamping keeps their luma."""
    grey = luma_to_grey(luma)
    tint = ycbcr_to_rgb(torch.cat([luma, chroma], 2)).sub_(grey)
    room = torch.minimum((1 - grey) / tint.amax(2, keepdim=True).abs(), grey / tint.amin(2, keepdim=True).abs())
    return tint.mul_(room.nan_to_num_(0).clamp_(0, 1)).add_(grey)
