"""Random water and camera processing to train underwater models on."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..geometry.disparity import project_disparity
from ..ops import resize
from ..ops.color import rgb_to_grey
from ..ops.tensors import trimmed_range
from ..utils.random import BatchRandom
from .water import JERLOV, Optics, Water, apply_water, optics_of

# II and 3C are held out, so that they can test what is trained. People seldom dive in the last two.
TRAINING_TYPES = (*("I", "IA", "IB", "III", "III", "1C", "1C", "5C") * 2, "7C", "9C")
_EACH_SCENE, _EACH_COLOR = (1, 1, 1, 1, 1), (1, 1, 3, 1, 1)
_CLEARED_WATER = (0.68, 0.86, 0.98)  # Open water hides no scene, so it should come out a calm grey-blue.
_WARM = (0.7, 0.0, -1.2)


def underwater_augment(views: Tensor, disparity: Tensor, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """Put (B, U, V, 3, H, W) views with a (B, H, W) disparity under random water. Return the input and target.

    One scene in eight stays dry, so that a model learns to leave a good photograph alone.
    """
    optics = random_optics(random)
    recorded = apply_water(views, disparity, optics, random)
    openness, water = _open_water(disparity, views.shape[1:3], optics, random)
    cleared = water.amax(3, keepdim=True) * views.new_tensor(_CLEARED_WATER)[:, None, None]
    wet, clear = _as_recorded(recorded.lerp(water, openness), random), views.lerp(cleared.clamp(max=1), openness)
    dry = random.chance(1 / 8, *_EACH_SCENE)
    return torch.where(dry, _in_8_bits(views), wet), torch.where(dry, views, clear)


def as_whole_frames(views: Tensor, random: BatchRandom) -> Tensor:
    """Give rendered patches the colours of whole photographs, which are less tinted and have more contrast."""
    tint = views.mean((1, 2, 4, 5), keepdim=True) + 0.05
    views = views * (tint.mean(3, keepdim=True) / tint) ** random.uniform(0, 0.9, *_EACH_SCENE)
    # Sand, rock, wood and skin make most scenes a little warm, and little in nature is magenta.
    warmth = 0.085 + 0.08 * random.normal(*_EACH_SCENE)
    red, green, blue = (views * (warmth * views.new_tensor(_WARM)[:, None, None]).exp()).unbind(3)
    least_green = torch.minimum(red, blue).lerp(blue, 0.4)
    green = green + (least_green - green).clamp(min=0) * random.chance(0.9, 1, 1, 1, 1)
    views = torch.stack([red, green, blue], 3)
    low, high = (end.view(-1, *_EACH_SCENE) for end in trimmed_range(views[:, 0, 0].mean(1).flatten(1), 100))
    black = 0.2 * random.uniform(0, 1, *_EACH_SCENE) ** 2
    white = 1.08 - 0.62 * random.uniform(0, 1, *_EACH_SCENE) ** 1.2
    gain = ((white - black) / (high - low + 1e-3)).clamp(max=2.5)
    return (black + gain * (views - low)).clamp(0, 1)


def random_optics(random: BatchRandom) -> Optics:
    """Draw water of any type but those held out, at any depth and range, most often near `Water`'s defaults."""
    table = torch.tensor([JERLOV[name] for name in TRAINING_TYPES])
    rates = table[random.integers(len(table))].to(random.device) * random.log_uniform(0.8, 1.25, 3)
    usual, oddness = optics_of(rates, Water()), random.uniform(0.2, 1.4, 1).clamp(max=1)

    def varied(typical: float, anything: Tensor) -> Tensor:
        return typical + (anything - typical) * oddness

    # White balance undoes some of the cast, or all of it and a little more, and exposure some of the dimming.
    depth = random.uniform(-0.4, 2.2, 1).clamp(min=-0.1) * 5 ** random.uniform(-3, 1, 1).clamp(min=0)
    light = (usual.light ** varied(1, depth)).clamp(min=0.01) * varied(0, 0.08 * random.normal(3)).exp()
    light = light / light.amax(1, keepdim=True) * varied(1, random.log_uniform(0.85, 1.25, 1))
    far = usual.far * varied(1, random.uniform(0.1, 1.7, 1))
    albedo = (usual.veil / usual.light / Water.veil) ** varied(1, random.uniform(0, 1.3, 1))
    return usual._replace(
        light=light,
        backscatter=usual.backscatter * random.log_uniform(0.8, 1.25, 1),
        veil=light * albedo * varied(Water.veil, random.log_uniform(0.12, 0.6, 1)),
        near=far * varied(0.35, random.uniform(0.1, 0.7, 1)),
        far=far,
        blur=random.uniform(0, 0.5, 1),
        particles=random.uniform(-3e-4, 4e-4, 1).clamp(min=0),
        noise=random.log_uniform(1e-3, 1.5e-2, 1),
        saturation=random.uniform(0.6, 1.5, 1).clamp(min=1),
    )


