"""Seeded, batched degradations of (B, U, V, C, H, W) light fields, for `degrade`, `train` and `evaluate`."""

from .base import Compose, Degradation, DegradationLike, as_degradation
from .blur import Blur
from .camera import Camera
from .degrading import degrade
from .downsample import Downsample
from .noise import Noise
from .water import Water

__all__ = [
    "Blur",
    "Camera",
    "Compose",
    "Degradation",
    "DegradationLike",
    "Downsample",
    "Noise",
    "Water",
    "as_degradation",
    "degrade",
]
