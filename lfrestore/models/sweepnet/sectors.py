"""Any grid of views as 3x3 sectors. A sector's mean has less noise than a view, and some sectors see past an edge."""

import math

import torch
from torch import Tensor

from ...ops import warp_to_center

SECTORS = 9

_PADDING = 16
_VALUES_AT_ONCE = {"cpu": 2**20, "cuda": 2**27}


def bands(count: int) -> list[range]:
    """Split an axis of `count` views into those before, around and after the centre. An empty side copies another."""
    centre = count // 2
    inner = centre // 3
    before, middle, after = (
        range(centre - inner),
        range(centre - inner, centre + inner + 1),
        range(centre + inner + 1, count),
    )
    return [before or middle, middle, after or before or middle]


def sector_steps(grid: tuple[int, int], device: torch.device) -> Tensor:
    """Return each sector's mean distance from the centre view in view steps, as (9, 2): down and across."""
    down, across = ([sum(band) / len(band) - count // 2 for band in bands(count)] for count in grid)
    return torch.tensor([[y, x] for y in down for x in across], device=device)


def swept_differences(grey: Tensor, candidates: Tensor) -> Tensor:
    """Refocus each sector of (B, U, V, H, W) views at (B, D) disparities, and subtract the centre view.

    Views are shifted in the Fourier domain. Interpolation would smooth noise more at some shifts than at others, and
    those would seem to match best.

    Returns:
        (B·D, 9, H, W), with channels last in memory.
    """
    from scipy.fft import next_fast_len  # Slow to import, and other models do without it.

    batch, rows, columns, height, width = grey.shape
    size = [next_fast_len(length + _PADDING, real=True) for length in (height, width)]
    spectra = torch.fft.rfft2(_periodic(_periodic(grey, size[1]).mT, size[0]).mT)
    down = torch.fft.fftfreq(size[0], device=grey.device)[:, None]
    across = torch.fft.rfftfreq(size[1], device=grey.device)[None]
    # The highest frequencies are mostly aliases, and ring when they are shifted.
    spectra = spectra * ((1 - (2 * down) ** 6) * (1 - (2 * across) ** 6))
    centre = spectra[:, None, None, rows // 2, columns // 2]

    result = grey.new_empty(batch, candidates.shape[1], height, width, SECTORS)
    at_once = max(1, _VALUES_AT_ONCE.get(grey.device.type, 2**22) // (3 * spectra[:, 0].numel()))
    for some, place in zip(candidates.split(at_once, 1), result.split(at_once, 1), strict=True):
        by_row = _shifted_means(spectra[:, None], some, down, 2)
        sectors = _shifted_means(by_row, some, across, 3).flatten(2, 3).sub_(centre)
        images = torch.fft.irfft2(sectors, size)[..., :height, :width]
        place.copy_(images.movedim(2, -1))
    return result.flatten(0, 1).movedim(-1, 1)


def _periodic(x: Tensor, length: int) -> Tensor:
    """Extend each row to `length` by fading from its last pixel to its first. A jump there would ring."""
    fade = 0.5 - 0.5 * torch.linspace(0, math.pi, length - x.shape[-1], device=x.device).cos()
    return torch.cat([x, x[..., -1:].lerp(x[..., :1], fade)], -1)


def _shifted_means(spectra: Tensor, candidates: Tensor, frequencies: Tensor, dim: int) -> Tensor:
    """Shift (B, 1 or D, U, V, H, W) `spectra` by each view's parallax along `dim`, and average that axis's bands."""
    count = spectra.shape[dim]
    steps = torch.arange(count, device=spectra.device) - count // 2
    angles = (-2 * math.pi * steps[:, None, None] * candidates)[..., None, None, None] * frequencies
    phases = torch.polar(torch.ones_like(angles), angles)
    shape = [*candidates.shape, *spectra.shape[2:]]
    shape[dim] = 3
    means = spectra.new_empty(shape)
    for mean, band in zip(means.unbind(dim), bands(count), strict=True):
        weights = phases[band.start : band.stop] / len(band)
        torch.mul(spectra.select(dim, band[0]), weights[0], out=mean)
        for view, weight in zip(band[1:], weights[1:], strict=True):
            mean.addcmul_(spectra.select(dim, view), weight)
    return means


def aligned_sectors(x: Tensor, disparity: Tensor) -> Tensor:
    """Warp (B, U, V, C, H, W) views by a (B, H, W) `disparity`, and return the sectors' (B, 9, C, H, W) means."""
    x = warp_to_center(x, disparity)
    for dim in (1, 2):
        x = torch.stack([x.narrow(dim, band.start, len(band)).mean(dim) for band in bands(x.shape[dim])], dim)
    return x.flatten(1, 2)
