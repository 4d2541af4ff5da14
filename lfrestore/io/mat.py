"""MATLAB's `.mat` files, v5 and v7.3."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from ..lightfield import LightField
from ..utils.memory import check_free_memory
from .arrays import USUAL_KEY, StoredArray, load_arrays, usual_arrays
from .hdf5 import opened_hdf5, write_off_main_thread
from .options import ReadOptions, reporting_damage
from .values import by_bands

_V5_BYTES = 2**31 - 2**10  # MATLAB's limit on one variable.
_NUMBERS = {"double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}


def load_mat(path: Path, options: ReadOptions) -> LightField:
    """Read the light field in a `.mat` file."""
    import scipy.io

    if h5py.is_hdf5(path):
        with opened_hdf5(path) as (arrays, _):
            return load_arrays(path, arrays, options)

    def stored(name: str, shape: tuple[int, ...], kind: str) -> StoredArray:
        def read(index: tuple[slice, ...]) -> np.ndarray:
            with reporting_damage(path, "a MATLAB"):
                values = scipy.io.loadmat(str(path), variable_names=[name])[name][index]
                # MATLAB packs doubles that are whole numbers into integer types, whose range is another.
                return values.astype(kind, casting="same_kind", copy=False)

        return StoredArray(shape, np.dtype(kind), read, whole=True)

    with reporting_damage(path, "a MATLAB"):
        variables = scipy.io.whosmat(str(path))
    arrays = {entry[0]: stored(*entry) for entry in variables if entry[2] in _NUMBERS}
    structs = [name for name, _, kind in variables if kind == "struct"]
    if structs and (options.key or USUAL_KEY) not in arrays:  # Their fields show only once they are decoded.
        check_free_memory(path.stat().st_size, str(path), "save it in parts")
        with reporting_damage(path, "a MATLAB"):
            decoded = scipy.io.loadmat(str(path), variable_names=structs, mat_dtype=True)
            arrays.update(field for name in structs for field in _fields(name, decoded[name]))
    return load_arrays(path, arrays, options)


def _fields(name: str, value: object) -> Iterator[tuple[str, StoredArray]]:
    """List the numeric arrays within a struct, by the paths that they would have in a v7.3 file."""
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.kind in "uif":
        yield name, StoredArray(value.shape, value.dtype, value.__getitem__)
    for field in value.dtype.names or ():
        for number, element in enumerate(value[field].ravel("F"), 1):
            yield from _fields(f"{name}/{field}" if value.size == 1 else f"{name}/{number}/{field}", element)


def save_mat(light_field: LightField, path: Path, layout: str | None, overwrite: bool) -> None:
    """Write a v5 file, which SciPy reads too; or v7.3, if that is asked for or the views are too large for v5."""
    arrays = usual_arrays(light_field)
    check_free_memory(light_field.data.nbytes, "a copy in MATLAB's order", "write an .h5 file")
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
