"""Summing views into a photograph.

Shifting and adding views leaves one copy of an object for each view. With the object at disparity d and the focus at
f, the copies lie |d - f| pixels apart, and show as ghosts once that passes a pixel. A view stands for a square of the
lens, one step wide, whose light would spread over a square of |d - f| pixels. So the views' pixels are summed in layers
by that spacing, and each layer is blurred by its square and laid over those behind it.
"""

import math

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.blur import window_sum
from .aperture import Aperture
from .autofocus import stored_disparity

_GHOST_SPACING = 1.3  # Pixels. Copies that are closer than this blend by themselves.
_LAYER_RATIO, _MOST_LAYERS = 1.25, 12  # Each side of the focus.
_RAREST = 0.001  # The share of the frame that must have ghosts, for layers to be worth their time.
_IN_FOCUS = 0.125
_MOST_VIEWS = 49  # More would take little more noise out, and are more often hidden.
_ALIKE = 0.08  # Of the centre view's mean. A view that differs by much more sees another surface.


def has_ghosts(defocus: Tensor) -> bool:
    """Tell whether shifting and adding would show copies, given the (H, W) disparity less that of the focus."""
    return bool((defocus.abs() > _GHOST_SPACING).float().mean() > _RAREST)


def shift_and_add(aperture: Aperture, views: list[int], focus: float) -> Tensor:
    """Return the (C, H, W) mean of `views`, lined up at the disparity `focus`. A view counts only within its frame."""
    centre = aperture.light_field.center
    total, count = torch.zeros_like(centre), torch.zeros_like(centre[0])
    for index in views:
        rows, columns, pixels = _shifted(aperture.view(index), *(focus * aperture.steps[index]).tolist())
        total[:, rows, columns] += pixels
        count[rows, columns] += 1
    return total / count


def sum_in_layers(aperture: Aperture, views: list[int], focus: float, nearness: Tensor, sign: int) -> Tensor:
    """Return `shift_and_add`'s photograph without its ghosts.

    `nearness` is (H, W): the disparity less `focus`, times the `sign` that makes it higher for nearer things.
    """
    centre = aperture.light_field.center
    channels, height, width = centre.shape
    if stored_disparity(aperture.light_field) is None:
        # A foreground's outline that is taken for what lies behind leaves ghosts. The opposite error hides in its blur.
        grown = F.max_pool2d(nearness[None], 3, 1, 1)[0]
        nearness = torch.where(grown > _GHOST_SPACING, grown, nearness)
    layers, spacings = _layers(nearness)
    steps = sign * aperture.steps
    projection = _Projection(layers, nearness, int(steps[views].abs().max()))
    sums = nearness.new_zeros(channels + 1, height, width, len(spacings))
    ones = nearness.new_ones(1, height, width, 1)
    for index in views:
        rows, columns, pixels = _shifted(aperture.view(index), *(focus * aperture.steps[index]).tolist())
        seen = projection.layers_seen(*steps[index].tolist())[None, rows, columns, None].long()
        sums[:-1, rows, columns].scatter_add_(3, seen.expand(channels, -1, -1, -1), pixels[..., None])
        sums[-1:, rows, columns].scatter_add_(3, seen, ones[:, rows, columns])
    total = sums.sum(3)
    photo = plain = total[:-1] / total[-1:]
    behind = torch.zeros_like(total[-1:])
    for layer, spacing in zip(sums.unbind(3), spacings, strict=True):
        blurred = _box_blur(torch.cat([layer, behind]), spacing)
        through = blurred[-1:] + 1e-3  # Where no ray gets this far, what is there stays.
        photo = (blurred[:-2] + through * photo) / (blurred[-2:-1] + through)
        behind += layer[-1:]
    # Where the plain sum is much more like the centre view, something is in focus that the map has missed.
    before, after = (_box_blur((x - centre).abs().mean(0, keepdim=True), 3) for x in (plain, photo))
    missed = (2 - before / (_IN_FOCUS * after + 1e-12)).clamp(0, 1)
    return photo.lerp(plain, F.max_pool2d(missed, 3, 1, 1))


def sum_in_focus(aperture: Aperture, views: list[int], disparity: Tensor) -> Tensor:
    """Return the (C, H, W) mean of the first `views`, each pixel lined up at its own (H, W) `disparity`.

    A view counts for less where it differs from the centre view, so occlusions and a wrong disparity leave no halo.
    """
    centre = aperture.light_field.center
    (height, width), tolerance = centre.shape[1:], _ALIKE * float(centre.abs().mean()) + 1e-8
    ys, xs = ((2 * torch.arange(length).to(centre) + 1) / length - 1 for length in (height, width))
    total, weights = torch.zeros_like(centre), torch.zeros_like(centre[:1])
    for index in views[:_MOST_VIEWS]:
        down, across = aperture.steps[index].tolist()
        grid = torch.stack([xs - disparity * (2 * across / width), ys[:, None] - disparity * (2 * down / height)], -1)
        seen = F.grid_sample(aperture.view(index)[None], grid[None], "bicubic", "border", align_corners=False)[0]
        seen /= aperture.brightness[index, :, None, None].clamp(min=0.1).to(seen)
        weight = 1 / (1 + (seen - centre).square_().mean(0, keepdim=True).div_(tolerance**2).square_())
        total.addcmul_(seen, weight)
        weights += weight
    return total / weights


