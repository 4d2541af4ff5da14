"""What a lens does to each view: vignetting and blur."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.bicubic import cubic
from ..ops.tensors import mirrored_indices
from ..utils.random import BatchRandom


def rim_distance(random: BatchRandom, grid: tuple[int, int]) -> Tensor:
    """Draw an aperture for each scene, and give each view's (B, U, V) distance from its middle: 1 at the rim."""
    radius = random.log_uniform(0.45, 1.4, 1, 1) * max(grid)
    rows, columns = (torch.arange(count, device=random.device) - (count - 1) / 2 for count in grid)
    # The grid may be a part of a larger one, and so off centre.
    down, across = (random.uniform(-0.8, 0.8, 2, 1, 1) ** 3).unbind(1)
    return torch.hypot(rows[:, None] / radius - down, columns / radius - across)


def vignetting(random: BatchRandom, rim: Tensor, colors: int) -> Tensor:
    """Draw (B, U, V, C) gains, which darken and tint views towards the `rim`, and differ a little between views."""
    falloff = (1 + rim ** random.uniform(3, 14, 1, 1)) ** -0.8
    tint = 0.08 * random.normal(1, 1, colors) * rim[..., None].clamp(max=1.2) ** 3
    uneven = random.normal(*rim.shape[1:], 1) + 0.4 * random.normal(*rim.shape[1:], colors)
    return falloff[..., None] * (tint + uneven * random.uniform(0, 0.2, 1, 1, 1) ** 2).exp()


def blur_and_downsample(views: Tensor, sigma: Tensor, largest: float, scale: int) -> Tensor:
    """Blur each view by its own Gaussian, then downsample as `ops.resize` does, in one pass along each axis.

    `sigma` is (B, U, V, 2): down and across, in the pixels of `views`, and at most `largest`.
    """
    radius, device = math.ceil(3 * largest), views.device
    offsets = torch.arange(-radius, radius + 1, device=device)
    gaussians = (-0.5 * (offsets / sigma.flatten(0, 2)[..., None].clamp(min=0.05)) ** 2).softmax(-1)
    bicubic = cubic((torch.arange(5 * scale, device=device) - (5 * scale - 1) / 2) / scale) / scale
    taps = (F.pad(gaussians, (len(bicubic) - 1,) * 2).unfold(-1, len(bicubic), 1) * bicubic).sum(-1).to(views.dtype)
    images, reach = views.flatten(0, 2).flatten(0, 1)[None], radius + 2 * scale
    for axis, weights in enumerate(taps.repeat_interleave(views.shape[3], 0).unbind(1)):
        length = images.shape[2 + axis]
        padded = images.index_select(
            2 + axis, mirrored_indices(torch.arange(-reach, length + reach, device=device), length)
        )
        stride = (1, scale) if axis else (scale, 1)
        images = F.conv2d(padded, weights[:, None].unsqueeze(3 - axis), stride=stride, groups=len(weights))
    return images.reshape(*views.shape[:4], *images.shape[2:])


def smear_diagonally(views: Tensor, amount: Tensor) -> Tensor:
    """Blur each scene along one diagonal or, where its (B,) `amount` is negative, along the other."""
    padded = F.pad(views.flatten(1, 3), (1, 1, 1, 1), "replicate")
    falling, rising = padded[..., 2:, 2:] + padded[..., :-2, :-2], padded[..., 2:, :-2] + padded[..., :-2, 2:]
    amount = amount[:, None, None, None]
    return views.flatten(1, 3).lerp(torch.where(amount > 0, falling, rising) / 2, amount.abs()).view_as(views)
