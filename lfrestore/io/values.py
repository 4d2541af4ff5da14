"""From stored numbers to float32 in [0, 1]."""

from pathlib import Path

import numpy as np

from ..lightfield import check_range
from .options import named

_PEAKS = {"uint8": 255.0, "uint16": 65535.0}


def white_level(dtype: np.dtype, peak: float | None, path: Path) -> float:
    """The stored value of white."""
    if dtype.kind not in "uif":
        raise ValueError(f"{path} holds {dtype} values; expected integers or floats")
    level = peak or _PEAKS.get(dtype.name, 1.0 if dtype.kind == "f" else None)
    if level is None:
        raise ValueError(f"{path} holds {dtype} values, whose range is unclear; give white's with peak= (--peak N)")
    return level


def scale_into(out: np.ndarray, stored: np.ndarray, peak: float | None, path: Path) -> None:
    """Fill the float32 `out` from `stored`, refusing NaN and values far outside the range."""
    with np.errstate(over="ignore", invalid="ignore"):
        np.divide(stored, white_level(stored.dtype, peak, path), out=out, dtype=np.float32, casting="unsafe")
    if peak is not None or stored.dtype.kind == "f":
        with named(path):
            check_range(float(out.min()), float(out.max()), "give the stored value of white with peak= (--peak N)")
