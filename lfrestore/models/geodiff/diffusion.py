"""The noise schedule, and the network that chooses the noise to start from."""

import itertools
import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import MultiPatternConv, PlaneConv
from ...ops.statistics import frame_noise
from .adapters import zeroed

_FREQUENCIES = 8


class NoiseSchedule:
    """Computes DDPM steps between any timesteps, from each one's share of signal, alpha-bar."""

    def __init__(self, alpha_bars: Sequence[float]) -> None:
        self.alpha_bars = list(alpha_bars)

    def check(self, steps: Sequence[int]) -> list[int]:
        """Raise a `ValueError` unless `steps` are timesteps that the schedule can take."""
        steps, count = list(steps) if isinstance(steps, Sequence) else [steps], len(self.alpha_bars)
        known = all(isinstance(step, int) and 0 <= step < count for step in steps)
        if not steps or not known or any(a <= b for a, b in itertools.pairwise(steps)):
            raise ValueError(f"timesteps must fall, from below {count} to 0 or more, as in [500, 300]; got {steps}")
        return steps

    def noised(self, clean: Tensor, noise: Tensor, step: int) -> Tensor:
        """Mix `clean` latents with `noise`, to the level of the timestep `step` (Eq. 2 and Eq. 8)."""
        return math.sqrt(self.alpha_bars[step]) * clean + math.sqrt(1 - self.alpha_bars[step]) * noise

    def denoised(self, noisy: Tensor, noise: Tensor, step: int) -> Tensor:
        """Estimate the clean latents from `noisy` ones and their predicted `noise` (Eq. 13)."""
        return (noisy - math.sqrt(1 - self.alpha_bars[step]) * noise) / math.sqrt(self.alpha_bars[step])

    def previous(
        self,
        noisy: Tensor,
        estimate: Tensor,
        step: int,
        earlier: int | None,
        generator: torch.Generator | None = None,
        stride: int = 1,
    ) -> Tensor:
        """Sample the state at the timestep `earlier` (Eq. 5). After the last timestep, return the `estimate`.

        With no `generator` the noise is `frame_noise`, for a latent whose pixels are `stride` apart.
        """
        if earlier is None:
            return estimate
        now, then = self.alpha_bars[step], self.alpha_bars[earlier]
        beta = 1 - now / then
        mean = (math.sqrt(then) * beta * estimate + math.sqrt(1 - beta) * (1 - then) * noisy) / (1 - now)
        if generator is None:
            noise = frame_noise(noisy, step, stride)
        else:
            noise = torch.randn(noisy.shape, generator=generator, device=generator.device)
        return mean + math.sqrt(beta * (1 - then) / (1 - now)) * noise.to(noisy)


class NoisePredictor(nn.Module):
    """Predicts the noise that sampling starts from: f(Y0, τ) of Eq. 8.

    It takes (B, U, V, 3, H, W) pixels, and returns (B, U, V, channels, H / factor, W / factor).
    """

    def __init__(self, channels: int, factor: int, width: int) -> None:
        super().__init__()
        self.factor = factor
        self.embedding = PlaneConv(3 * factor**2, width, kernel_size=1)
        self.timestep = nn.Linear(2 * _FREQUENCIES, width)
        self.patterns = nn.ModuleList(MultiPatternConv(width) for _ in range(3))
        self.output = zeroed(PlaneConv(width, channels))

    def forward(self, pixels: Tensor, timestep: int) -> Tensor:
        phases = timestep / 1000 * 2 ** torch.arange(_FREQUENCIES, device=pixels.device)
        time = self.timestep(torch.cat([phases.sin(), phases.cos()]))
        features = self.embedding(F.pixel_unshuffle(pixels, self.factor)) + time[:, None, None]
        for pattern in self.patterns:
            features = features + pattern(features)
        return self.output(features)
