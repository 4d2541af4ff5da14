"""Opening and writing HDF5 files."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..utils.paths import atomic_file
from ..utils.threads import for_each
from .arrays import StoredArray
from .options import reporting_damage


@contextmanager
def opened_hdf5(path: Path) -> Iterator[tuple[dict[str, StoredArray], dict[str, Any]]]:
    """Open a file, and yield its numeric arrays by path, and its attributes. MATLAB's axes are as MATLAB shows them."""
    arrays = {}

    def note(name: str, entry: Any) -> None:
        # An array can be made of other files on the reader's machine, which are not ours to read.
        own = isinstance(entry, h5py.Dataset) and not (entry.is_virtual or entry.external)
        if own and entry.shape and entry.dtype.kind in "uif" and not name.startswith("#"):
            arrays[name] = _stored(path, entry)

    with reporting_damage(path, "an HDF5"):
        file = h5py.File(path, "r", locking=False)  # Read-only network shares often have no locks.
    with file:
        with reporting_damage(path, "an HDF5"):
            file.visititems(note)
            attributes = dict(file.attrs)
        yield arrays, attributes


def _stored(path: Path, dataset: h5py.Dataset) -> StoredArray:
    from_matlab = "MATLAB_class" in dataset.attrs or path.suffix.lower() == ".mat"

    def read(index: tuple[slice, ...]) -> np.ndarray:
        with reporting_damage(path, "an HDF5"):
            # In MATLAB's order the views vary fastest, and HDF5 would pick them out value by value.
            return dataset[index[-1:]].T[index[:-1]] if from_matlab else dataset[index]

    if from_matlab:
        return StoredArray(dataset.shape[::-1], dataset.dtype, read, whole=True)
    axes = dataset.attrs.get("axes")
    return StoredArray(dataset.shape, dataset.dtype, read, axes if isinstance(axes, str) else None)


def write_hdf5(path: Path, overwrite: bool, fill: Callable[[h5py.File], None]) -> None:
    """Create an HDF5 file atomically, and have `fill` write its contents."""

    def write(temporary: Path) -> None:
        with h5py.File(temporary, "w") as file:
            fill(file)

    write_off_main_thread(path, overwrite, write)


def write_off_main_thread(path: Path, overwrite: bool, write: Callable[[Path], None]) -> None:
    """Write a file atomically, in another thread. In the main one, h5py's callbacks would swallow Ctrl-C."""
    with atomic_file(path, overwrite) as temporary:
        try:
            for_each(write, [temporary])
        except (OSError, RuntimeError) as error:
            # HDF5 has the system's error only in its text, and a file that then cannot be closed is a RuntimeError.
            if number := re.search(r"errno = (\d+)", str(error)):
                raise OSError(int(number[1]), os.strerror(int(number[1])), str(path)) from None
            raise
