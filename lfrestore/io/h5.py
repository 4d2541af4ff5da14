"""lfrestore's own HDF5 layout: `data` (U, V, C, H, W) in float32, and `disparity` (H, W) if it is known."""

from pathlib import Path

import h5py
import torch

from ..files import atomic_file
from ..lightfield import LightField, central_slices
from ..memory import allocate_views

FORMAT_VERSION = 1
_VERSION_KEY = "lfrestore_format_version"


def load_h5(path: Path, views: tuple[int, int] | None) -> LightField:
    try:
        with h5py.File(path, "r") as file:
            light_field = _read(file, views)
        light_field.check_values()
    except (OSError, KeyError) as error:
        raise ValueError(f"{path} is damaged, cut short, or not an HDF5 file ({error})") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return light_field


def _read(file: h5py.File, views: tuple[int, int] | None) -> LightField:
    if _VERSION_KEY not in file.attrs:
        raise ValueError(
            f"lfrestore did not write this file, whose keys are {list(file)[:5]}; "
            "read it with h5py and pass the array to LightField.from_array"
        )
    if (version := file.attrs[_VERSION_KEY]) > FORMAT_VERSION:
        raise ValueError(f"format version {version} is newer than this lfrestore's {FORMAT_VERSION}; upgrade lfrestore")
    stored = file["data"]
    rows, columns = central_slices(stored.shape[:2], views)
    data = allocate_views((*(views or stored.shape[:2]), *stored.shape[2:]), file.filename)
    stored.read_direct(data.numpy(), (rows, columns))
    return LightField(data, torch.from_numpy(file["disparity"][()]) if "disparity" in file else None)


def save_h5(light_field: LightField, path: Path, overwrite: bool) -> None:
    with atomic_file(path, overwrite) as temporary, h5py.File(temporary, "w") as file:
        file.attrs[_VERSION_KEY] = FORMAT_VERSION
        file["data"] = light_field.data.numpy(force=True)
        file["data"].attrs["axes"] = "u v c h w"
        if light_field.disparity is not None:
            file["disparity"] = light_field.disparity.float().numpy(force=True)
