"""Training batches for blind restoration: every mix of blur and noise, from none to a poor camera's."""

import torch

from ..degradations.camera import Camera
from ..ops.color import as_rgb
from .base import Batch, Clean

_NOISELESS, _GAUSSIAN = 0.25, 0.35  # The other scenes get a sensor's noise.
_STRONGEST_GAUSSIAN = 56 / 255


def random_capture(clean: Clean) -> Batch:
    """Make a degraded input, its sharp target, and the input as it was before its noise."""
    random, each = clean.dice, (1,) * 5
    # A third of the scenes are not blurred.
    camera = Camera(clean.scale, blur=(-0.4, 0.85), noise=(0.7, 22), defects=0.06, vignetting=0.25, jpeg=0.06)
    exposure = torch.where(random.chance(0.3, *each), random.log_uniform(0.3, 1.4, *each), 1)
    sharp, blurred = camera.expose(as_rgb(clean.views) * exposure, random)

    kind = random.uniform(0, 1, *each)
    level = _STRONGEST_GAUSSIAN * random.uniform(0, 1, *each) ** 1.3 * (kind > _NOISELESS)
    gaussian = torch.addcmul(blurred, random.noise_like(blurred), level)
    noisy = torch.where(kind < _NOISELESS + _GAUSSIAN, gaussian, camera.sense(blurred, random))
    noisy = torch.where(random.chance(0.4, *each), (noisy.clamp(0, 1) * 255).round() / 255, noisy)
    noisy = camera.compress(noisy, random)

    if clean.views.shape[3] == 1:
        return tuple(x.mean(3, keepdim=True) for x in (noisy, sharp, blurred))
    grey = random.chance(0.04, *each)
    return tuple(torch.where(grey, x[:, :, :, 1:2], x) for x in (noisy, sharp, blurred))
