"""The faint noise that rendered scenes get in training, since no camera's views are free of it."""

import torch
from torch import Tensor

from ..utils.random import BatchRandom


def add_faint_noise(views: Tensor, random: BatchRandom, share: float, levels: tuple[float, float]) -> Tensor:
    """Add Gaussian noise to a `share` of the scenes, with a deviation drawn log-uniformly from `levels`."""
    level = random.log_uniform(*levels) * random.chance(share)
    return torch.addcmul(views, random.noise_like(views), level.view(-1, 1, 1, 1, 1, 1))
