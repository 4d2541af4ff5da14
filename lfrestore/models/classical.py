"""Underwater baselines with no weights. Every view gets the centre view's white balance."""

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from ..ops import frame_mean
from ..registry.models import register_model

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
        return frame_mean(x[:, x.shape[1] // 2, x.shape[2] // 2])

    def forward(self, x: Tensor) -> Tensor:
        mean = self.frame_statistics(x).clamp(min=1 / 255)
        return x * (mean.mean(1, keepdim=True) / mean)[:, None, None, :, None, None]


@register_model("fusion", "underwater", scale=1, tiled=False, uses_parallax=False)
class Fusion(nn.Module):
    """Enhances underwater views by the fusion of Ancuti et al. (CVPR 2012).

    A white-balanced view and a contrast-enhanced one are blended in a Laplacian pyramid. The white balance stretches
    each channel between its first and last percentile, as public versions do. It takes and returns (B, U, V, 3, H, W)
    in [0, 1], and has no weights.

    Example:
        >>> import torch
        >>> Fusion()(torch.rand(1, 1, 2, 3, 32, 48)).shape
        torch.Size([1, 1, 2, 3, 32, 48])
    """

    def forward(self, x: Tensor) -> Tensor:
        from .fusion import fuse  # Loads OpenCV.

        scenes = rearrange(x.detach().float(), "b u v c h w -> b u v h w c").numpy(force=True)
        fused = np.empty(scenes.shape, np.float32)
        for scene, result in zip(scenes, fused, strict=True):
            centre = scene[len(scene) // 2, scene.shape[1] // 2]
            low, high = np.percentile(centre, [_CLIPPED, 100 - _CLIPPED], (0, 1))
            span = np.maximum(high - low, 8 / 255)  # A blank colour would be stretched into noise.
            for place in np.ndindex(scene.shape[:2]):
                result[place] = fuse(((scene[place] - low) / span).clip(0, 1).astype(np.float32, order="C"))
        return torch.from_numpy(fused).movedim(-1, 3).to(x)
