"""`.h5` files: lfrestore's own layout, BasicLFSR's, or any other that holds a light field as one array.

Ours has `data` (U, V, C, H, W) in float32, the `bits` that its views came in, and `disparity` (H, W) if it is known.
"""

from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from ..lightfield import LightField
from .arrays import USUAL_KEY, disparity_arrays, load_arrays
from .basiclfsr import HIGH_KEY, LOW_KEY, load_generated, settings_of_file
from .hdf5 import opened_hdf5, write_hdf5
from .options import ReadOptions

FORMAT_VERSION = 1
_VERSION_KEY, _BITS_KEY, _DATA_KEY, _AXES = "lfrestore_format_version", "bits", "data", "u v c h w"


def load_h5(path: Path, options: ReadOptions) -> LightField:
    """Read an `.h5` file in any of these layouts."""
    with opened_hdf5(path) as (arrays, attributes):
        if _VERSION_KEY in attributes:
            version, bits = attributes[_VERSION_KEY], attributes.get(_BITS_KEY)
            if not isinstance(version, np.integer | np.floating):
                raise ValueError(f"{path} is damaged: its {_VERSION_KEY} is {version!r}, where a number was expected")
            if version > FORMAT_VERSION:
                raise ValueError(
                    f"{path} has format version {version}, newer than this lfrestore's {FORMAT_VERSION}; upgrade it"
                )
            light_field = load_arrays(path, arrays, replace(options, key=_DATA_KEY, axes=_AXES, peak=None))
            return replace(light_field, bits=int(bits) if isinstance(bits, np.integer) and bits in (8, 16) else None)
        if HIGH_KEY in arrays:
            return load_generated(path, arrays, attributes, options)
        if USUAL_KEY in arrays and settings_of_file(path):
            arrays[USUAL_KEY] = replace(arrays[USUAL_KEY], axes="c u v h w")  # As BasicLFSR-plus stores it.
        return load_arrays(path, arrays, options)


def stored_low_resolution(path: Path, options: ReadOptions) -> LightField | None:
    """Read the downsampled views, if `path` is one of BasicLFSR's generated files."""
    if not path.is_file() or path.suffix.lower() != ".h5":
        return None
    with opened_hdf5(path) as (arrays, attributes):
        pair = {HIGH_KEY, LOW_KEY} <= arrays.keys()
        return load_generated(path, arrays, attributes, replace(options, key=LOW_KEY)) if pair else None


def save_h5(light_field: LightField, path: Path, overwrite: bool) -> None:
    """Write lfrestore's own layout."""

    def fill(file: h5py.File) -> None:
        file.attrs[_VERSION_KEY] = FORMAT_VERSION
        file[_DATA_KEY] = light_field.data.numpy(force=True)
        file[_DATA_KEY].attrs["axes"] = _AXES
        if light_field.bits is not None:
            file.attrs[_BITS_KEY] = light_field.bits
        file.update(disparity_arrays(light_field))

    write_hdf5(path, overwrite, fill)
