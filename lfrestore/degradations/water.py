"""Simulated water."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..geometry.disparity import disparity_or_estimate, project_disparity
from ..geometry.nearness import as_nearness
from ..lightfield import LightField, LightFieldLike
from ..ops.blur import gaussian_blur
from ..ops.color import as_rgb
from ..ops.tensors import trimmed_range
from ..utils.memory import allocate_views
from ..utils.random import BatchRandom
from ..utils.suggest import unknown_name
from .base import Degradation
from .degrading import degrade

# Downwelling attenuation per metre at 600, 525 and 450 nm: Jerlov, Marine Optics (1976), Table XXVII.
JERLOV = {
    "I": (0.235, 0.043, 0.019),
    "IA": (0.24, 0.048, 0.026),
    "IB": (0.245, 0.054, 0.036),
    "II": (0.26, 0.076, 0.068),
    "III": (0.295, 0.116, 0.135),
    "1C": (0.30, 0.13, 0.25),
    "3C": (0.33, 0.20, 0.39),
    "5C": (0.40, 0.31, 0.56),
    "7C": (0.48, 0.49, 0.89),
    "9C": (0.60, 0.78, 1.6),
}
_ALIASES = {"OCEAN": "II", "COASTAL": "3C"}
_BLUR_SIGMA, _PARTICLE_SIGMA = 1.5, 0.7
_MOST_PARTICLES = 1e-3


@dataclass(frozen=True)
class Water(Degradation):
    """Put a scene under water, after Akkaynak and Treibitz's revised model of image formation (CVPR 2018).

    In linear light, `y = x·E·exp(-β_D·z) + B·(1 - exp(-β_B·z))`: the scene under the light E that reaches its depth,
    dimmed over its distance z, behind a veil B of backscatter. The two coefficients differ, and depend on wavelength.
    Distance comes from the disparity, which is estimated where it is not known. The result is RGB.

    Attributes:
        type: Jerlov's: I, IA, IB, II and III in the ocean, and 1C to 9C by the coast. "ocean" is II and "coastal" 3C.
        depth: in metres below the surface. By default, where the weakest colour has a fifth of the strongest's light.
        distance: in metres to the nearest and farthest things. By default, the farthest keeps a third of its green.
        veil: the brightness of endless water, beside a white surface's 1.
        blur: the share of the light scattered on its way that still reaches the camera, blurred.
        particles: for each pixel, up to 0.001.
        noise: the standard deviation at white, in linear light.

    Raises:
        ValueError: the type is unknown, or an amount is out of its range.

    Example:
        >>> degrade(torch.rand(3, 5, 1, 16, 24), Water("coastal", depth=6))
        LightField(3x5 views of 16x24, RGB, cpu)
    """

    needs_disparity = True

    type: str = "II"
    depth: float | None = None
    distance: tuple[float, float] | None = None
    veil: float = 0.3
    blur: float = 0.3
    particles: float = 1e-4
    noise: float = 0.004

    def __post_init__(self) -> None:
        name = _ALIASES.get(self.type.upper(), self.type.upper())
        if name not in JERLOV:
            raise unknown_name("water type", self.type, [*JERLOV, *map(str.lower, _ALIASES)])
        object.__setattr__(self, "type", name)
        near, far = self.distance or (1, 1)
        amounts = (self.depth or 0, self.veil, self.blur, self.particles, self.noise)
        in_range = all(0 <= amount < math.inf for amount in amounts) and self.blur <= 1
        if not (in_range and 0 < near <= far < math.inf and self.particles <= _MOST_PARTICLES):
            raise ValueError(
                f"expected 0 < near <= far, no negative amount, blur <= 1 and particles <= 0.001; got {self}"
            )

    @property
    def note(self) -> str:
        """Say that the water is not real."""
        return f"The water is simulated, of Jerlov's type {self.type}."

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Put (B, U, V, C, H, W) `views` under water. Higher values of their (B, H, W) `disparity` are nearer."""
        scenes = as_rgb(views).float()
        if disparity is None:
            disparity = torch.stack([disparity_or_estimate(LightField(scene)) for scene in scenes])
        rates = torch.tensor([JERLOV[self.type]] * len(views), device=views.device)
        return apply_water(scenes, disparity, optics_of(rates, self), random).to(views.dtype)


class Optics(NamedTuple):
    """Each scene's water and camera, as (B, 3) for each colour or (B, 1)."""

    light: Tensor
    direct: Tensor
    backscatter: Tensor
    veil: Tensor
    scattering: Tensor
    near: Tensor
    far: Tensor
    blur: Tensor
    particles: Tensor
    noise: Tensor
    saturation: Tensor


