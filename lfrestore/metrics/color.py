"""Colour difference."""

import math

import torch
from torch import Tensor

from ..lightfield import LightFieldLike
from ..ops.color import as_rgb, rgb_to_lab
from .full_reference import Reduction, score_views


def delta_e(restored: LightFieldLike, reference: LightFieldLike, *, reduction: Reduction = "mean") -> Tensor:
    """Compute the mean CIEDE2000 colour difference of each view, for sRGB under D65. Lower is better.

    The arguments, result and errors are those of `psnr`.

    Example:
        >>> delta_e(torch.zeros(3, 4, 5), torch.ones(3, 4, 5)).round()
        tensor(100.)
    """

    def score(x: Tensor, y: Tensor) -> Tensor:
        return _ciede2000(*(rgb_to_lab(as_rgb(views)) for views in (x, y))).mean((1, 2))

    return score_views([restored, reference], False, reduction, score)


def _ciede2000(first: Tensor, second: Tensor) -> Tensor:
    """Return the (N, H, W) difference between two (N, 3, H, W) CIELAB images."""

    def vividness(chroma: Tensor) -> Tensor:
        return (chroma**7 / (chroma**7 + 25**7)).sqrt()

    lightness, a, b = torch.stack([first, second]).unbind(2)
    a = a * (1.5 - 0.5 * vividness(torch.hypot(a, b).mean(0)))
    chroma, hue = torch.hypot(a, b), torch.atan2(b, a)
    turn = (hue[1] - hue[0] + math.pi) % (2 * math.pi) - math.pi
    mean_hue, mean_chroma = (hue[0] + turn / 2) % (2 * math.pi), chroma.mean(0)
    waves = ((-0.17, 1, -30), (0.24, 2, 0), (0.32, 3, 6), (-0.20, 4, -63))
    hue_weight = 1 + sum(size * (count * mean_hue + math.radians(phase)).cos() for size, count, phase in waves)
    from_middle = (lightness.mean(0) - 50) ** 2
    in_lightness = (lightness[1] - lightness[0]) / (1 + 0.015 * from_middle / (20 + from_middle).sqrt())
    in_chroma = (chroma[1] - chroma[0]) / (1 + 0.045 * mean_chroma)
    in_hue = 2 * chroma.prod(0).sqrt() * (turn / 2).sin() / (1 + 0.015 * mean_chroma * hue_weight)
    blue = math.radians(60) * (-(((mean_hue.rad2deg() - 275) / 25) ** 2)).exp()
    rotation = -2 * vividness(mean_chroma) * blue.sin()
    return (in_lightness**2 + in_chroma**2 + in_hue**2 + rotation * in_chroma * in_hue).clamp(min=0).sqrt()
