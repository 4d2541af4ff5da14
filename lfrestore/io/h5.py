"""`.h5` files: lfrestore's own layout, BasicLFSR's, or any other that holds a light field as one array.

Ours has `data` (U, V, C, H, W) in float32, and `disparity` (H, W) if it is known.
"""

from dataclasses import replace
from pathlib import Path

import h5py

from ..lightfield import LightField
from .arrays import DISPARITY_KEY, USUAL_KEY, load_arrays
from .basiclfsr import HIGH_KEY, LOW_KEY, load_generated, settings_of_file
from .hdf5 import opened_hdf5, write_hdf5
from .options import ReadOptions

FORMAT_VERSION = 1
_VERSION_KEY, _DATA_KEY, _AXES = "lfrestore_format_version", "data", "u v c h w"


def load_h5(path: Path, options: ReadOptions) -> LightField:
    with opened_hdf5(path) as (arrays, attributes):
        if _VERSION_KEY in attributes:
            if (version := attributes[_VERSION_KEY]) > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {version}, newer than this lfrestore's {FORMAT_VERSION}; upgrade it"
                )
            options = replace(options, key=_DATA_KEY, axes=_AXES, peak=None)
        elif HIGH_KEY in arrays:
            return load_generated(path, arrays, attributes, options)
        elif USUAL_KEY in arrays and settings_of_file(path):
            arrays[USUAL_KEY] = replace(arrays[USUAL_KEY], axes="c u v h w")  # As BasicLFSR-plus stores it.
        return load_arrays(path, arrays, options)


def stored_low_resolution(path: Path, options: ReadOptions) -> LightField | None:
    """The shrunken views, if `path` is one of BasicLFSR's generated files."""
    if not path.is_file() or path.suffix.lower() != ".h5":
        return None
    with opened_hdf5(path) as (arrays, attributes):
        pair = {HIGH_KEY, LOW_KEY} <= arrays.keys()
        return load_generated(path, arrays, attributes, replace(options, key=LOW_KEY)) if pair else None


def save_h5(light_field: LightField, path: Path, overwrite: bool) -> None:
    def fill(file: h5py.File) -> None:
        file.attrs[_VERSION_KEY] = FORMAT_VERSION
        file[_DATA_KEY] = light_field.data.numpy(force=True)
        file[_DATA_KEY].attrs["axes"] = _AXES
        if light_field.disparity is not None:
            file[DISPARITY_KEY] = light_field.disparity.float().numpy(force=True)

    write_hdf5(path, overwrite, fill)
