"""The two baselines of every super-resolution table."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..registry.models import register_model


class Interpolation(nn.Module):
    """Upsamples each view with PyTorch's interpolation, as BasicLFSR's published baselines do.

    It takes (B, U, V, C, H, W), and returns (B, U, V, C, scale·H, scale·W).

    Args:
        scale: the upsampling factor.
        mode: "bilinear" or "bicubic". This cubic has a = -0.75, where that of `ops.resize` has MATLAB's -0.5.

    Raises:
        ValueError: if `scale` is not a whole number of 1 or more.

    Example:
        >>> import torch
        >>> Interpolation(2, "bicubic")(torch.rand(1, 2, 3, 1, 4, 6)).shape
        torch.Size([1, 2, 3, 1, 8, 12])
    """

    def __init__(self, scale: int, mode: str) -> None:
        super().__init__()
        if not isinstance(scale, int) or scale < 1:
            raise ValueError(f"scale must be a whole number of 1 or more, got {scale!r}")
        self.scale, self.mode = scale, mode

    def forward(self, x: Tensor) -> Tensor:
        return F.interpolate(x.flatten(0, 2), scale_factor=self.scale, mode=self.mode).unflatten(0, x.shape[:3])

    def extra_repr(self) -> str:
        return f"scale={self.scale}, mode={self.mode!r}"


@register_model("bicubic", "super_resolution", color="any", tile_margin=2, working_values=0, uses_parallax=False)
def bicubic(scale: int = 4) -> Interpolation:
    return Interpolation(scale, "bicubic")


@register_model("bilinear", "super_resolution", color="any", tile_margin=1, working_values=0, uses_parallax=False)
def bilinear(scale: int = 4) -> Interpolation:
    return Interpolation(scale, "bilinear")
