"""The attentions that replace ASA in the paper's Table 5. Each keeps (B, U, V, C, H, W) and adds its residual."""

import math

import torch
from torch import Tensor, nn

from ...ops import AngularSelfAttention, EPITransformer, PlaneConv, frame_mean
from ...ops.transformer import WindowLayer
from ...ops.windows import over_planes
from ...utils.suggest import unknown_name
from ..layers import sinusoids

_SQUEEZE = 16


def create_attention(name: str, channels: int, plane: str) -> nn.Module:
    """Build ASA or one of its rivals, for a block whose feed-forward layer works over `plane`."""
    heads = math.gcd(channels, 8)
    layers = {
        "asa": lambda: AngularSelfAttention(channels),
        "channel": lambda: ChannelAttention(channels),
        "restormer": lambda: TransposedAttention(channels, heads),
        "lft": lambda: AngularTransformer(channels, heads),
        "epit": lambda: ResidualEPITransformer(channels, plane, width=channels, heads=heads),
    }
    if name not in layers:
        raise unknown_name("attention", name, layers)
    return layers[name]()


class ChannelAttention(nn.Module):
    """Gate each view's channels by their means over the frame, as squeeze-and-excitation does."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden = max(4, channels // _SQUEEZE)
        self.gate = nn.Sequential(
            nn.Linear(channels, hidden), nn.LeakyReLU(0.2), nn.Linear(hidden, channels), nn.Sigmoid()
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.addcmul(x, x, self.gate(frame_mean(x).to(x.dtype))[..., None, None])


class TransposedAttention(nn.Module):
    """Attend between the channels of each view, as Restormer's MDTA does (Zamir et al., CVPR 2022)."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(channels)
        self.query_key_value = PlaneConv(channels, 3 * channels, kernel_size=1, bias=False)
        self.depthwise = nn.Conv2d(3 * channels, 3 * channels, 3, padding=1, groups=3 * channels, bias=False)
        self.temperature = nn.Parameter(torch.ones(heads))
        self.output = PlaneConv(channels, channels, kernel_size=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        projected = self.query_key_value(self.norm(x.movedim(3, -1)).movedim(-1, 3))
        projected = self.depthwise(projected.flatten(0, 2)).unflatten(0, x.shape[:3])
        query, key, value = projected.unflatten(3, (3, len(self.temperature), -1)).unbind(3)
        # The cosines between channels, as means over the frame, so that tiles agree on them.
        products = torch.stack([frame_mean(row[..., None, :, :] * key) for row in query.unbind(-3)], -2)
        lengths = frame_mean(query.square())[..., None] * frame_mean(key.square())[..., None, :]
        shares = (self.temperature[:, None, None] * products * (lengths + 1e-24).rsqrt()).softmax(-1)
        return self.output((shares.to(value.dtype) @ value.flatten(-2)).view(x.shape), x)


class AngularTransformer(nn.Module):
    """Attend between the views at each pixel, as LFT does."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.layer = WindowLayer(channels, heads, (None, None))

    def forward(self, x: Tensor) -> Tensor:
        position = sinusoids(x.shape[1] * x.shape[2], x.shape[3], x).view(x.shape[1:4])
        return over_planes(lambda tokens: self.layer(tokens, position), "uv", x)


class ResidualEPITransformer(EPITransformer):
    """Attend within each EPI, as EPIT does."""

    def forward(self, x: Tensor, plane: str | None = None) -> Tensor:
        return x + super().forward(x, plane)
