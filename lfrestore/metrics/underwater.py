"""Scores for underwater views that need no reference. Public versions of each differ; docs/underwater.md has ours."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightFieldLike
from ..ops.color import as_rgb, rgb_to_grey, rgb_to_lab
from ..ops.tensors import trimmed_range
from ..utils.paths import PathLike
from .fog import FogModel, blocks, opponents
from .full_reference import Reduction, score_views

_BLOCK, _CONTRAST_BLOCK = 8, 64
_PLIP_RANGE = 1026


def uiqm(views: LightFieldLike, *, reduction: Reduction = "mean") -> Tensor:
    """Compute UIQM (Panetta, Gao and Agaian, 2016), from colourfulness, sharpness and contrast. Higher is better.

    `views` is a light field or (..., C, H, W) in [0, 1], and `reduction` is as in `psnr`.

    Raises:
        ValueError: if the views are smaller than 8x8 pixels, or are on another scale.

    Example:
        >>> uiqm(torch.full((3, 16, 16), 0.5))
        tensor(0.)
    """

    def score(x: Tensor) -> Tensor:
        x = _levels(x, _BLOCK, "UIQM")
        return 0.0282 * _colorfulness(x) + 0.2953 * _sharpness(x) + 3.5753 * _contrast(x)

    return score_views([views], False, reduction, score)


def uciqe(views: LightFieldLike, *, reduction: Reduction = "mean") -> Tensor:
    """Compute UCIQE (Yang and Sowmya, 2015), from the spread of chroma, contrast and saturation. Higher is better.

    `views` is a light field or (..., C, H, W) in [0, 1], and `reduction` is as in `psnr`.

    Raises:
        ValueError: if the values are on another scale.

    Example:
        >>> uciqe(torch.eye(16).expand(3, 16, 16)).round(decimals=2)
        tensor(0.2700)
    """

    def score(x: Tensor) -> Tensor:
        lightness, a, b = (rgb_to_lab(as_rgb(x).clamp(0, 1)) / 100).flatten(2).unbind(1)
        chroma, (darkest, brightest) = torch.hypot(a, b), trimmed_range(lightness, 100)
        saturation = chroma / torch.hypot(chroma, lightness).clamp(min=1e-3)
        contrast = brightest - darkest
        return 0.4680 * chroma.std(1, correction=0) + 0.2745 * contrast + 0.2576 * saturation.mean(1)

    return score_views([views], False, reduction, score)


def ccf(views: LightFieldLike, fade: PathLike | FogModel, *, reduction: Reduction = "mean") -> Tensor:
    """Compute CCF (Wang et al., 2018), from colourfulness, contrast and fog, as its authors' code does.

    Args:
        views: a light field or (..., C, H, W) in [0, 1]. Higher scores are better.
        fade: the folder of FADE's release, whose two `.mat` files describe clear and foggy photographs.
        reduction: as in `psnr`.

    Raises:
        ValueError: if the views are smaller than 64x64 pixels, or are on another scale.
        FileNotFoundError: if `fade` lacks one of the files.

    Example:
        >>> ccf(torch.rand(3, 64, 64), "FADE_release")  # doctest: +SKIP
    """
    model = fade if isinstance(fade, FogModel) else FogModel(fade)

    def score(x: Tensor) -> Tensor:
        x = _levels(x, _CONTRAST_BLOCK, "CCF")
        logs = (x + 1e-5).log()
        # The variance of the columns' variances is theirs, and every published figure has it.
        colorfulness = opponents(logs).var(2).var(2).sum(1).sqrt() * (1000 / 85.59)
        return 0.17593 * colorfulness + 0.61759 * _rms_contrast(x) + 0.33988 * (10 - model.density(x))

    return score_views([views], False, reduction, score)


def _levels(x: Tensor, side: int, name: str) -> Tensor:
    if min(x.shape[-2:]) < side:
        raise ValueError(f"{name} needs views of {side}x{side} pixels or more, got {x.shape[-2]}x{x.shape[-1]}")
    return (255 * as_rgb(x).clamp(0, 1)).round()


def _colorfulness(x: Tensor) -> Tensor:
    ordered = opponents(x).flatten(2).sort().values
    count = ordered.shape[2]
    mean = ordered[..., -(-count // 10) : count - count // 10].mean(2, keepdim=True)
    return -0.0268 * mean.square().sum((1, 2)).sqrt() + 0.1586 * (ordered - mean).square().mean(2).sum(1).sqrt()


def _sharpness(x: Tensor) -> Tensor:
    padded = F.pad(x, [1] * 4, mode="replicate")
    down, across = padded[..., 2:, :] - padded[..., :-2, :], padded[..., 2:] - padded[..., :-2]
    sobel = torch.hypot(
        down[..., 2:] + 2 * down[..., 1:-1] + down[..., :-2],
        across[..., 2:, :] + 2 * across[..., 1:-1, :] + across[..., :-2, :],
    )
    low, high = blocks((x * sobel / sobel.amax((2, 3), keepdim=True).clamp(min=1)).clamp(min=1), _BLOCK).aminmax(dim=-1)
    return rgb_to_grey(2 * (high / low).log().mean(2)[..., None, None]).flatten()


def _contrast(x: Tensor) -> Tensor:
    low, high = blocks(rgb_to_grey(x), _BLOCK).aminmax(dim=-1)
    difference, total = _PLIP_RANGE * (high - low) / (_PLIP_RANGE - low), high + low - high * low / _PLIP_RANGE
    ratio = difference / total.clamp(min=1e-6)
    return -torch.xlogy(ratio, ratio).mean((1, 2))


def _rms_contrast(x: Tensor) -> Tensor:
    """Compute the mean RMS contrast of blocks.

    Their code leaves out blocks with no Canny edges. MATLAB sets those thresholds by each block's own gradients, so
    that takes only blocks with next to no contrast, and we take all.
    """
    return blocks(rgb_to_grey(x).round(), _CONTRAST_BLOCK).std(3, correction=0).mean((1, 2))