def _shifted(view: Tensor, down: float, across: float) -> tuple[slice, slice, Tensor]:
    """Move a (C, H, W) view by Lanczos interpolation. Return the rows and columns that it still covers, and those."""
    rows, view = _shifted_along(view, 1, down)
    columns, view = _shifted_along(view, 2, across)
    return rows, columns, view


def _shifted_along(x: Tensor, dim: int, shift: float) -> tuple[slice, Tensor]:
    length, whole = x.shape[dim], math.ceil(shift)
    t = whole - shift  # Each pixel is sampled this far past its source.
    # Bilinear taps would soften what is in focus.
    offsets = np.arange(-2, 4) if t else np.arange(1)
    weights = np.sinc(offsets - t) * np.sinc((offsets - t) / 3)
    taps = dict(zip(offsets.tolist(), (weights / weights.sum()).tolist(), strict=True))
    start, stop = max(0, whole - min(taps)), min(length, length + whole - max(taps))
    if stop <= start:
        return slice(0, 0), x.narrow(dim, 0, 0)
    (first, share), *others = ((x.narrow(dim, start - whole + tap, stop - start), w) for tap, w in taps.items())
    moved = first * share if others else first
    for part, share in others:
        moved.add_(part, alpha=share)
    return slice(start, stop), moved


def _layers(nearness: Tensor) -> tuple[Tensor, list[float]]:
    """Number each pixel's layer from the back, and list the layers' spacings. All that needs no blur is one layer."""
    spacing = nearness.abs()
    ratio = max(_LAYER_RATIO, (float(spacing.max()) / _GHOST_SPACING) ** (1 / _MOST_LAYERS))
    levels = (torch.log(spacing / _GHOST_SPACING) / math.log(ratio)).ceil().clamp(min=0) * nearness.sign()
    layers = (levels - levels.min()).long()
    counts = torch.bincount(layers.flatten())
    layers, counts = ((counts > 0).cumsum(0) - 1)[layers], counts[counts > 0]
    means = spacing.new_zeros(len(counts)).index_add_(0, layers.flatten(), spacing.flatten()) / counts
    return layers.byte(), torch.where(means > _GHOST_SPACING, means, 0).tolist()


class _Projection:
    """Finds the layer that a view sees at each pixel, once it is lined up at the focus."""

    def __init__(self, layers: Tensor, nearness: Tensor, farthest_step: int) -> None:
        (height, width), device = layers.shape, layers.device
        self.layers, self.nearness = layers.flatten(), nearness
        self.ys, self.xs = torch.arange(height, device=device)[:, None], torch.arange(width, device=device)
        self.rows: dict[int, Tensor] = {}
        self.columns: dict[int, Tensor] = {}
        # What the centre view cannot see is taken to be of the farthest layer nearby.
        reach = min(math.ceil(float(nearness.max() - nearness.min()) * farthest_step), max(height, width))
        farthest = cv2.erode(layers.numpy(force=True), np.ones((2 * reach + 1, 2 * reach + 1), np.uint8))
        self.hidden = F.pad(torch.from_numpy(farthest).to(device), [1] * 4)  # What leaves the frame lands on its rim.

    def layers_seen(self, down: int, across: int) -> Tensor:
        height, width = self.nearness.shape
        if down not in self.rows:
            self.rows[down] = ((self.ys - self.nearness * down).round().clamp(-1, height).int() + 1) * (width + 2)
        if across not in self.columns:
            self.columns[across] = (self.xs - self.nearness * across).round().clamp(-1, width).int() + 1
        landed = self.hidden.clone()
        index = (self.rows[down] + self.columns[across]).flatten().long()
        landed.view(-1).scatter_reduce_(0, index, self.layers, "amax")
        return landed[1:-1, 1:-1]


def _box_blur(x: Tensor, side: float) -> Tensor:
    """Spread each pixel of (C, H, W) over a square of `side` pixels, which need not be whole. Outside is zero."""
    radius = math.ceil((side - 1) / 2)
    if radius <= 0:
        return x
    taps = [min(1.0, (side + 1) / 2 - abs(offset)) / side for offset in range(-radius, radius + 1)]
    return window_sum(window_sum(F.pad(x, [radius] * 4), 1, taps), 2, taps)
