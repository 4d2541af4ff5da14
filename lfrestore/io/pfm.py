"""Disparity maps as PFM, the HCI benchmark's format."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..utils.paths import PathLike, as_path, atomic_file
from .image import decode

# PFM has no room for a comment, so an estimate spells the header's -1 its own way, which any reader takes for -1.
_ESTIMATE_SCALE = b"-1.0e0"


def load_disparity(path: PathLike) -> Tensor:
    """Read a `.pfm` file as an (H, W) float32 disparity map.

    Raises:
        FileNotFoundError: if there is no such file.
        ValueError: if the file is damaged, or does not hold one float channel.

    Example:
        >>> load_disparity("scenes/cotton/gt_disp_lowres.pfm").shape  # doctest: +SKIP
        torch.Size([512, 512])
    """
    path = as_path(path)
    pixels = decode(path, path.read_bytes())
    if pixels.ndim != 2 or pixels.dtype != np.float32:
        raise ValueError(f"{path} holds {pixels.dtype} values of shape {pixels.shape}; expected one float channel")
    return torch.from_numpy(pixels)


def is_estimate(path: Path) -> bool:
    """Say whether a `.pfm` file was saved as an estimate."""
    with path.open("rb") as file:
        return _ESTIMATE_SCALE in file.read(64).split(b"\n")[2:3]


def save_disparity(disparity: Tensor, path: Path, overwrite: bool, estimated: bool = False) -> None:
    """Write an (H, W) map. An `estimated` one is marked in the header, for `is_estimate`."""
    height, width = disparity.shape
    header = b"Pf\n%d %d\n%b\n" % (width, height, _ESTIMATE_SCALE if estimated else b"-1")
    with atomic_file(path, overwrite) as temporary:
        temporary.write_bytes(header + disparity.float().numpy(force=True)[::-1].astype("<f4").tobytes())
