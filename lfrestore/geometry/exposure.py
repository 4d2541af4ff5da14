"""Exposure, estimated once for a frame: a gain for dark data, and the differences between a rig's cameras."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import warp_to_center

_BRIGHTEST = 1.5  # What a gain lifts past this is a hot pixel, and is kept from the model.

_DARK, _LARGEST_GAIN = 0.25, 2.0**16
_POOL, _ROUNDS = 4, 8
_OFFSET_PENALTY = 0.02  # Of a view's mean. With less contrast than this, a difference is put down to gain.
_NEGLIGIBLE, _PLAUSIBLE, _CLEARLY_BETTER = 0.005, 2.0, 0.85


class Balance(NamedTuple):
    """`views * gain + offset` has the centre view's exposure and colour. Both are (U, V, C, 1, 1)."""

    gain: Tensor
    offset: Tensor

    def apply(self, views: Tensor, gain: float = 1.0) -> Tensor:
        """Even out (..., U, V, C, H, W) `views` that have been multiplied by `gain` since this was fitted."""
        return torch.addcmul(gain * self.offset.to(views.device), views, self.gain.to(views.device))


def exposure_gain(views: Tensor) -> float:
    """Return the power of two that brings dark (U, V, C, H, W) views up to the range that networks are trained on.

    It is 1 unless the centre view, but for lone hot pixels, stays under a quarter of white.
    """
    centre = views[views.shape[0] // 2, views.shape[1] // 2].detach()
    for dim in (1, 2):
        if (length := centre.shape[dim] - 1) > 0:
            centre = torch.minimum(centre.narrow(dim, 0, length), centre.narrow(dim, 1, length))
    peak = float(centre.amax())
    return min(2.0 ** math.floor(-math.log2(peak)), _LARGEST_GAIN) if 0 < peak <= _DARK else 1.0


def apply_gain(views: Tensor, gain: float) -> Tensor:
    """Multiply `views` by the result of `exposure_gain`, and clip their hot pixels."""
    return views if gain == 1 else (views * gain).clamp_(-_BRIGHTEST, _BRIGHTEST)


def fit_balance(views: Tensor, disparity: Tensor) -> Balance | None:
    """Fit small (U, V, C, H, W) `views` to their centre, given its rough (H, W) `disparity`. None if they agree.

    Views are lined up first, because parallax changes what each holds. A robust fit passes over occlusions.
    """
    rows, columns, _, height, width = views.shape
    kernel = min(_POOL, height), min(_POOL, width)
    with_mask = torch.cat([views, torch.ones_like(views[:, :, :1])], 2)
    warped = warp_to_center(with_mask[None], disparity[None], "zeros")[0]
    pooled = F.avg_pool2d(warped.flatten(0, 1), kernel).flatten(2).unflatten(0, (rows, columns))
    seen, inside = pooled[:, :, :-1], pooled[:, :, -1:] > 0.999
    centre = seen[rows // 2, columns // 2]
    level = centre.abs().mean(1, keepdim=True).clamp(min=1e-8)
    # Clipped highlights are alike in every view, whatever its exposure.
    usable = inside & (torch.maximum(seen, centre) < 0.98) & (centre > 0.05 * level)
    # Errors of alignment grow with texture, so plain places count for most.
    texture = F.avg_pool2d(warped[rows // 2, columns // 2, :-1] ** 2, kernel).flatten(1) - centre**2
    plainness = usable / (texture.clamp(min=0) + (0.02 * level) ** 2)
    gain = torch.where(usable, centre / seen, torch.nan).nanmedian(3, keepdim=True).values.nan_to_num(1, 1, 1)
    offset = torch.zeros_like(gain)
    for _ in range(_ROUNDS):
        error = centre - (seen * gain + offset)
        spread = torch.where(usable, error.abs(), torch.nan).nanmedian(3, keepdim=True).values.nan_to_num(0)
        weight = plainness / (1 + (error / (2 * spread + 1e-4 * level)) ** 2) ** 2
        weight = weight / weight.sum(3, keepdim=True).clamp(min=1e-8)
        mean, mean_error = ((weight * x).sum(3, keepdim=True) for x in (seen, error))
        # Least squares for the changes of gain and offset, with a penalty on the offset.
        variance = (weight * (seen - mean) ** 2).sum(3, keepdim=True)
        covariance = (weight * (seen - mean) * error).sum(3, keepdim=True)
        pull = _OFFSET_PENALTY**2 * mean
        change = (covariance + pull * (offset + mean_error)) / (variance + pull * mean).clamp(min=1e-20)
        gain, offset = gain + change, offset + mean_error - change * mean
    # A view that is nearly black, as at a lenslet's rim, has only noise to amplify.
    plausible = (gain > 1 / _PLAUSIBLE) & (gain < _PLAUSIBLE)
    before, after = (
        (plainness * (1 - 1 / (1 + (centre - x).abs() / (_NEGLIGIBLE * level)))).sum(3, keepdim=True)
        for x in (seen, seen * gain + offset)
    )
    needed = plausible & (after < _CLEARLY_BETTER * before)
    if not needed.any():
        return None
    return Balance(torch.where(needed, gain, 1)[..., None], torch.where(needed, offset, 0)[..., None])
