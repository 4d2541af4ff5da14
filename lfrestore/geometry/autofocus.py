"""The disparities that refocusing needs: a quick map of the frame, and an exact value at one pixel."""

import math

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightField
from ..ops import rgb_to_luma
from ..ops.blur import gaussian_blur
from ..ops.tensors import known_range
from .aperture import Aperture
from .disparity import disparity_or_estimate
from .exposure import apply_gain, exposure_gain
from .plane_sweep import DEFAULT_LIMIT, plane_sweep
from .thumbnails import shrink_factor, shrink_view, thumbnails

_RANGE_SIDE = 72
_MOST_CANDIDATES = 40
_PATCH_RADIUS = 6
_MOST_VIEWS = 48
_CLEARLY_BETTER = 0.6
# A patch shows no depth if its least cost is over this share of the median. A widened one has less noise.
_BLANK, _WIDE_BLANK = 0.85, 0.92
_WIDER = 4, 12  # The factors by which a blank patch is widened, in turn.


def stored_disparity(light_field: LightField) -> Tensor | None:
    """Return the light field's own (H, W) disparity, if it has one and all of it is finite."""
    disparity = light_field.disparity
    return disparity.detach().to(light_field.data) if disparity is not None and disparity.isfinite().all() else None


def quick_disparity(aperture: Aperture, side: int) -> Tensor:
    """Return the stored (H, W) disparity, or else one that is estimated on views of about `side` pixels squared."""
    light_field, places = aperture.light_field, aperture.central_places(2)
    if (stored := stored_disparity(light_field)) is not None:
        return stored
    if places.numel() == 1:
        return light_field.data.new_zeros(light_field.size)
    factor = shrink_factor(light_field.size, side)
    views = thumbnails(light_field.data, places, factor) / aperture.brightness[places][..., None, None].clamp(min=0.1)
    # The smallest views give the range, so that few candidates are tried on the larger ones.
    further = shrink_factor(views.shape[3:], _RANGE_SIDE)
    smallest = thumbnails(views, torch.arange(places.numel()).view_as(places), further)
    low, high = known_range(further * disparity_or_estimate(LightField(smallest)), 200)
    margin = 0.25 + 0.1 * (high - low)
    step = max(0.25, (high - low + 2 * margin) / _MOST_CANDIDATES)
    luma = rgb_to_luma(apply_gain(views, exposure_gain(views)))
    found = plane_sweep(luma[None], low - margin, high + margin, step)[0]
    found = factor * torch.from_numpy(cv2.medianBlur(found.numpy(), 5)).to(light_field.data)
    rows, columns = (
        (torch.arange(length, device=found.device) // factor).clamp(max=count - 1)
        for length, count in zip(light_field.size, found.shape, strict=True)
    )
    return found[rows][:, columns]


def disparity_at(aperture: Aperture, rough: Tensor, y: int, x: int) -> float:
    """Find the disparity at which the views agree best around a pixel, given a `rough` (H, W) map.

    The map settles repeating patches. A thin object that it has missed wins if it fits clearly better. A blank patch
    is widened until it holds some shading or an outline.
    """
    best, near, every = float(rough[y, x]), aperture.within(2.5), aperture.within(None)
    if len(near) == 1:
        return best
    low, high = min(float(rough.min()) - 1, -DEFAULT_LIMIT), max(float(rough.max()) + 1, DEFAULT_LIMIT)
    candidates = torch.linspace(low, high, min(math.ceil(8 * (high - low)) + 1, 513))
    costs = _patch_costs(aperture, near, candidates, y, x)
    close = (candidates - best).abs() <= max(0.25, 0.015 * (high - low))
    relative = costs / (costs[close].amin(0) + 1e-6)
    window = int(relative.amin(0).argmin())
    if relative[:, window].min() < _CLEARLY_BETTER:
        best = float(candidates[costs[:, window].argmin()])
    else:
        best, window = float(candidates[close][costs[close, 0].argmin()]), 0
        for factor in _WIDER if _is_blank(costs, _BLANK) else ():
            if factor * _PATCH_RADIUS <= min(rough.shape):
                costs = _patch_costs(aperture, near, candidates, y, x, factor)
                if not _is_blank(costs, _WIDE_BLANK):
                    return float(candidates[costs[:, 0].argmin()])
    # The outer views decide how sharp the photograph is.
    candidates = best + (candidates[1] - candidates[0]) * torch.linspace(-1.5, 1.5, 49)
    spread = every[:: math.ceil(len(every) / _MOST_VIEWS)]
    return float(candidates[_patch_costs(aperture, spread, candidates, y, x)[:, window].argmin()])


def _is_blank(costs: Tensor, share: float) -> bool:
    return bool(costs[:, 0].min() >= share * costs[:, 0].median())


def _patch_costs(aperture: Aperture, views: list[int], candidates: Tensor, y: int, x: int, factor: int = 1) -> Tensor:
    """Return how far `views`, shrunk by `factor`, differ from the centre view around (y, x), as (candidates, windows).

    The first window is round. The others are lines through the pixel, one of which lies along a wire or an outline.
    """
    centre = shrink_view(aperture.light_field.center, factor)
    size = torch.tensor(centre.shape[1:])
    offsets = torch.cartesian_prod(*[torch.arange(-_PATCH_RADIUS, _PATCH_RADIUS + 1)] * 2)
    pixels = torch.minimum((offsets + torch.tensor([y, x]) // factor).clamp(min=0), size - 1)

    def sampled(view: Tensor, positions: Tensor) -> Tensor:
        grid = ((2 * positions + 1) / size - 1).flip(-1).to(view)
        return F.grid_sample(view[None], grid[None], "bicubic", "border", align_corners=False)[0].cpu()

    patch = sampled(centre, pixels[None])
    contrast = patch.std(2).mean() + 1e-6
    # Pixels of another colour than the chosen one are likelier to be of another object.
    unlike = (patch - patch[..., len(pixels) // 2, None]).abs().mean(0) / contrast
    weights = torch.exp(-offsets.square().sum(1) / _PATCH_RADIUS**2 * 2 - unlike)
    down, across = offsets.T
    windows = weights * torch.stack([torch.ones_like(down), down == 0, across == 0, down == across, down == -across])
    costs = torch.zeros(len(candidates), len(pixels))
    for index in views:
        shifts = candidates[:, None, None] / factor * aperture.steps[index]
        seen = sampled(shrink_view(aperture.view(index), factor), pixels - shifts)
        difference = seen / aperture.brightness[index, :, None, None].clamp(min=0.1) - patch
        # Blurred, or shifts of half a pixel, whose interpolation smooths noise, would seem best.
        error = gaussian_blur(difference.unflatten(2, (2 * _PATCH_RADIUS + 1, -1)), 0.65).flatten(2).abs().mean(0)
        costs += error / (error + contrast)  # It saturates, for views that something hides.
    return (costs[:, None] * windows).sum(2)
