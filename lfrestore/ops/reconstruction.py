"""The last layers of OHT, EPIT and LFT, which turn features into enlarged views."""

import math

import torch.nn.functional as F
from torch import Tensor, nn

from .chunks import apply_in_chunks
from .conv import PlaneConv, plane_conv
from .dispatch import uses_kernel, with_higher_derivatives
from .tensors import autocast_input, check_light_field, precise_dtype

_SLOPE = 0.2
_KERNEL_CHANNELS, _KERNEL_SCALE = 128, 6


def reconstruct(x: Tensor, expansion: Tensor, output: Tensor) -> Tensor:
    """Upsample features by r to one-channel views, as the last layers of OHT, EPIT and LFT do.

    It equals a 1x1 convolution to C·r² channels, LeakyReLU(0.2), a pixel shuffle, and a 3x3 convolution. To save
    memory, each pixel turns its C·r² channels straight into an (r + 2)² patch of the output, and overlapping patches
    are added.

    Args:
        x: (B, U, V, C, H, W), with any strides.
        expansion: (r²·C, C, 1, 1), whose outputs are ordered (row, column, C).
        output: (1, C, 3, 3).

    Returns:
        (B, U, V, 1, r·H, r·W), in float32 at least.

    Raises:
        ValueError: if the weights' shapes do not fit `x`.

    Example:
        >>> import torch
        >>> reconstruct(torch.rand(1, 3, 5, 4, 8, 6), torch.rand(16, 4, 1, 1), torch.rand(1, 4, 3, 3)).shape
        torch.Size([1, 3, 5, 1, 16, 12])
    """
    check_light_field(x, "reconstruct")
    channels, height, width = x.shape[3:]
    scale = math.isqrt(expansion.shape[0] // channels)
    if expansion.shape != (scale**2 * channels, channels, 1, 1) or output.shape != (1, channels, 3, 3):
        raise ValueError(
            f"reconstruct on {channels} channels expects weights of shapes (r²·{channels}, {channels}, 1, 1) and "
            f"(1, {channels}, 3, 3), got {tuple(expansion.shape)} and {tuple(output.shape)}"
        )
    x = autocast_input(x)
    side = scale + 2
    # The filter at each of a patch's r² places: (r²·C, side²).
    places = F.unfold(F.pad(output.transpose(0, 1), [scale - 1] * 4), scale)
    to_patch = places.flip(2).transpose(0, 1).flatten(0, 1)
    if channels <= _KERNEL_CHANNELS and scale <= _KERNEL_SCALE and uses_kernel(x, "reconstruct"):
        from .kernels.reconstruction import fused_two_layers

        patches = fused_two_layers(x.movedim(3, -1).flatten(0, 4), expansion.flatten(1), to_patch, _SLOPE)
        patches = with_higher_derivatives(patches, _patches, x, expansion, to_patch)
    else:
        patches = _patches(x, expansion, to_patch)
    columns = patches.reshape(-1, height * width, side**2).mT.to(precise_dtype(x))
    views = F.fold(columns, (scale * height, scale * width), side, padding=1, stride=scale)
    return views.unflatten(0, x.shape[:3])


def _patches(x: Tensor, expansion: Tensor, to_patch: Tensor) -> Tensor:
    """Compute each pixel's patch of the output, as (pixels, side²)."""
    second = to_patch.T[..., None, None]

    def two_layers(piece: Tensor) -> Tensor:
        return plane_conv(plane_conv(piece, expansion, activation="leaky_relu", negative_slope=_SLOPE), second)

    return apply_in_chunks(two_layers, "", x, width=expansion.shape[0]).movedim(3, -1).flatten(0, 4)


class Reconstructor(nn.Module):
    """Applies `reconstruct` with learned weights.

    It takes (B, U, V, channels, H, W), and returns (B, U, V, 1, scale·H, scale·W).

    Example:
        >>> import torch
        >>> Reconstructor(4, 2)(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 1, 16, 12])
    """

    def __init__(self, channels: int, scale: int) -> None:
        super().__init__()
        self.expansion = PlaneConv(channels, channels * scale**2, kernel_size=1, bias=False)
        self.output = nn.Conv2d(channels, 1, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return reconstruct(x, self.expansion.weight, self.output.weight)