def _open_water(disparity: Tensor, grid: torch.Size, optics: Optics, random: BatchRandom) -> tuple[Tensor, Tensor]:
    """Replace the farthest parts of some scenes with open water. Return each pixel's share of it, and its colour."""
    from kornia.color import linear_rgb_to_rgb

    steps = torch.cartesian_prod(*(torch.arange(count, device=disparity.device) - count // 2 for count in grid))
    seen = project_disparity(disparity, steps).unflatten(1, grid)[:, :, :, None]
    ordered = disparity.flatten(1).sort().values
    horizon = ordered.gather(1, (random.uniform(0.1, 0.7, 1) * ordered.shape[1]).long()).view(-1, *_EACH_SCENE)
    softness = (ordered[:, -1] - ordered[:, 0] + 1e-3).view_as(horizon) * random.log_uniform(3e-3, 0.1, *_EACH_SCENE)
    openness = ((horizon - seen) / softness).sigmoid() * random.chance(0.2, *_EACH_SCENE)
    # Light that has come a long way is purer in colour than the veil before near things.
    veil = optics.veil.view(-1, *_EACH_COLOR)
    strongest = veil.amax(3, keepdim=True)
    color = strongest * (veil / strongest) ** random.uniform(0.9, 1.8, *_EACH_COLOR)
    glow = (
        0.6 * _unevenness(disparity, random, _EACH_SCENE) + 0.15 * _unevenness(disparity, random, _EACH_COLOR)
    ).exp()
    return openness, linear_rgb_to_rgb((color * glow * random.log_uniform(0.6, 2, *_EACH_SCENE)).clamp(max=1))


def _unevenness(like: Tensor, random: BatchRandom, shape: tuple[int, ...]) -> Tensor:
    """Draw a smooth field of about unit size over the frame of `like`: a slope, mostly vertical, and a bowl."""
    down, across = (torch.linspace(-1, 1, length, device=like.device) for length in like.shape[-2:])
    bend = down[:, None] ** 2 + across**2 - 2 / 3
    return (
        random.normal(*shape) * down[:, None]
        + 0.5 * random.normal(*shape) * across
        + 0.6 * random.normal(*shape) * bend
    )


def _as_recorded(views: Tensor, random: BatchRandom) -> Tensor:
    """Apply a camera's processing: tone curves and JPEG-like coarse chroma in some scenes, and 8 bits in all."""
    views = torch.where(random.chance(0.4, *_EACH_SCENE), _tone_mapped(views, random), views)
    luma = rgb_to_grey(views)
    size = views.shape[-2], views.shape[-1]
    chroma = F.avg_pool2d((views - luma).flatten(0, 2), 2, ceil_mode=True).unflatten(0, views.shape[:3])
    blotches = resize(random.noise_like(views[..., ::6, ::6]), size=(chroma.shape[-2], chroma.shape[-1]))
    chroma = chroma + blotches * random.uniform(0, 0.012, *_EACH_SCENE)
    coarse = luma + F.interpolate(chroma.flatten(0, 2), size, mode="bilinear").view_as(views)
    return _in_8_bits(torch.where(random.chance(0.4, *_EACH_SCENE), coarse, views))


def _in_8_bits(views: Tensor) -> Tensor:
    return (255 * views.clamp(0, 1)).round() / 255


def _tone_mapped(views: Tensor, random: BatchRandom) -> Tensor:
    """Add what real photographs have and the water model lacks: uneven light, and stronger contrast and colour."""
    color = views.mean((1, 2, 4, 5), keepdim=True)
    weakness = 1 - color / color.amax(3, keepdim=True).clamp(min=1e-3)  # The weaker a colour, the more it strays.
    views = views * (0.08 * _unevenness(views, random, _EACH_COLOR) + 0.08 * random.normal(*_EACH_COLOR)).exp()
    glare = random.uniform(0, 0.2, *_EACH_SCENE) * weakness * _unevenness(views, random, _EACH_COLOR)
    views = (views + glare).clamp(min=0)
    darkest = views.amin((1, 2, 4, 5), keepdim=True)
    black = darkest * random.uniform(-0.5, 1.5, *_EACH_SCENE).clamp(0, 1) * random.uniform(0.7, 1.1, *_EACH_COLOR)
    brightest = views.amax((1, 2, 4, 5), keepdim=True)
    views = (views - black) * brightest / (brightest - black).clamp(min=0.15)
    exposure = (1.1 / brightest.amax(3, keepdim=True).clamp(min=0.3)) ** random.uniform(0, 0.8, *_EACH_SCENE)
    views = (exposure * rgb_to_grey(views).lerp(views, random.uniform(0.9, 1.4, *_EACH_SCENE))).clamp(0, 1)
    # An S-curve flattens the strongest colour's lights, where the others go on rising, and the weakest one's shadows.
    return views.lerp(views**2 * (3 - 2 * views), random.uniform(-0.3, 1, *_EACH_SCENE).clamp(min=0))
