"""Disparity maps as PFM, the HCI benchmark's format."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..files import PathLike, as_path, atomic_file
from .image import decode, encode


def load_disparity(path: PathLike) -> Tensor:
    """A `.pfm` file as an (H, W) float32 tensor."""
    path = as_path(path)
    pixels = decode(path, path.read_bytes())
    if pixels.ndim != 2 or pixels.dtype != np.float32:
        raise ValueError(f"{path} holds {pixels.dtype} values of shape {pixels.shape}; expected one float channel")
    return torch.from_numpy(pixels)


def save_disparity(disparity: Tensor, path: Path, overwrite: bool) -> None:
    with atomic_file(path, overwrite) as temporary:
        temporary.write_bytes(encode(".pfm", disparity.float().contiguous().numpy(force=True)))
