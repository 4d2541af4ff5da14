"""Synthetic light fields with exact disparity: textured, slanted or curved surfaces that hide one another.

Each layer is painted once as the centre view sees it. Its disparity is at most quadratic in the pixel's position, so
the disparity in every other view, and with it the place where that view meets the painting, has a closed form.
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
        curved: the share of surfaces that are bowls, domes or saddles.
        glossy: the share of surfaces with a highlight, which slides over them as the viewpoint moves.
        faint: the share of surfaces whose texture is barely visible.
    """

    layers: int = 4
    disparity: tuple[float, float] = (1.0, 4.0)
    camera_jitter: float = 0.0
    lighting: float = 0.0
    curved: float = 0.0
    glossy: float = 0.0
    faint: float = 0.0

    def __post_init__(self) -> None:
        if self.layers < 1 or not 0 < self.disparity[0] <= self.disparity[1]:
            raise ValueError(f"expected one layer or more and a positive, rising disparity range, got {self}")
        if not all(0 <= share <= 1 for share in (self.curved, self.glossy, self.faint)):
            raise ValueError(f"curved, glossy and faint are shares from 0 to 1, got {self}")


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
    paintings = _paint(dice, textures, count * settings.layers, size, luma, settings.faint)
    paintings = paintings.unflatten(0, (settings.layers, count))
    surfaces = _surfaces(dice, count, size, settings)
    step_y, step_x = _camera_positions(dice, count, grid, settings.camera_jitter)
    ys = torch.arange(size[0], device=dice.device)[:, None] - (size[0] - 1) / 2
    xs = torch.arange(size[1], device=dice.device) - (size[1] - 1) / 2
    positions = torch.stack(torch.broadcast_tensors(xs * (2 / size[1]), ys * (2 / size[0])), -1)
    steps = torch.stack([step_x * (2 / size[1]), step_y * (2 / size[0])], -1)

    for layer, (painting, surface) in enumerate(zip(paintings, surfaces, strict=True)):
        offset, slant_y, slant_x, bend_y, bend_x = surface.T[..., None, None, None]
        # d = surface(pixel + d·step) is a quadratic in d. This form of its root holds for a plane too.
        in_centre = (offset + (slant_y + bend_y * ys) * ys) + (slant_x + bend_x * xs) * xs
        half_b = (0.5 - (slant_y / 2 + bend_y * ys) * step_y) - (slant_x / 2 + bend_x * xs) * step_x
        root = torch.addcmul(half_b.square(), bend_y * step_y**2 + bend_x * step_x**2, in_centre, value=-1)
        disparity = in_centre / root.clamp_(min=1e-4).sqrt_().add_(half_b)  # (B, U·V, H, W)
        seen = torch.addcmul(positions, disparity[..., None], steps).flatten(1, 2)
        sampled = F.grid_sample(painting, seen, padding_mode="reflection", align_corners=False)
        sampled = sampled.unflatten(2, (-1, size[0]))
        shine = dice.normal(2, count, 1, 1, 1) * dice.uniform(0, 1, count, 1, 1, 1) ** 2 * settings.lighting
        color = sampled[:, :-1] * (1 + shine[0] * step_y + shine[1] * step_x)[:, None]
        if settings.glossy:
            color += _highlight(dice, settings.glossy, offset, (ys, xs), (step_y, step_x))[:, None]
        if layer == 0:
            views, nearest = color, disparity
            continue
        # Where two planes cut through each other, the crease is softened over about a pixel.
        crease = slant_y.abs() + slant_x.abs() + surfaces[0, :, 1:3].abs().sum(1)[:, None, None, None]
        crease = crease.clamp(min=1e-6)
        coverage = torch.minimum(sampled[:, -1], (disparity - nearest) / crease).add_(0.5).clamp_(0, 1)
        views = views.lerp_(color, coverage[:, None])
        nearest = torch.where(coverage > 0.5, disparity, nearest)

    views = views.clamp_(0, 1).transpose(1, 2).unflatten(1, grid).contiguous()
    return Scenes(views, nearest.unflatten(1, grid))


