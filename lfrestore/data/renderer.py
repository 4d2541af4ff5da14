"""Synthetic light fields with exact disparity: textured, slanted planes that hide one another.

Each layer is painted once as the centre view sees it. Its disparity is linear in the pixel's position, so every
other view is an affine image of that painting, and the disparity in every view has a closed form.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import rgb_to_luma
from .textures import texture_bank

_OVERSAMPLING = 2  # Paintings are finer than the views, so that bilinear sampling blurs all views alike.
_OUTLINE_DETAIL = 16


@dataclass(frozen=True)
class SceneSettings:
    """What scenes hold.

    Attributes:
        layers: the background and the shapes in front of it.
        disparity: the range of each scene's bound on disparity, in pixels per view step. Low bounds are likelier.
        camera_jitter: the largest standard deviation of a camera's position, in view steps. Half the scenes have it.
        lighting: the largest standard deviation of a layer's brightness from one view to the next.
    """

    layers: int = 4
    disparity: tuple[float, float] = (1.0, 4.0)
    camera_jitter: float = 0.0
    lighting: float = 0.0

    def __post_init__(self) -> None:
        if self.layers < 1 or not 0 < self.disparity[0] <= self.disparity[1]:
            raise ValueError(f"expected one layer or more and a positive, rising disparity range, got {self}")


class Scenes(NamedTuple):
    """`views` is (B, U, V, C, H, W) in [0, 1], and `disparity` is (B, U, V, H, W): that of every view."""

    views: Tensor
    disparity: Tensor

    @property
    def center_disparity(self) -> Tensor:
        """(B, H, W), as the ops take it."""
        return self.disparity[:, self.disparity.shape[1] // 2, self.disparity.shape[2] // 2]


class Dice:
    """Seeded random tensors. They are drawn on the CPU, so that a seed gives the same scene on every device."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self.generator, self.device = torch.Generator().manual_seed(seed), device

    def sent(self, values: Tensor) -> Tensor:
        # CUDA stages the values before it returns; MPS would read them after they are freed.
        return values.to(self.device, non_blocking=self.device.type == "cuda")

    def uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.sent(low + (high - low) * torch.rand(shape, generator=self.generator))

    def log_uniform(self, low: float, high: float, *shape: int) -> Tensor:
        return self.uniform(math.log(low), math.log(high), *shape).exp()

    def normal(self, *shape: int) -> Tensor:
        return self.sent(torch.randn(shape, generator=self.generator))

    def chance(self, probability: float, *shape: int) -> Tensor:
        return self.uniform(0, 1, *shape) < probability


@torch.no_grad()
def render_scenes(
    count: int = 1,
    grid: tuple[int, int] = (5, 5),
    size: tuple[int, int] = (128, 128),
    *,
    seed: int = 0,
    textures: Tensor | None = None,
    settings: SceneSettings | None = None,
    luma: bool = False,
    device: torch.device | str | None = None,
) -> Scenes:
    """Render `count` scenes of `grid` views, each of `size` pixels, in RGB or as `luma`.

    `textures` is a `texture_bank`; by default one is drawn from `seed`. The device defaults to the textures'.

    >>> scenes = render_scenes(2, (3, 5), (24, 32), textures=texture_bank(2))
    >>> scenes.views.shape, scenes.disparity.shape
    (torch.Size([2, 3, 5, 3, 24, 32]), torch.Size([2, 3, 5, 24, 32]))
    """
    settings = settings or SceneSettings()
    textures = (texture_bank(10, seed=seed) if textures is None else textures).to(device)
    dice = Dice(seed, textures.device)
    paintings = _paint(dice, textures, count * settings.layers, size, luma).unflatten(0, (settings.layers, count))
    planes = _planes(dice, count, size, settings)
    step_y, step_x = _camera_positions(dice, count, grid, settings.camera_jitter)
    ys = torch.arange(size[0], device=dice.device)[:, None] - (size[0] - 1) / 2
    xs = torch.arange(size[1], device=dice.device) - (size[1] - 1) / 2
    positions = torch.stack(torch.broadcast_tensors(xs * (2 / size[1]), ys * (2 / size[0])), -1)
    steps = torch.stack([step_x * (2 / size[1]), step_y * (2 / size[0])], -1)

    for layer, (painting, plane) in enumerate(zip(paintings, planes, strict=True)):
        offset, slant_y, slant_x = plane.T[..., None, None, None]
        foreshortening = 1 - slant_y * step_y - slant_x * step_x
        disparity = (offset + slant_y * ys) / foreshortening + slant_x * xs / foreshortening  # (B, U·V, H, W)
        seen = torch.addcmul(positions, disparity[..., None], steps).flatten(1, 2)
        sampled = F.grid_sample(painting, seen, padding_mode="reflection", align_corners=False)
        sampled = sampled.unflatten(2, (-1, size[0]))
        shine = dice.normal(2, count, 1, 1, 1) * dice.uniform(0, 1, count, 1, 1, 1) ** 2 * settings.lighting
        color = sampled[:, :-1] * (1 + shine[0] * step_y + shine[1] * step_x)[:, None]
        if layer == 0:
            views, nearest = color, disparity
            continue
        # Where two planes cut through each other, the crease is softened over about a pixel.
        crease = (slant_y.abs() + slant_x.abs() + planes[0, :, 1:].abs().sum(1)[:, None, None, None]).clamp(min=1e-6)
        coverage = torch.minimum(sampled[:, -1], (disparity - nearest) / crease).add_(0.5).clamp_(0, 1)
        views = views.lerp_(color, coverage[:, None])
        nearest = torch.where(coverage > 0.5, disparity, nearest)

    views = views.clamp_(0, 1).transpose(1, 2).unflatten(1, grid).contiguous()
    return Scenes(views, nearest.unflatten(1, grid))


