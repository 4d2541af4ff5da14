"""Converting stored numbers to float32 in [0, 1]."""

import operator
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from ..lightfield import WHITE_LEVELS, check_values
from ..utils.threads import for_each
from .options import naming_file

_BAND_VALUES = 2**18


def white_level(dtype: np.dtype, peak: float | None, path: Path) -> float:
    """Return the stored value of white: `peak` if it is given, and else that of `dtype`."""
    if dtype.kind not in "uif":
        raise ValueError(f"{path} holds {dtype} values; expected integers or floats")
    level = peak or WHITE_LEVELS.get(dtype.name, 1.0 if dtype.kind == "f" else None)
    if level is None:
        raise ValueError(f"{path} holds {dtype} values, whose range is unclear; give white's with peak= (--peak N)")
    return level


def by_bands(work: Callable[[np.ndarray, np.ndarray], None], target: np.ndarray, source: np.ndarray) -> None:
    """Apply `work` to two (..., H, W) arrays in bands, so that a change of memory order stays within the cache."""
    rows = max(1, _BAND_VALUES * target.shape[-2] // target.size)
    bands = ((..., slice(top, top + rows), slice(None)) for top in range(0, target.shape[-2], rows))
    for_each(lambda band: work(target[band], source[band]), bands)


def scale_into(out: np.ndarray, stored: np.ndarray, peak: float | None, path: Path) -> None:
    """Fill the float32 `out` from `stored`, refusing NaN and values far outside the range."""
    white = white_level(stored.dtype, peak, path)

    def scale(target: np.ndarray, source: np.ndarray) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            np.divide(source, white, out=target, dtype=np.float32, casting="unsafe")

    (by_bands if out.ndim > 3 else operator.call)(scale, out, stored)
    if peak is not None or stored.dtype.kind == "f":
        with naming_file(path):
            check_values(torch.from_numpy(out), "give the stored value of white with peak= (--peak N)")
