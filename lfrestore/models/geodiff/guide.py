"""A small network that looks at a whole frame, and at how near each part is, and says how to take the water out."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.statistics import frame_mean
from ..levels import shared
from .adapters import zeroed

SIDE = 32

_WIDTH, _CODE, _BANDS = 48, 160, 4
_POWERS, _TERMS = 3, 5  # Of nearness; and a constant, three colours and a curve, for each output colour.
_RANKS = [round(share * (SIDE**2 - 1)) for share in (0.002, 0.02, 0.15, 0.5, 0.85, 0.98, 0.998)]
_STATISTICS = 3 * len(_RANKS) + 9 + 13 * _BANDS + 2
_LEAST_SPREAD = 0.02  # A colour that the water has all but removed is not stretched into noise.


class ColorField(NamedTuple):
    """A colour transform that varies smoothly over the frame and with nearness.

    Attributes:
        coefficients: (B, 45, 8, 8), over the whole frame.
        mean: the frame's colour, as (B, 3, 1, 1).
        spread: its standard deviation, likewise.
        wet: (B,), the log-odds that the frame is under water at all.
    """

    coefficients: Tensor
    mean: Tensor
    spread: Tensor
    wet: Tensor

    def apply(self, views: Tensor, nearness: Tensor | None, coefficients: Tensor) -> Tensor:
        """Transform (B, N, 3, H, W) views, given their (B, N, H, W) nearness and (B, 45, H, W) `coefficients`."""
        z = (views - self.mean[:, None]) / self.spread[:, None]
        terms = (*z.split(1, 2), (1 + z * z).sqrt() - 1)
        powers = coefficients[:, None].unflatten(2, (_POWERS, _TERMS, 3)).unbind(2)

        def change(power: Tensor) -> Tensor:
            total, *weights = power.unbind(2)
            for weight, term in zip(weights, terms, strict=True):
                total = torch.addcmul(total, weight, term)
            return total

        if nearness is None:
            return views + change(powers[0])
        n = 2 * nearness[:, :, None] - 1
        return views + change(powers[0]) + n * (change(powers[1]) + n * change(powers[2]))


class Guide(nn.Module):
    """Predicts a `ColorField` from a thumbnail of the centre view and of its nearness. It starts as the identity.

    The water is judged from statistics of the whole frame, and of four bands of nearness: how the darkest values rise
    and the contrast falls from band to band. All of them pass through `frame_mean`, so a sequence can share them.
    """

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(_conv(10, 24, 2), nn.SiLU(), _conv(24, _WIDTH, 2), nn.SiLU())
        self.context = _conv(_WIDTH, _WIDTH)
        self.code = nn.Linear(_STATISTICS + _WIDTH, _CODE)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), nn.Linear(_CODE, _CODE), nn.SiLU(), nn.Linear(_CODE, _CODE)) for _ in range(2)
        )
        self.modulation = nn.Linear(_CODE, 2 * _WIDTH)
        self.local = nn.Sequential(
            nn.SiLU(), _conv(_WIDTH, _WIDTH), nn.SiLU(), zeroed(nn.Conv2d(_WIDTH, 3 * _POWERS * _TERMS, 1))
        )
        self.overall = zeroed(nn.Linear(_CODE, 3 * _POWERS * _TERMS + 1))

    def forward(self, image: Tensor, nearness: Tensor, evidence: Tensor) -> ColorField:
        """Take a (B, 3, H, W) view, its (B, h, w) nearness, and (B, 2) flags: it is measured, and its sign is sure."""
        with torch.autocast(image.device.type, enabled=False):
            x, n = (F.adaptive_avg_pool2d(each.float(), SIDE) for each in (image, nearness[:, None]))
            mean = frame_mean(x)[..., None, None]
            spread = shared(x.std((2, 3), keepdim=True)) + _LEAST_SPREAD
            z, n = (x - mean) / spread, (2 * n - 1) * evidence[:, :1, None, None]
            detail = ((x - F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)).abs() + 4e-3).log() / 2 + 2
            statistics = shared(torch.cat([_statistics(x, z, n, spread), evidence], 1))
        features = self.features(
            torch.cat([4 * x - 2, z, detail, 2 * n], 1).contiguous(memory_format=torch.channels_last)
        )
        features = features + F.silu(self.context(features))
        with torch.autocast(image.device.type, enabled=False):
            code = self.code(torch.cat([statistics, 2 * frame_mean(features)], 1))
            for block in self.blocks:
                code = code + block(code)
            overall, (gain, shift) = self.overall(code), self.modulation(code)[..., None, None].chunk(2, 1)
        local = self.local(features * (1 + gain) + shift).float()
        return ColorField(0.1 * (overall[:, 1:, None, None] + local), mean, spread, overall[:, 0])


def _statistics(x: Tensor, z: Tensor, n: Tensor, spread: Tensor) -> Tensor:
    x, z, n = (each.flatten(2) for each in (x, z, n))
    ranked = x.sort().values[..., _RANKS]
    centers = torch.linspace(-1, 1, _BANDS, device=x.device)[:, None]
    bands = (1 - (n - centers).abs() * (_BANDS - 1) / 2).clamp(min=0) + 1e-3
    share = bands.mean(2, keepdim=True)
    tails = (3 * z.clamp(-6, 6)).exp()
    mean, square, top, floor = ((bands / share) @ torch.cat([z, z * z, tails, 1 / tails], 1).mT / SIDE**2).split(3, 2)
    by_band = [4 * share - 1, 2 * mean, (square - mean**2 + 0.01).log(), top.log() / 2 - 1.5, floor.log() / 2 - 1.5]
    overall = [6 * ranked - 3, 6 * x.mean(2) - 3, 2 * spread.log() + 4, 3 * (z * z.roll(1, 1)).mean(2) - 1.5]
    return torch.cat([each.flatten(1) for each in (*overall, *by_band)], 1)


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 2 + stride, stride, 1)