def _planes(dice: Dice, count: int, size: tuple[int, int], settings: SceneSettings) -> Tensor:
    """(layers, B, 3): the disparity at the frame's middle, far to near, and its change per pixel down and across."""
    low, high = settings.disparity
    limit = low * (high / low) ** (dice.uniform(0, 1, count) ** 2)
    offset = dice.uniform(-1, 1, settings.layers, count).sort(0).values
    # Some scenes are shallow, wherever they lie in the range.
    offset = offset.lerp(offset.mean(0), dice.uniform(-1, 1, count).clamp(min=0))
    # The slant uses some of the room that the offset leaves, so the limit holds in the frame's corners too.
    room = (1 - offset.abs()) * dice.uniform(0, 1, settings.layers, count) ** 2
    slants = [dice.uniform(-1, 1, settings.layers, count) * room / max(length, 32) for length in size]
    planes = torch.stack([offset, *slants], -1) * limit[:, None]
    planes[..., 1:].clamp_(-0.03, 0.03)  # A steeper plane would turn its back on the outer views of a wide grid.
    return planes


def _camera_positions(dice: Dice, count: int, grid: tuple[int, int], jitter: float) -> tuple[Tensor, Tensor]:
    """Each view's distance from the centre view, down and across, as (B, U·V, 1, 1)."""
    steps = torch.stack(torch.meshgrid(*(torch.arange(n, device=dice.device) - n // 2 for n in grid), indexing="ij"))
    errors = dice.normal(2, count, *grid) * dice.uniform(-jitter, jitter, count, 1, 1).clamp(min=0)
    errors[..., grid[0] // 2, grid[1] // 2] = 0
    down, across = (steps[:, None] + errors).flatten(2)[..., None, None]
    return down, across


def _paint(dice: Dice, textures: Tensor, count: int, size: tuple[int, int], luma: bool) -> Tensor:
    """(count, C + 1, 2H, 2W): colours, then the distance to the outline in pixels, which is positive inside it."""
    fine = (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING)
    surface, overlay = (_texture(dice, textures, count, fine, luma) for _ in range(2))
    mean = surface.mean((2, 3), keepdim=True)
    contrast = dice.uniform(0, 1.8, count, 1, 1, 1).clamp(0.02, 1.1)
    grain = dice.uniform(-0.6, 0.4, count, 1, 1, 1).clamp(min=0)
    color = mean + (surface - mean) * contrast + (overlay - overlay.mean((2, 3), keepdim=True)) * grain
    shading = 1 + _smooth_noise(dice, count, fine) * dice.uniform(0, 0.25, count, 1, 1, 1)
    color = (color * shading + 0.08 * dice.normal(count, 1, 1, 1)).clamp_(0, 1)
    if luma:
        color = rgb_to_luma(color)
    return torch.cat([color, _outline(dice, count, fine)], 1)


def _texture(dice: Dice, textures: Tensor, count: int, fine: tuple[int, int], luma: bool) -> Tensor:
    """Textures turned, stretched and magnified at random. The larger magnifications stand in for defocus."""
    chosen = textures[dice.uniform(0, len(textures), count).long().clamp(max=len(textures) - 1)]
    if luma:
        chosen = chosen.mean(1, keepdim=True)
    # Many real surfaces are upright or nearly so.
    angle = dice.uniform(-math.pi, math.pi, count)
    angle = torch.where(dice.chance(0.4, count), (angle / (math.pi / 2)).round() * (math.pi / 2) + angle / 40, angle)
    zoom = 0.75 * 4 ** (dice.uniform(0, 1, count, 1, 1) ** 3) * dice.log_uniform(1, 1.3, count, 2, 1)
    extent = dice.sent(torch.tensor(fine[::-1])) / (_OVERSAMPLING * textures.shape[-1])
    turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], -1).view(count, 2, 2)
    transform = turn / zoom * extent
    ys, xs = ((2 * torch.arange(length, device=dice.device) + 1) / length - 1 for length in fine)
    origin = dice.uniform(-0.7, 0.7, count, 1, 1, 2)
    seen = origin + ys[:, None, None] * transform[:, None, None, :, 1] + xs[:, None] * transform[:, None, None, :, 0]
    return F.grid_sample(chosen, seen, mode="bicubic", padding_mode="reflection", align_corners=False)


def _smooth_noise(dice: Dice, count: int, fine: tuple[int, int], cells: int = 3) -> Tensor:
    """(count, 1, 2H, 2W), a few smooth hills across the frame, as a sum of products of waves."""
    waves = []
    for length in fine:
        phase = torch.arange(length, device=dice.device) * (2 * math.pi / max(fine))
        waves.append(
            (phase * dice.uniform(0, cells / 2, count, 6, 1) + dice.uniform(0, 2 * math.pi, count, 6, 1)).cos()
        )
    return (waves[0].mT @ waves[1])[:, None]


def _outline(dice: Dice, count: int, fine: tuple[int, int]) -> Tensor:
    """Blobs, polygons, and thin bands along the edges of either."""
    roughness = dice.uniform(-0.2, 0.3, count, 1, 1, 1).clamp(min=0)
    hills = _smooth_noise(dice, count, fine) + roughness * _smooth_noise(dice, count, fine, _OUTLINE_DETAIL)
    hills = hills - dice.uniform(0, 1.2, count, 1, 1, 1)
    steepness = torch.hypot(*torch.gradient(hills, dim=(2, 3))) * _OVERSAMPLING
    blob = hills / steepness.clamp(min=1e-3)

    ys, xs = ((torch.arange(length, device=dice.device) - length / 2) / _OVERSAMPLING for length in fine)
    extent = max(fine) / _OVERSAMPLING
    angle = torch.arange(4, device=dice.device).view(4, 1, 1) * (math.pi / 2) + 0.25 * dice.normal(count, 4, 1, 1)
    angle = angle + dice.uniform(0, math.pi, count, 1, 1, 1)
    centre_y, centre_x = dice.uniform(-0.5, 0.5, 2, count, 1, 1, 1) * extent
    sides = dice.log_uniform(0.08, 0.8, count, 4, 1, 1) * extent - angle.sin() * (ys[:, None] - centre_y)
    polygon = (sides - angle.cos() * (xs - centre_x)).amin(1, keepdim=True)

    distance = torch.where(dice.chance(0.5, count, 1, 1, 1), blob, polygon)
    band = dice.log_uniform(0.8, 6, count, 1, 1, 1) - distance.abs()
    distance = torch.where(dice.chance(0.25, count, 1, 1, 1), band, distance)
    edge_width = 1.2 * 2.5 ** (dice.uniform(0, 1, count, 1, 1, 1) ** 3)
    return (distance / edge_width).clamp_(-4, 4)