def _surfaces(dice: Dice, count: int, size: tuple[int, int], settings: SceneSettings) -> Tensor:
    """(layers, B, 5): the disparity at the frame's middle, far to near, then its factors of y, x, y² and x²."""
    low, high = settings.disparity
    limit = low * (high / low) ** (dice.uniform(0, 1, count) ** 2)
    offset = dice.uniform(-1, 1, settings.layers, count).sort(0).values
    # Some scenes are shallow, wherever they lie in the range.
    offset = offset.lerp(offset.mean(0), dice.uniform(-1, 1, count).clamp(min=0))
    # The slant uses some of the room that the offset leaves, so the limit holds in the frame's corners too.
    room = (1 - offset.abs()) * dice.uniform(0, 1, settings.layers, count) ** 2
    slants = [dice.uniform(-1, 1, settings.layers, count) * room / max(length, 32) for length in size]
    # A steeper surface would turn its back on the outer views of a wide grid.
    slants = [(slant * limit).clamp(-0.03, 0.03) for slant in slants]
    bends = [torch.zeros_like(offset)] * 2
    if settings.curved:
        left = (1 - offset.abs() - room) * limit * dice.chance(settings.curved, settings.layers, count)
        bends = [
            dice.uniform(-1, 1, settings.layers, count) * (2 * left / length**2).clamp(max=0.03 / length)
            for length in size
        ]
    return torch.stack([offset * limit, *slants, *bends], -1)


def _highlight(
    dice: Dice, share: float, disparity: Tensor, pixels: tuple[Tensor, Tensor], steps: tuple[Tensor, Tensor]
) -> Tensor:
    """(B, U·V, H, W): a soft spot of light, at another disparity than the surface that shows it."""
    shape = disparity.shape
    apparent = disparity + 0.4 * dice.normal(*shape)
    glow = dice.uniform(0, 0.7, *shape) ** 2 * dice.chance(share, *shape)
    radius = dice.log_uniform(1.5, 16, *shape)
    for along, step in zip(pixels, steps, strict=True):
        distance = along + apparent * step - dice.uniform(-0.5, 0.5, *shape) * len(along)
        glow = glow * (-0.5 * (distance / (radius * dice.log_uniform(0.5, 2, *shape))) ** 2).clamp(min=-20).exp()
    return glow


def _camera_positions(dice: Dice, count: int, grid: tuple[int, int], jitter: float) -> tuple[Tensor, Tensor]:
    """Each view's distance from the centre view, down and across, as (B, U·V, 1, 1)."""
    steps = torch.stack(torch.meshgrid(*(torch.arange(n, device=dice.device) - n // 2 for n in grid), indexing="ij"))
    errors = dice.normal(2, count, *grid) * dice.uniform(-jitter, jitter, count, 1, 1).clamp(min=0)
    errors[..., grid[0] // 2, grid[1] // 2] = 0
    down, across = (steps[:, None] + errors).flatten(2)[..., None, None]
    return down, across


def _paint(dice: Dice, textures: Tensor, count: int, size: tuple[int, int], luma: bool, faint: float) -> Tensor:
    """(count, C + 1, 2H, 2W): colours, then the distance to the outline in pixels, which is positive inside it."""
    fine = (size[0] * _OVERSAMPLING, size[1] * _OVERSAMPLING)
    surface, overlay = (_texture(dice, textures, count, fine, luma) for _ in range(2))
    mean = surface.mean((2, 3), keepdim=True)
    contrast = dice.uniform(0, 1.8, count, 1, 1, 1).clamp(0.02, 1.1)
    grain = dice.uniform(-0.6, 0.4, count, 1, 1, 1).clamp(min=0)
    color = mean + (surface - mean) * contrast + (overlay - overlay.mean((2, 3), keepdim=True)) * grain
    color = color * (1 + _smooth_noise(dice, count, fine) * dice.uniform(0, 0.25, count, 1, 1, 1))
    if faint:
        kept = torch.where(dice.chance(faint, count, 1, 1, 1), dice.log_uniform(0.015, 0.3, count, 1, 1, 1), 1)
        color = (mean * dice.uniform(0.4, 1, count, 1, 1, 1)).lerp(color, kept)
    color = (color + 0.08 * dice.normal(count, 1, 1, 1)).clamp_(0, 1)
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
