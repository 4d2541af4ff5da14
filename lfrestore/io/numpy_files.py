"""NumPy's `.npy` and `.npz`. Pickled objects in them are never loaded."""

import zipfile
from pathlib import Path

import numpy as np

from ..lightfield import LightField
from ..utils.paths import atomic_file
from .arrays import USUAL_KEY, StoredArray, load_array, load_arrays, usual_arrays
from .options import ReadOptions, reporting_damage


def load_npy(path: Path, options: ReadOptions) -> LightField:
    with reporting_damage(path, "a NumPy"):
        mapped = np.lib.format.open_memmap(path, "r")
    return load_array(path, StoredArray(mapped.shape, mapped.dtype, mapped.__getitem__), options)


def load_npz(path: Path, options: ReadOptions) -> LightField:
    with reporting_damage(path, "a NumPy"), zipfile.ZipFile(path) as archive:
        arrays = {name[:-4]: _member(path, archive, name) for name in archive.namelist() if name.endswith(".npy")}
    return load_arrays(path, arrays, options)


def save_npy(light_field: LightField, path: Path, overwrite: bool) -> None:
    with atomic_file(path, overwrite) as temporary, temporary.open("wb") as file:
        np.save(file, np.ascontiguousarray(usual_arrays(light_field)[USUAL_KEY]))


def save_npz(light_field: LightField, path: Path, overwrite: bool) -> None:
    with atomic_file(path, overwrite) as temporary, temporary.open("wb") as file:
        np.savez(file, **usual_arrays(light_field))  # type: ignore[arg-type]


def _member(path: Path, archive: zipfile.ZipFile, name: str) -> StoredArray:
    formats = np.lib.format
    with archive.open(name) as file:
        read_header = (
            formats.read_array_header_1_0 if formats.read_magic(file) == (1, 0) else formats.read_array_header_2_0
        )
        shape, _, dtype = read_header(file)

    def read(index: tuple[slice, ...]) -> np.ndarray:
        with reporting_damage(path, "a NumPy"), np.load(path) as arrays:
            return arrays[name][index]

    return StoredArray(shape, dtype, read, whole=True)
