"""BT.601 in studio range, as MATLAB's `rgb2ycbcr` and the light-field benchmarks use it."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .tensors import check_floating

_MATRIX = np.array([[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]]) / 255
_OFFSET = np.array([16, 128, 128]) / 255
# Each row holds the weights of three channels, then a constant.
_TO_YCBCR = np.column_stack([_MATRIX, _OFFSET]).tolist()
_TO_RGB = np.column_stack([np.linalg.inv(_MATRIX), -np.linalg.solve(_MATRIX, _OFFSET)]).tolist()


def rgb_to_ycbcr(x: Tensor) -> Tensor:
    """(..., 3, H, W) RGB in [0, 1] to (..., 3, H, W) with Y in [16, 235] / 255 and Cb, Cr in [16, 240] / 255.

    >>> (255 * rgb_to_ycbcr(torch.ones(3, 1, 1))).round().flatten()
    tensor([235., 128., 128.])
    """
    return _transform(x, _TO_YCBCR, "rgb_to_ycbcr")


def ycbcr_to_rgb(x: Tensor) -> Tensor:
    """The exact inverse of `rgb_to_ycbcr`, (..., 3, H, W) to the same, not clamped."""
    return _transform(x, _TO_RGB, "ycbcr_to_rgb")


def rgb_to_luma(x: Tensor) -> Tensor:
    """(..., 3, H, W) RGB to (..., 1, H, W) luma. One channel is read as grey, with R = G = B."""
    return _transform(as_rgb(x), _TO_YCBCR[:1], "rgb_to_luma")


def luma_to_grey(luma: Tensor) -> Tensor:
    """The grey whose `rgb_to_luma` this is."""
    return (luma - _OFFSET[0]) / _MATRIX[0].sum()


def rgb_to_grey(x: Tensor) -> Tensor:
    """(..., 3, H, W) to (..., 1, H, W), with BT.601's weights in the input's own range."""
    return _transform(x, [[0.299, 0.587, 0.114, 0]], "rgb_to_grey")


def rgb_to_lab(x: Tensor) -> Tensor:
    from kornia import color  # Takes a second to import.

    return color.rgb_to_lab(x)


def as_rgb(x: Tensor) -> Tensor:
    """(..., 1, H, W) grey as three equal channels, with no copy. RGB stays as it is."""
    return x.expand(*x.shape[:-3], 3, -1, -1) if x.shape[-3] == 1 else x


def _transform(x: Tensor, rows: Sequence[Sequence[float]], op: str) -> Tensor:
    check_floating(x, op)
    if x.ndim < 3 or x.shape[-3] != 3:
        raise ValueError(f"{op} expects (..., 3, H, W), got shape {tuple(x.shape)}")
    # Not a matrix product, which autocast and TF32 would round.
    first, second, third = x.unbind(-3)
    return torch.stack([(first * a).add_(second, alpha=b).add_(third, alpha=c).add_(d) for a, b, c, d in rows], -3)
