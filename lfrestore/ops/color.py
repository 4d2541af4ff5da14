"""Colour conversions. YCbCr is BT.601 in studio range, as in MATLAB's `rgb2ycbcr` and the light-field benchmarks."""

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
    """Convert (..., 3, H, W) RGB in [0, 1] to YCbCr, with Y in [16, 235] / 255 and Cb, Cr in [16, 240] / 255.

    Raises:
        ValueError: if `x` is not a float tensor with three channels.

    Example:
        >>> (255 * rgb_to_ycbcr(torch.ones(3, 1, 1))).round().flatten()
        tensor([235., 128., 128.])
    """
    return _transform(x, _TO_YCBCR, "rgb_to_ycbcr")


def ycbcr_to_rgb(x: Tensor) -> Tensor:
    """Convert (..., 3, H, W) YCbCr to RGB. It is the exact inverse of `rgb_to_ycbcr`, and does not clamp.

    Raises:
        ValueError: if `x` is not a float tensor with three channels.

    Example:
        >>> ycbcr_to_rgb(rgb_to_ycbcr(torch.ones(3, 1, 1))).round(decimals=3).flatten()
        tensor([1., 1., 1.])
    """
    return _transform(x, _TO_RGB, "ycbcr_to_rgb")


def rgb_to_luma(x: Tensor) -> Tensor:
    """Convert (..., 3, H, W) RGB to (..., 1, H, W) luma, the Y of `rgb_to_ycbcr`.

    One channel is read as grey, with R = G = B.

    Raises:
        ValueError: if `x` is not a float tensor with one or three channels.

    Example:
        >>> (255 * rgb_to_luma(torch.zeros(3, 1, 1))).round()
        tensor([[[16.]]])
    """
    return _transform(as_rgb(x), _TO_YCBCR[:1], "rgb_to_luma")


def luma_to_grey(luma: Tensor) -> Tensor:
    """Convert studio-range luma to full-range grey, which inverts `rgb_to_luma` for grey images."""
    return (luma - _OFFSET[0]) / _MATRIX[0].sum()


def rgb_to_grey(x: Tensor) -> Tensor:
    """Convert (..., 3, H, W) RGB to (..., 1, H, W) grey, with BT.601's weights and the input's own range."""
    return _transform(x, [[0.299, 0.587, 0.114, 0]], "rgb_to_grey")


def rgb_to_lab(x: Tensor) -> Tensor:
    """Convert (..., 3, H, W) sRGB in [0, 1] to CIELAB under D65."""
    from kornia import color  # Takes a second to import.

    return color.rgb_to_lab(x)


def as_rgb(x: Tensor) -> Tensor:
    """Expand (..., 1, H, W) grey to three equal channels, with no copy. RGB stays as it is."""
    return x.expand(*x.shape[:-3], 3, -1, -1) if x.shape[-3] == 1 else x


def _transform(x: Tensor, rows: Sequence[Sequence[float]], op: str) -> Tensor:
    check_floating(x, op)
    if x.ndim < 3 or x.shape[-3] != 3:
        raise ValueError(f"{op} expects (..., 3, H, W), got shape {tuple(x.shape)}")
    # Not a matrix product, which autocast and TF32 would round.
    first, second, third = x.unbind(-3)
    return torch.stack([(first * a).add_(second, alpha=b).add_(third, alpha=c).add_(d) for a, b, c, d in rows], -3)
