"""What a Bayer sensor and its decoder add to a light field: correlated noise, hot pixels and jagged edges."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..utils.random import BatchRandom

_AXES = (1, 2, 4, 5)
_MID_GREY = 0.218  # In linear light.


def sensor_noise(views: Tensor, random: BatchRandom, level: Tensor, defects: Tensor) -> Tensor:
    """Add shot and read noise in linear light, and hot and dead pixels, as they are after demosaicing and resampling.

    `views` is (B, U, V, 3, H, W). For each scene, `level` is the noise's standard deviation at mid grey, and `defects`
    the share of the sensor's pixels that are hot or dead.
    """
    each = (1,) * 5
    gamma = random.uniform(1.6, 2.4, *each)
    linear = views.clamp(min=0) ** gamma
    # Behind lenslets, the sensor's neighbouring pixels belong to neighbouring views. In an array, to one view.
    lenslets = random.chance(0.7, *each)
    white, rank, strength, *phases = random.noise_like(views[:, :, :, :1].expand(-1, -1, -1, 5, -1, -1)).split(1, 3)
    rank, defects = torch.special.ndtr(rank), defects.view(-1, *each)
    hot = (rank < defects) * (strength - 2.6).exp() - (rank > 1 - defects / 8) * linear.mean(3, keepdim=True)

    bayer = _bayer_mask(lenslets, phases[0][:, :1, :1] > 0, phases[1][:, :1, :1] > 0, views.shape)
    demosaic = [0.5 * lenslets] * 2 + [0.5 * ~lenslets] * 2
    # Hexagonal lenslets are resampled along rows, which are columns when the camera is held upright.
    upright = random.chance(0.25, *each)
    along, between = random.uniform(-0.05, 0.35, *each).clamp(min=0), random.uniform(-0.2, 0.2, *each).clamp(min=0)
    resample = [random.uniform(-0.2, 0.35, *each) * lenslets] * 2
    resample += [torch.where(upright, along, between), torch.where(upright, between, along)]
    # Demosaicing shares detail between the colours, and decoders often remove colour noise.
    grey = random.uniform(0, 1, *each)
    balance = (0.2 * random.normal(1, 1, 3, 1, 1)).exp()
    noise, hot = (_spread(_spread(raw * bayer, demosaic).lerp(raw, grey), resample) * balance for raw in (white, hot))

    read = random.log_uniform(0.003, 0.3, *each)
    deviation = level.view(-1, *each) * (read + (1 - read) * linear / _MID_GREY).sqrt()
    noise = noise / noise.square().mean((1, 2, 3, 4, 5), keepdim=True).sqrt()
    noisy = (linear + noise * deviation + hot).clamp(0, 1) ** (1 / gamma)
    jag = random.uniform(-0.3, 0.3, *each) * random.chance(0.4, *each) * lenslets
    return _jagged(_jagged(noisy, jag * ~upright).mT, jag * upright).mT.clamp(0, 1)


def _bayer_mask(lenslets: Tensor, odd_row: Tensor, odd_column: Tensor, shape: torch.Size) -> Tensor:
    """Give the weight of each pixel in each colour. Each lenslet falls on the pattern with its own phase."""
    u, v, h, w = (torch.arange(shape[dim], device=lenslets.device).view(-1, *[1] * (5 - dim)) % 2 == 1 for dim in _AXES)
    row, column = torch.where(lenslets, u ^ odd_row, h), torch.where(lenslets, v ^ odd_column, w)
    return torch.cat([1.0 * (row & column), 0.5 * (row ^ column), 1.0 * ~(row | column)], 3)


def _spread(x: Tensor, weights: list[Tensor]) -> Tensor:
    """Filter by (weight, 1, weight) along U, V, H and W."""
    for dim, weight in zip(_AXES, weights, strict=True):
        padded = F.pad(x, (0, 0) * (5 - dim) + (1, 1))
        x = torch.addcmul(x, padded.narrow(dim, 0, x.shape[dim]) + padded.narrow(dim, 2, x.shape[dim]), weight)
    return x


def _jagged(views: Tensor, shift: Tensor) -> Tensor:
    """Move even and odd rows in opposite directions by a fraction of a pixel."""
    padded = torch.cat([views[..., :1], views, views[..., -1:]], -1)
    direction = torch.arange(views.shape[-2], device=views.device)[:, None] % 2 - 0.5
    return torch.addcmul(views, padded[..., 2:] - padded[..., :-2], shift * direction)
