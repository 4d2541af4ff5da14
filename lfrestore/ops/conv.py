"""Convolution over any plane of a light field."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from . import onednn
from .chunks import apply_in_chunks
from .dispatch import uses_kernel, with_higher_derivatives
from .tensors import DIMS, autocast_input, channels_innermost, check_light_field, is_transformed

Activation = Literal["relu", "leaky_relu"] | None

_HAS_ONEDNN = torch.backends.mkldnn.is_available()
_NARROW_CHANNELS = 64
_LOW_VOLUME = 20480  # As in `use_mkldnn`, in PyTorch's Convolution.cpp.


def plane_conv(
    x: Tensor,
    weight: Tensor,
    plane: str = "hw",
    bias: Tensor | None = None,
    *,
    dilation: int | Sequence[int] = 1,
    activation: Activation = None,
    negative_slope: float = 0.2,
    residual: Tensor | None = None,
) -> Tensor:
    """Convolve over the named axes of a light field, as `activation(conv(x) + bias) + residual`.

    Zero padding keeps the size.

    Args:
        x: (B, U, V, C, H, W), with any strides.
        weight: (O, C, *taps), with an odd number of taps for each letter of `plane`, in that order.
        plane: "hw" (spatial), "uv" (angular), "uh" or "vw" (the EPIs), "uw" or "vh". One letter convolves along
            a line, and three over a volume.
        bias: (O,).
        dilation: the distance between taps, for all axes or for each.
        activation: None, "relu" or "leaky_relu".
        negative_slope: the slope of "leaky_relu" below zero.
        residual: (B, U, V, O, H, W).

    Returns:
        (B, U, V, O, H, W), with channels innermost in memory.

    Raises:
        ValueError: if the plane or the activation is unknown, a tap count is even, or the shapes do not fit.

    Example:
        >>> plane_conv(torch.rand(1, 3, 5, 4, 8, 6), torch.rand(7, 4, 3, 3), "uh", activation="relu").shape
        torch.Size([1, 3, 5, 7, 8, 6])
    """
    plane = _checked_plane(plane)
    dilations = _per_axis(dilation, plane, "dilation")
    slope = _slope_below_zero(activation, negative_slope)
    _check_operands(x, weight, plane, bias, residual)
    x = autocast_input(x)
    if residual is not None:
        residual = residual.to(x.dtype)
    definition = partial(_definition, plane, dilations, slope)
    # Wide layers are judged apart: there the kernel's savings in memory traffic count for less.
    if uses_kernel(x, "wide_plane_conv" if max(weight.shape[:2]) > _NARROW_CHANNELS else "plane_conv"):
        from .kernels.conv import fused_plane_conv

        y = fused_plane_conv(x, weight, plane, bias, dilations, slope, residual)
        return with_higher_derivatives(y, definition, x, weight, bias, residual)
    return definition(x, weight, bias, residual)


def _definition(
    plane: str,
    dilations: list[int],
    slope: float,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
) -> Tensor:
    def convolved(piece: Tensor, added: Tensor | None) -> Tensor:
        y = _convolved(piece, weight, plane, bias, dilations, slope)
        return y if added is None else added + y if torch.is_grad_enabled() else y.add_(added)

    reach = "".join(axis for axis, count in zip(plane, weight.shape[2:], strict=True) if count > 1)
    return channels_innermost(apply_in_chunks(convolved, reach, x, residual, width=len(weight)))


def _convolved(
    x: Tensor, weight: Tensor, plane: str, bias: Tensor | None, dilations: list[int], slope: float
) -> Tensor:
    # Axes with a single tap join the batch, but for as many as make the images two-dimensional.
    counts = dict(zip(plane, weight.shape[2:], strict=True))
    axes = sorted("uvhw", key=lambda axis: counts.get(axis, 1) > 1)
    kept = axes[1:] if counts.get(axes[1], 1) > 1 else axes[2:]
    order = [0, *(DIMS[axis] for axis in axes), 3]
    taps = weight.permute(0, 1, *(2 + plane.index(axis) for axis in axes if axis in plane))
    taps = taps.reshape(*weight.shape[:2], *(counts.get(axis, 1) for axis in kept)).to(x.dtype)
    spacing = [dilations[plane.index(axis)] if axis in plane else 1 for axis in kept]
    padding = [count // 2 * step for count, step in zip(taps.shape[2:], spacing, strict=True)]
    folded = x.permute(order).contiguous()
    images = folded.flatten(0, 4 - len(kept))
    if len(kept) == 3 and x.is_cpu and x.dtype == torch.bfloat16 and images.shape[1] <= 2 * padding[0]:
        # oneDNN's bfloat16 weight gradient is garbage when the first axis is shorter than its taps.
        images, padding[0] = F.pad(images, [0] * 6 + [padding[0]] * 2), 0
    if max(counts.values()) == 1 and len(images) < 16:
        images = images.flatten(0, 1)[:, None]  # On one thread, a 1x1 reaches oneDNN only in a batch of 16 or more.
    operands = images.movedim(-1, 1), taps, None if bias is None else bias.to(x.dtype), padding, spacing
    if slope == 1:
        y = convolution(*operands)
    elif onednn.fuses(x):
        y = onednn.activated_convolution(*operands, slope)
    else:
        y = F.leaky_relu(convolution(*operands), slope, inplace=True)
    return y.movedim(1, -1).view(*folded.shape[:5], len(weight)).movedim([0, 1, 2, 3, 4, 5], order)


def convolution(x: Tensor, weight: Tensor, bias: Tensor | None, padding: list[int], dilation: list[int]) -> Tensor:
    """Call `conv2d` or `conv3d`, always through oneDNN where that is faster.

    For a batch of one volume of small height, PyTorch would pick code that is ten times slower.
    """
    ones = [1] * len(padding)
    low = not is_transformed() and x.ndim == 5 and len(x) == 1 and math.prod(x.shape[:4]) <= _LOW_VOLUME
    if low and _HAS_ONEDNN and x.is_cpu and x.dtype == torch.float32:
        return torch.mkldnn_convolution(x, weight, bias, padding, ones, dilation, 1)
    return (F.conv2d if len(ones) == 2 else F.conv3d)(x, weight, bias, ones, padding, dilation)


class PlaneConv(nn.Module):
    """Applies `plane_conv` with a learned weight and bias.

    It takes (B, U, V, in_channels, H, W) and an optional `residual`, and returns (B, U, V, out_channels, H, W).
    `kernel_size` is odd, for all axes of `plane` or for each. The other arguments are those of `plane_conv`.

    Raises:
        ValueError: if `plane` is unknown, or `kernel_size` does not fit it.

    Example:
        >>> PlaneConv(4, 8, "vw", activation="leaky_relu")
        PlaneConv(4, 8, plane='vw', kernel_size=(3, 3), bias=True, activation='leaky_relu')
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        plane: str = "hw",
        kernel_size: int | Sequence[int] = 3,
        *,
        dilation: int | Sequence[int] = 1,
        bias: bool = True,
        activation: Activation = None,
        negative_slope: float = 0.2,
    ) -> None:
        super().__init__()
        self.plane = _checked_plane(plane)
        self.dilation = dilation
        self.activation = activation
        self.negative_slope = negative_slope
        taps = _per_axis(kernel_size, self.plane, "kernel_size")
        # The same initial range as torch.nn.Conv2d's.
        bound = 1 / math.sqrt(in_channels * math.prod(taps))
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, *taps).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(out_channels).uniform_(-bound, bound)) if bias else None

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return plane_conv(
            x,
            self.weight,
            self.plane,
            self.bias,
            dilation=self.dilation,
            activation=self.activation,
            negative_slope=self.negative_slope,
            residual=residual,
        )

    def extra_repr(self) -> str:
        out_channels, in_channels, *taps = self.weight.shape
        return (
            f"{in_channels}, {out_channels}, plane={self.plane!r}, kernel_size={tuple(taps)}, "
            f"bias={self.bias is not None}, activation={self.activation!r}"
        )


