"""Underwater baselines with no weights. Every view gets the centre view's white balance."""

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from ..ops import frame_mean
from ..ops.tensors import center_view
from ..registry.models import register_model
from .levels import levels

_CLIPPED = 1.0


@register_model("unchanged", "underwater", scale=1, tile_margin=0, working_values=0, uses_parallax=False)
class Unchanged(nn.Identity):
    """Returns its input, so that a table of scores can have a row for doing nothing."""

    def __init__(self) -> None:
        super().__init__()


@register_model(
    "gray_world", "underwater", scale=1, tile_margin=0, working_values=8, probe="thumbnail", uses_parallax=False
)
class GrayWorld(nn.Module):
    """Corrects a colour cast by scaling each channel, so that the centre view's mean is grey and as bright as before.

    It takes and returns (B, U, V, 3, H, W) in [0, 1], and has no weights.

    Example:
        >>> import torch
        >>> GrayWorld()(torch.rand(1, 2, 3, 3, 8, 6)).shape
        torch.Size([1, 2, 3, 3, 8, 6])
    """

    def frame_statistics(self, x: Tensor) -> Tensor:
        """Return the centre view's mean colour, which `restore` takes from the whole frame for its tiles."""
        return frame_mean(center_view(x))

    def forward(self, x: Tensor) -> Tensor:
        mean = self.frame_statistics(x).clamp(min=1 / 255)
        return x * (mean.mean(1, keepdim=True) / mean)[:, None, None, :, None, None]


@register_model("stretch", "underwater", scale=1, tiled=False, uses_parallax=False)
class Stretch(nn.Module):
    """Stretches each colour over the whole range, between two percentiles of the centre view.

    It takes and returns (B, U, V, 3, H, W) in [0, 1], and has no weights.

    Args:
        clipped: the percentage of each colour's values that become black, and that become white.

    Raises:
        ValueError: unless 0 <= clipped < 50.

    Example:
        >>> Stretch()(torch.rand(1, 2, 3, 3, 8, 6) / 2).max()
        tensor(1.)
    """

    def __init__(self, clipped: float = 0.5) -> None:
        super().__init__()
        if not 0 <= clipped < 50:
            raise ValueError(f"clipped is a percentage from 0 to below 50, got {clipped}")
        self.clipped = clipped

    def frame_statistics(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return each colour's black level and span, which the frames of a sequence can share."""
        return levels(center_view(x), self.clipped)

    def forward(self, x: Tensor) -> Tensor:
        low, span = (each[:, None, None].to(x.dtype) for each in self.frame_statistics(x))
        return (x - low).div_(span).clamp_(0, 1)


@register_model("fusion", "underwater", scale=1, tiled=False, uses_parallax=False)
class Fusion(Stretch):
    """Enhances underwater views by the fusion of Ancuti et al. (CVPR 2012).

    A white-balanced view and a contrast-enhanced one are blended in a Laplacian pyramid. The white balance stretches
    each channel between its first and last percentile, as public versions do. It takes and returns (B, U, V, 3, H, W)
    in [0, 1], and has no weights.

    Example:
        >>> import torch
        >>> Fusion()(torch.rand(1, 1, 2, 3, 32, 48)).shape
        torch.Size([1, 1, 2, 3, 32, 48])
    """

    def __init__(self) -> None:
        super().__init__(_CLIPPED)

    def forward(self, x: Tensor) -> Tensor:
        from .fusion import fuse  # Loads OpenCV.

        views = rearrange(super().forward(x.detach().float()), "b u v c h w -> b u v h w c").numpy(force=True)
        for place in np.ndindex(views.shape[:3]):
            views[place] = fuse(np.ascontiguousarray(views[place]))
        return torch.from_numpy(views).movedim(-1, 3).to(x)
