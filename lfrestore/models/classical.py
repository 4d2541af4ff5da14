"""Underwater baselines with no weights. Every view gets the centre view's white balance."""

import cv2
import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from ..ops import frame_mean
from ..registry import register_model

_LEVELS, _CLIPPED = 5, 1.0
_EXPOSURE_SIGMA = 0.25


@register_model("unchanged", "underwater", scale=1, tile_margin=0, working_values=0, uses_parallax=False)
class Unchanged(nn.Identity):
    """The input itself, as a row of a table."""

    def __init__(self) -> None:
        super().__init__()


@register_model(
    "gray_world", "underwater", scale=1, tile_margin=0, working_values=8, probe="thumbnail", uses_parallax=False
)
class GrayWorld(nn.Module):
    """Scales each colour so that the frame's mean is grey, and as bright as before."""

    def forward(self, x: Tensor) -> Tensor:
        mean = frame_mean(x[:, x.shape[1] // 2, x.shape[2] // 2]).clamp(min=1 / 255)
        return x * (mean.mean(1, keepdim=True) / mean)[:, None, None, :, None, None]


@register_model("fusion", "underwater", scale=1, tiled=False, uses_parallax=False)
class Fusion(nn.Module):
    """Ancuti et al. (CVPR 2012): a white-balanced view and a contrast-enhanced one, blended in a Laplacian pyramid.

    The white balance stretches each colour between its first and last percentile, as public versions do.
    """

    def forward(self, x: Tensor) -> Tensor:
        scenes = rearrange(x.detach().float(), "b u v c h w -> b u v h w c").numpy(force=True)
        fused = np.empty(scenes.shape, np.float32)
        for scene, result in zip(scenes, fused, strict=True):
            centre = scene[len(scene) // 2, scene.shape[1] // 2]
            low, high = np.percentile(centre, [_CLIPPED, 100 - _CLIPPED], (0, 1))
            span = np.maximum(high - low, 8 / 255)  # A blank colour would be stretched into noise.
            for place in np.ndindex(scene.shape[:2]):
                result[place] = _fused(((scene[place] - low) / span).clip(0, 1).astype(np.float32, order="C"))
        return torch.from_numpy(fused).movedim(-1, 3).to(x)


def _fused(balanced: np.ndarray) -> np.ndarray:
    lab = cv2.cvtColor(cv2.bilateralFilter(balanced, 5, 0.05, 2), cv2.COLOR_RGB2Lab)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply((2.55 * lab[..., 0]).round().astype(np.uint8)) / 2.55
    inputs = [balanced, cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)]
    weights = [_weight(image) for image in inputs]
    return _blended(inputs[0], inputs[1], weights[0] / (weights[0] + weights[1]), _LEVELS)


def _weight(image: np.ndarray) -> np.ndarray:
    """The sum of Laplacian contrast, local contrast, saliency and exposedness."""
    lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab) / np.float32(100)
    smooth, lightness = cv2.GaussianBlur(lab, (5, 5), 0), np.ascontiguousarray(lab[..., 0])
    return (
        np.abs(cv2.Laplacian(lightness, cv2.CV_32F))
        + np.abs(lightness - smooth[..., 0])
        + np.linalg.norm(smooth - lab.mean((0, 1)), axis=-1)
        + np.exp(-0.5 * ((lightness - 0.5) / _EXPOSURE_SIGMA) ** 2)
    )


def _blended(first: np.ndarray, second: np.ndarray, share: np.ndarray, levels: int) -> np.ndarray:
    if levels == 1:
        return second + (first - second) * share[..., None]
    smaller = [cv2.pyrDown(image) for image in (first, second, share)]
    size = share.shape[1], share.shape[0]
    details = [image - cv2.pyrUp(small, dstsize=size) for image, small in zip((first, second), smaller, strict=False)]
    coarse = _blended(smaller[0], smaller[1], smaller[2], levels - 1)
    return cv2.pyrUp(coarse, dstsize=size) + _blended(details[0], details[1], share, 1)
