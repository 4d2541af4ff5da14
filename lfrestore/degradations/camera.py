"""A random light-field camera."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.color import as_rgb
from ..ops.tensors import cropped_to_multiple
from ..utils.random import BatchRandom
from .base import Degradation
from .optics import blur_and_downsample, rim_distance, smear_diagonally, vignetting
from .sensor import sensor_noise

_WIDEST = 1.3  # The most that astigmatism and the rim widen the blur, together.


class Exposure(NamedTuple):
    """The `sharp` views with their vignetting, and the same views `blurred` and downsampled."""

    sharp: Tensor
    blurred: Tensor


@dataclass(frozen=True)
class Camera(Degradation):
    """Simulate a decoded capture, with another random camera for each scene.

    `y = jpeg(tone(linear(downsample(blur(g·x))) + decode(noise + defects)))`, where `g` darkens and tints views towards
    the aperture's rim, the blur is Gaussian and may be anisotropic or grow towards the rim, the noise is shot and read
    noise, and `decode` demosaics and resamples it, which correlates it between views, pixels and colours.

    Attributes:
        scale: the input's size over the output's.
        blur: the range of the blur's sigma, in output pixels. Values under zero stand for no blur.
        noise: the range of the noise's standard deviation at mid grey, in 8-bit steps. Low values are likelier.
        defects: the largest share of hot and dead pixels. Half of the scenes have some.
        vignetting: the share of scenes whose views darken, blur and change colour towards the rim.
        jpeg: the share of scenes that are compressed, at a quality from 50 to 98.

    Raises:
        ValueError: a range falls, the noise is not positive, or a share lies outside 0 to 1.

    Example:
        >>> Camera(scale=2)(torch.rand(2, 3, 5, 3, 16, 12), seed=1).shape
        torch.Size([2, 3, 5, 3, 8, 6])
    """

    scale: int = 1
    blur: tuple[float, float] = (0.3, 0.8)
    noise: tuple[float, float] = (1, 20)
    defects: float = 0.015
    vignetting: float = 0.5
    jpeg: float = 0.2

    def __post_init__(self) -> None:
        if self.scale < 1 or self.blur[1] < max(0, self.blur[0]) or not 0 < self.noise[0] <= self.noise[1]:
            raise ValueError(f"expected a scale of 1 or more, rising ranges and positive noise, got {self}")
        if not all(0 <= share <= 1 for share in (self.defects, self.vignetting, self.jpeg)):
            raise ValueError(f"defects, vignetting and jpeg are shares from 0 to 1, got {self}")

    def apply(self, views: Tensor, random: BatchRandom, disparity: Tensor | None) -> Tensor:
        """Capture (B, U, V, C, H, W) `views`, RGB or grey, cropped to a multiple of the scale."""
        exposure = self.expose(as_rgb(cropped_to_multiple(views, self.scale)).float(), random)
        captured = self.compress(self.sense(exposure.blurred, random), random)
        return (captured if views.shape[3] == 3 else captured.mean(3, keepdim=True)).to(views.dtype)

    def expose(self, views: Tensor, random: BatchRandom) -> Exposure:
        """Apply the lens."""
        rim = rim_distance(random, (views.shape[1], views.shape[2]))
        has_rim = random.chance(self.vignetting, 1, 1)
        gain = torch.where(has_rim[..., None], vignetting(random, rim, views.shape[3]), 1)
        sharp = (views * gain[..., None, None]).clamp_(max=1)
        sigma = random.uniform(*self.blur, 1, 1, 1).clamp(min=0)
        astigmatism = random.chance(0.3, 1, 1, 1)
        widening = (
            1 + astigmatism * random.uniform(-0.4, 0.1, 1, 1, 2) + 0.2 * (has_rim * rim.clamp(max=1) ** 2)[..., None]
        )
        blurred = blur_and_downsample(
            sharp, sigma * widening * self.scale, self.blur[1] * _WIDEST * self.scale, self.scale
        )
        diagonal = (astigmatism * sigma.square()).flatten() * random.uniform(-0.4, 0.4)
        return Exposure(sharp, smear_diagonally(blurred, diagonal.clamp(-0.5, 0.5)))

    def sense(self, views: Tensor, random: BatchRandom) -> Tensor:
        """Apply the sensor and its decoder to RGB `views`."""
        defects = self.defects * random.log_uniform(0.01, 1) * random.chance(0.5)
        return sensor_noise(views, random, random.log_uniform(*self.noise) / 255, defects)

    def compress(self, views: Tensor, random: BatchRandom) -> Tensor:
        """Pass some scenes of RGB `views` through JPEG."""
        from kornia.enhance import jpeg_codec_differentiable  # Takes a second to import.

        quality = random.uniform(50, 98, 1).expand(-1, views.shape[1] * views.shape[2])
        chosen = random.chance(self.jpeg).nonzero()[:, 0]
        if len(chosen) == 0:
            return views
        compressed = jpeg_codec_differentiable(views[chosen].flatten(0, 2).clamp(0, 1), quality[chosen].flatten())
        return views.index_copy(0, chosen, compressed.clamp(0, 1).view(-1, *views.shape[1:]))
