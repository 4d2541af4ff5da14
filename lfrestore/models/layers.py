"""The layers that OHT, EPIT and LFT have in common."""

import torch
from torch import Tensor, nn

from ..ops import ConvStack, PlaneConv
from ..ops.tensors import check_light_field, precise_dtype

_LONGEST_WAVE = 10_000


def check_luma(x: Tensor, model: str) -> None:
    """Raise a `ValueError` that names `model` unless `x` is (B, U, V, 1, H, W)."""
    check_light_field(x, model)
    if x.shape[3] != 1:
        raise ValueError(f"{model} takes one channel of luma, got {x.shape[3]}; lfrestore.restore handles colour")


def sinusoids(length: int, channels: int, like: Tensor) -> Tensor:
    """Encode positions as (length, channels): their sines at `channels` / 2 frequencies, then their cosines."""
    dtype = precise_dtype(like)
    periods = _LONGEST_WAVE ** (torch.arange(0, channels, 2, dtype=dtype, device=like.device) / channels)
    phases = torch.arange(length, dtype=dtype, device=like.device)[:, None] / periods
    return torch.cat([phases.sin(), phases.cos()], 1).to(like.dtype)


class Extractor(nn.Module):
    """Extracts the first features from (B, U, V, 1, H, W) luma."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embedding = PlaneConv(1, channels, bias=False)
        self.stack = ConvStack([channels] * 4, activation="leaky_relu")

    def forward(self, x: Tensor) -> Tensor:
        features = self.embedding(x)
        return self.stack(features, features)
