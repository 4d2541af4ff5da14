"""What the centre view sees of each rendered surface: its colours and its outline."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import rgb_to_luma
from ...utils.random import BatchRandom

_OVERSAMPLING = 2  # Paintings are finer than the views, so that bilinear sampling blurs all views alike.
_OUTLINE_DETAIL = 16


def paint(
    random: BatchRandom, textures: Tensor, size: tuple[int, int], luma: bool, faint: float, lattices: float = 0.0
) -> Tensor:
    """(N, C + 1, 2H, 2W): colours, then the distance to the outline in pixels, which is positive inside it."""
    fine = (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING)
    surface, overlay = (_texture(random, textures, fine, luma) for _ in range(2))
    mean = surface.mean((2, 3), keepdim=True)
    contrast = random.uniform(0, 1.8, 1, 1, 1).clamp(0.02, 1.1)
    grain = random.uniform(-0.6, 0.4, 1, 1, 1).clamp(min=0)
    color = mean + (surface - mean) * contrast + (overlay - overlay.mean((2, 3), keepdim=True)) * grain
    color = color * (1 + _smooth_noise(random, fine) * random.uniform(0, 0.25, 1, 1, 1))
    if faint:
        kept = torch.where(random.chance(faint, 1, 1, 1), random.log_uniform(0.015, 0.3, 1, 1, 1), 1)
        color = (mean * random.uniform(0.4, 1, 1, 1, 1)).lerp(color, kept)
    color = (color + 0.08 * random.normal(1, 1, 1)).clamp_(0, 1)
    if luma:
        color = rgb_to_luma(color)
    return torch.cat([color, _outline(random, fine, lattices)], 1)


def _texture(random: BatchRandom, textures: Tensor, fine: tuple[int, int], luma: bool) -> Tensor:
    """Textures turned, stretched and magnified at random. The larger magnifications stand in for defocus."""
    chosen = textures[random.uniform(0, len(textures)).long().clamp(max=len(textures) - 1)]
    if luma:
        chosen = chosen.mean(1, keepdim=True)
    # Many real surfaces are upright or nearly so.
    angle = random.uniform(-math.pi, math.pi)
    angle = torch.where(random.chance(0.4), (angle / (math.pi / 2)).round() * (math.pi / 2) + angle / 40, angle)
    zoom = 0.75 * 4 ** (random.uniform(0, 1, 1, 1) ** 3) * random.log_uniform(1, 1.3, 2, 1)
    extent_y, extent_x = (length / (_OVERSAMPLING * textures.shape[-1]) for length in fine)
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).view(-1, 2, 2)
    transform = turn / zoom
    ys, xs = ((2 * torch.arange(length, device=random.device) + 1) / length - 1 for length in fine)
    origin = random.uniform(-0.7, 0.7, 1, 1, 2)
    seen = origin + (ys * extent_y)[:, None, None] * transform[:, None, None, :, 1]
    seen = seen + (xs * extent_x)[:, None] * transform[:, None, None, :, 0]
    return F.grid_sample(chosen, seen, mode="bicubic", padding_mode="reflection", align_corners=False)


def _smooth_noise(random: BatchRandom, fine: tuple[int, int], cells: int = 3) -> Tensor:
    """(N, 1, 2H, 2W), a few smooth hills across the frame, as a sum of products of waves."""
    waves = []
    for length in fine:
        phase = torch.arange(length, device=random.device) * (2 * math.pi / max(fine))
        waves.append((phase * random.uniform(0, cells / 2, 6, 1) + random.uniform(0, 2 * math.pi, 6, 1)).cos())
    return (waves[0].mT @ waves[1])[:, None]


def _outline(random: BatchRandom, fine: tuple[int, int], lattices: float) -> Tensor:
    """Blobs, polygons, thin bands along the edges of either, and lattices within either."""
    roughness = random.uniform(-0.2, 0.3, 1, 1, 1).clamp(min=0)
    hills = _smooth_noise(random, fine) + roughness * _smooth_noise(random, fine, _OUTLINE_DETAIL)
    hills = hills - random.uniform(0, 1.2, 1, 1, 1)
    steepness = torch.hypot(*torch.gradient(hills, dim=(2, 3))) * _OVERSAMPLING
    blob = hills / steepness.clamp(min=1e-3)

    ys, xs = ((torch.arange(length, device=random.device) - length / 2) / _OVERSAMPLING for length in fine)
    extent = max(fine) / _OVERSAMPLING
    angle = torch.arange(4, device=random.device).view(4, 1, 1) * (math.pi / 2) + 0.25 * random.normal(4, 1, 1)
    angle = angle + random.uniform(0, math.pi, 1, 1, 1)
    centre_y, centre_x = random.uniform(-0.5, 0.5, 2, 1, 1, 1).transpose(0, 1) * extent
    sides = random.log_uniform(0.08, 0.8, 4, 1, 1) * extent - angle.sin() * (ys[:, None] - centre_y)
    polygon = (sides - angle.cos() * (xs - centre_x)).amin(1, keepdim=True)

    distance = torch.where(random.chance(0.5, 1, 1, 1), blob, polygon)
    band = random.log_uniform(0.8, 6, 1, 1, 1) - distance.abs()
    distance = torch.where(random.chance(0.25, 1, 1, 1), band, distance)
    if lattices:
        bars = torch.minimum(_bars(random, ys, xs), torch.maximum(blob, polygon) + extent / 8)
        distance = torch.where(random.chance(lattices, 1, 1, 1), bars, distance)
    edge_width = 1.2 * 2.5 ** (random.uniform(0, 1, 1, 1, 1) ** 3)
    return (distance / edge_width).clamp_(-4, 4)


def _bars(random: BatchRandom, ys: Tensor, xs: Tensor) -> Tensor:
    """(N, 1, 2H, 2W): the distance into one set of parallel bars, or into two that cross."""
    angle = random.uniform(0, math.pi, 1, 1, 1) + random.uniform(0.7, 2.4, 2, 1, 1).cumsum(1)
    period = random.log_uniform(8, 40, 1, 1, 1) * random.log_uniform(0.7, 1.4, 2, 1, 1)
    along = angle.sin() * ys[:, None] + angle.cos() * xs + 2 * _smooth_noise(random, (len(ys), len(xs)))
    bars = period * random.uniform(0.05, 0.28, 1, 1, 1) - (along % period - period / 2).abs()
    return torch.where(random.chance(0.3, 1, 1, 1), bars[:, :1], bars.amax(1, keepdim=True))