def add_water(light_field: LightFieldLike, water: Water | str = "II", *, seed: int = 0) -> LightField:
    """Put a light field under `water`, which may be the name of a type. This is `degrade` with a `Water`.

    The views may be in any order that `restore` corrects. The higher disparities are taken as the nearer, unless
    occlusions clearly say otherwise. A single view without a disparity lies at one middling distance.

    Example:
        >>> add_water(torch.rand(3, 5, 3, 16, 24), "coastal")
        LightField(3x5 views of 16x24, RGB, cpu)
    """
    return degrade(light_field, Water(water) if isinstance(water, str) else water, seed=seed)


def optics_of(rates: Tensor, water: Water) -> Optics:
    """Derive the optics from Jerlov's diffuse attenuation `rates`. Scattering is assumed to follow the green one."""
    ones = torch.ones_like(rates[:, :1])
    scattering = 0.05 + 0.8 * rates[:, 1:2]
    direct = rates + scattering
    excess = rates - rates.amin(1, keepdim=True)  # The camera exposes for the strongest colour.
    depth = math.log(5) / excess.amax(1, keepdim=True) if water.depth is None else water.depth
    light, albedo = (-excess * depth).exp(), direct.amin(1, keepdim=True) / direct
    far = math.log(3) / direct[:, 1:2] if water.distance is None else water.distance[1] * ones
    near = far / 3 if water.distance is None else water.distance[0] * ones
    backscatter, veil = 0.6 * rates + scattering, water.veil * light * albedo
    amounts = (amount * ones for amount in (water.blur, water.particles, water.noise, 1))
    return Optics(light, direct, backscatter, veil, scattering, near, far, *amounts)


def apply_water(views: Tensor, disparity: Tensor, optics: Optics, random: BatchRandom) -> Tensor:
    """Put (B, U, V, 3, H, W) views with a (B, H, W) disparity under water, a row at a time to bound memory."""
    from kornia.color import linear_rgb_to_rgb, rgb_to_linear_rgb  # Takes a second to import.

    _, rows, columns, _, height, width = views.shape
    o = Optics(*(value[:, None, :, None, None] for value in optics))
    lowest, highest = (end.view(-1, 1, 1, 1, 1) for end in trimmed_range(disparity.flatten(1), 100))
    specks = random.uniform(0, 1, 5, math.ceil(_MOST_PARTICLES * height * width))
    output = allocate_views(views.shape, "the output", views.device)
    for u in range(rows):
        steps = torch.tensor([[u - rows // 2, v - columns // 2] for v in range(columns)], device=views.device)
        seen = project_disparity(disparity, steps)[:, :, None]
        # Disparity is linear in the inverse of distance.
        distance = 1 / torch.lerp(1 / o.far, 1 / o.near, as_nearness(seen, disparity))
        direct = rgb_to_linear_rgb(views[:, u]) * o.light * (-o.direct * distance).exp()
        direct = direct.lerp(gaussian_blur(direct, _BLUR_SIGMA), o.blur * -(-o.scattering * distance).expm1())
        linear = direct - o.veil * (-o.backscatter * distance).expm1()
        linear += o.light * _particles(
            specks, optics.particles, seen[:, :, 0], steps, lowest.flatten(), highest.flatten()
        )
        linear += random.noise_like(linear) * o.noise * (linear + 0.01).sqrt()
        output[:, u] = linear_rgb_to_rgb(linear.mean(2, keepdim=True).lerp(linear, o.saturation).clamp_(0, 1))
    return output


def _particles(specks: Tensor, density: Tensor, seen: Tensor, steps: Tensor, lowest: Tensor, highest: Tensor) -> Tensor:
    """Draw (B, N, 1, H, W) specks of light, each with its own disparity, and hidden by whatever is nearer."""
    batch, count, height, width = seen.shape
    down, across, nearness, glow, lot = specks[:, :, None].unbind(1)
    disparity = torch.lerp(lowest[:, None, None], highest[:, None, None] + 0.5, nearness)
    glow = 0.6 * glow * nearness * (lot * _MOST_PARTICLES < density[..., None])
    ys, xs = down * height - disparity * steps[:, :1], across * width - disparity * steps[:, 1:]
    image, surfaces = seen.new_zeros(batch, count, height * width), seen.flatten(2)
    for y, x in ((ys.floor() + i // 2, xs.floor() + i % 2) for i in range(4)):
        index = y.clamp(0, height - 1).long() * width + x.clamp(0, width - 1).long()
        visible = (y >= 0) & (y < height) & (x >= 0) & (x < width) & (disparity > surfaces.gather(2, index))
        image.scatter_add_(2, index, glow * visible * (1 - (ys - y).abs()) * (1 - (xs - x).abs()))
    return gaussian_blur(image.view(batch, count, 1, height, width), _PARTICLE_SIGMA)