def _checked_plane(plane: str) -> str:
    axes = plane.lower()
    if not 1 <= len(axes) <= 3 or sum(axis in axes for axis in "uvhw") != len(axes):
        raise ValueError(f'plane must be one to three different letters of "uvhw", such as "uh"; got {plane!r}')
    return axes


def _per_axis(value: int | Sequence[int], plane: str, name: str) -> list[int]:
    values = [value] * len(plane) if isinstance(value, int) else list(value)
    if len(values) != len(plane) or min(values) < 1:
        raise ValueError(f"{name} must be a positive integer, or one for each axis of {plane!r}; got {value}")
    return values


def _slope_below_zero(activation: Activation, negative_slope: float) -> float:
    slopes = {None: 1.0, "relu": 0.0, "leaky_relu": negative_slope}
    if activation not in slopes:
        raise ValueError(f'activation must be None, "relu" or "leaky_relu"; got {activation!r}')
    if negative_slope < 0:
        raise ValueError(f"negative_slope must be zero or more, got {negative_slope}")
    return float(slopes[activation])


def _check_operands(x: Tensor, weight: Tensor, plane: str, bias: Tensor | None, residual: Tensor | None) -> None:
    check_light_field(x, "plane_conv")
    if weight.ndim != 2 + len(plane) or weight.shape[1] != x.shape[3] or any(n % 2 == 0 for n in weight.shape[2:]):
        raise ValueError(
            f"plane_conv over {plane!r} on {x.shape[3]} channels expects a weight of shape (O, {x.shape[3]}) "
            f"followed by {len(plane)} odd tap counts, got {tuple(weight.shape)}"
        )
    output = (*x.shape[:3], weight.shape[0], *x.shape[4:])
    if bias is not None and bias.shape != weight.shape[:1]:
        raise ValueError(f"plane_conv expects a bias of shape ({weight.shape[0]},), got {tuple(bias.shape)}")
    if residual is not None and residual.shape != output:
        raise ValueError(f"plane_conv expects a residual of the output's shape {output}, got {tuple(residual.shape)}")
