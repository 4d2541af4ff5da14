"""Synthetic light fields with exact disparity: textured, slanted or curved surfaces that hide one another.

Each layer is painted once as the centre view sees it. Its disparity is at most quadratic in the pixel's position, so
the disparity in every other view, and with it the place where that view meets the painting, has a closed form.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.tensors import center_view
from ...utils.random import BatchRandom
from .painting import paint
from .textures import texture_bank


@dataclass(frozen=True)
class SceneSettings:
    """Say what rendered scenes hold.

    Attributes:
        layers: the background and the shapes in front of it.
        disparity: the range of each scene's bound on disparity, in pixels per view step. Low bounds are likelier.
        camera_jitter: the largest standard deviation of a camera's position, in view steps. Half the scenes have it.
        lighting: the largest standard deviation of a layer's brightness from one view to the next.
        curved: the share of surfaces that are bowls, domes or saddles.
        glossy: the share of surfaces with a highlight, which slides over them as the viewpoint moves.
        faint: the share of surfaces whose texture is barely visible.
        lattices: the share of shapes that are fences or nets, through which the scene behind shows.
    """

    layers: int = 4
    disparity: tuple[float, float] = (1.0, 4.0)
    camera_jitter: float = 0.0
    lighting: float = 0.0
    curved: float = 0.0
    glossy: float = 0.0
    faint: float = 0.0
    lattices: float = 0.0

    def __post_init__(self) -> None:
        if self.layers < 1 or not 0 < self.disparity[0] <= self.disparity[1]:
            raise ValueError(f"expected one layer or more and a positive, rising disparity range, got {self}")
        if not all(0 <= share <= 1 for share in (self.curved, self.glossy, self.faint, self.lattices)):
            raise ValueError(f"curved, glossy, faint and lattices are shares from 0 to 1, got {self}")


class Scenes(NamedTuple):
    """Hold a batch of rendered scenes.

    Attributes:
        views: (B, U, V, C, H, W), in [0, 1].
        disparity: (B, U, V, H, W), for every view.
    """

    views: Tensor
    disparity: Tensor

    @property
    def center_disparity(self) -> Tensor:
        """Return the centre view's (B, H, W) disparity, as the ops take it."""
        return center_view(self.disparity)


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
    """Render a batch of synthetic light fields, with exact disparity.

    Args:
        count: the number of scenes.
        grid: the views, as (U, V).
        size: each view's (H, W).
        seed: picks the scenes, alike on every device.
        textures: a `texture_bank`. By default one is drawn from `seed`.
        settings: what the scenes hold.
        luma: render BT.601 luma in place of RGB.
        device: by default the textures'.

    Example:
        >>> scenes = render_scenes(2, (3, 5), (24, 32), textures=texture_bank(2))
        >>> scenes.views.shape, scenes.disparity.shape
        (torch.Size([2, 3, 5, 3, 24, 32]), torch.Size([2, 3, 5, 24, 32]))
    """
    textures = (texture_bank(10, seed=seed) if textures is None else textures).to(device)
    return render(BatchRandom(seed, count, textures.device), grid, size, textures, settings or SceneSettings(), luma)


@torch.no_grad()
def render(
    random: BatchRandom,
    grid: tuple[int, int],
    size: tuple[int, int],
    textures: Tensor,
    settings: SceneSettings,
    luma: bool,
) -> Scenes:
    """Render one scene for each row of `random`."""
    paintings = paint(random.split(settings.layers), textures, size, luma, settings.faint, settings.lattices)
    paintings = paintings.unflatten(0, (-1, settings.layers)).transpose(0, 1)
    surfaces = _surfaces(random, size, settings).transpose(0, 1)
    step_y, step_x = _camera_positions(random, grid, settings.camera_jitter)
    ys = torch.arange(size[0], device=random.device)[:, None] - (size[0] - 1) / 2
    xs = torch.arange(size[1], device=random.device) - (size[1] - 1) / 2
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
        shine = (random.normal(2) * random.uniform(0, 1, 1) ** 2 * settings.lighting).T[..., None, None, None]
        color = sampled[:, :-1] * (1 + shine[0] * step_y + shine[1] * step_x)[:, None]
        if settings.glossy:
            color += _highlight(random, settings.glossy, offset, (ys, xs), (step_y, step_x))[:, None]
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


def _surfaces(random: BatchRandom, size: tuple[int, int], settings: SceneSettings) -> Tensor:
    """(B, layers, 5): the disparity at the frame's middle, far to near, then its factors of y, x, y² and x²."""
    low, high = settings.disparity
    limit = low * (high / low) ** (random.uniform(0, 1, 1) ** 2)
    offset = random.uniform(-1, 1, settings.layers).sort(1).values
    # Some scenes are shallow, wherever they lie in the range.
    offset = offset.lerp(offset.mean(1, keepdim=True), random.uniform(-1, 1, 1).clamp(min=0))
    # The slant uses some of the room that the offset leaves, so the limit holds in the frame's corners too.
    room = (1 - offset.abs()) * random.uniform(0, 1, settings.layers) ** 2
    slants = [random.uniform(-1, 1, settings.layers) * room / max(length, 32) for length in size]
    # A steeper surface would turn its back on the outer views of a wide grid.
    slants = [(slant * limit).clamp(-0.03, 0.03) for slant in slants]
    bends = [torch.zeros_like(offset)] * 2
    if settings.curved:
        left = (1 - offset.abs() - room) * limit * random.chance(settings.curved, settings.layers)
        bends = [
            random.uniform(-1, 1, settings.layers) * (2 * left / length**2).clamp(max=0.03 / length) for length in size
        ]
    return torch.stack([offset * limit, *slants, *bends], -1)


def _highlight(
    random: BatchRandom, share: float, disparity: Tensor, pixels: tuple[Tensor, Tensor], steps: tuple[Tensor, Tensor]
) -> Tensor:
    """(B, U·V, H, W): a soft spot of light, at another disparity than the surface that shows it."""
    shape = disparity.shape[1:]
    apparent = disparity + 0.4 * random.normal(*shape)
    glow = random.uniform(0, 0.7, *shape) ** 2 * random.chance(share, *shape)
    radius = random.log_uniform(1.5, 16, *shape)
    for along, step in zip(pixels, steps, strict=True):
        distance = along + apparent * step - random.uniform(-0.5, 0.5, *shape) * len(along)
        glow = glow * (-0.5 * (distance / (radius * random.log_uniform(0.5, 2, *shape))) ** 2).clamp(min=-20).exp()
    return glow


def _camera_positions(random: BatchRandom, grid: tuple[int, int], jitter: float) -> tuple[Tensor, Tensor]:
    """Each view's distance from the centre view, down and across, as (B, U·V, 1, 1)."""
    steps = torch.stack(torch.meshgrid(*(torch.arange(n, device=random.device) - n // 2 for n in grid), indexing="ij"))
    errors = random.normal(2, *grid).transpose(0, 1) * random.uniform(-jitter, jitter, 1, 1).clamp(min=0)
    errors[..., grid[0] // 2, grid[1] // 2] = 0
    down, across = (steps[:, None] + errors).flatten(2)[..., None, None]
    return down, across
