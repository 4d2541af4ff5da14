"""MATLAB's `.mat` files, v5 and v7.3."""

from pathlib import Path

import h5py
import numpy as np

from ..lightfield import LightField
from ..memory import check_room
from .arrays import USUAL_KEY, StoredArray, load_arrays, usual_arrays
from .hdf5 import opened_hdf5, write_off_main_thread
from .options import ReadOptions, damage_reported
from .values import by_bands

_V5_BYTES = 2**31 - 2**10  # MATLAB's limit on one variable.
_NUMBERS = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def load_mat(path: Path, options: ReadOptions) -> LightField:
    import scipy.io

    if h5py.is_hdf5(path):
        with opened_hdf5(path) as (arrays, _):
            return load_arrays(path, arrays, options)

    def stored(name: str, shape: tuple[int, ...], kind: str) -> StoredArray:
        def read(index: tuple[slice, ...]) -> np.ndarray:
            with damage_reported(path, "a MATLAB"):
                values = scipy.io.loadmat(str(path), variable_names=[name])[name][index]
                # MATLAB packs doubles that are whole numbers into integer types, whose range is another.
                return values.astype(kind, casting="same_kind", copy=False)

        return StoredArray(shape, np.dtype(kind), read, whole=True)

    with damage_reported(path, "a MATLAB"):
        variables = scipy.io.whosmat(str(path))
    return load_arrays(path, {entry[0]: stored(*entry) for entry in variables if entry[2] in _NUMBERS}, options)


def save_mat(light_field: LightField, path: Path, layout: str | None, overwrite: bool) -> None:
    """As v5, which SciPy reads too, unless v7.3 is asked for or the views are too large for v5."""
    arrays = usual_arrays(light_field)
    check_room(light_field.data.nbytes, "a copy in MATLAB's order", "write an .h5 file")
    by_column = np.empty(arrays[USUAL_KEY].shape, np.float32, order="F")
    by_bands(np.copyto, *(np.moveaxis(views, -1, 2) for views in (by_column, arrays[USUAL_KEY])))
    arrays[USUAL_KEY] = by_column

    def write(temporary: Path) -> None:
        if layout == "v7.3" or light_field.data.nbytes > _V5_BYTES:
            import hdf5storage

            with hdf5storage.File(str(temporary), writable=True, store_python_metadata=False, compress=False) as file:
                file.writes(arrays)
        else:
            import scipy.io

            scipy.io.savemat(str(temporary), arrays, appendmat=False)

    write_off_main_thread(path, overwrite, write)
