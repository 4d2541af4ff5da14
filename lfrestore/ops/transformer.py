"""Transformer layers over a plane of a light field."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .conv import plane_conv
from .reshape import checked_epi_plane
from .tensors import autocast_input, check_light_field, is_transformed
from .windows import Window, attend, check_attention, over_planes, pixels_first


class TokenLinear(nn.Linear):
    """A linear layer without bias, for (N, rows, columns, C) tokens."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        return project(input, self.weight)


def project(tokens: Tensor, weight: Tensor) -> Tensor:
    """Multiply (N, rows, columns, C) tokens by an (O, C) weight, as `F.linear` does."""
    tokens = autocast_input(tokens)
    if not tokens.is_cpu or tokens.dtype != torch.float32 or is_transformed():
        return F.linear(tokens, weight.to(tokens.dtype))
    # In float32, convolutions go to oneDNN, which on AMD's processors is twice as fast as MKL's matrix products.
    return plane_conv(tokens.movedim(-1, 1)[:, None, None], weight[..., None, None])[:, 0, 0].movedim(1, -1)


class WindowLayer(nn.Module):
    """Applies attention and a feed-forward layer, each with a residual, to (N, rows, columns, width) tokens.

    As in LFT and EPIT, queries and keys are normalised and carry the `position`, and values are the bare tokens.
    """

    def __init__(self, width: int, heads: int, window: Window) -> None:
        super().__init__()
        check_attention(width, heads, window)
        self.heads, self.window = heads, window
        self.attention_norm = nn.LayerNorm(width)
        bound = 1 / math.sqrt(width)
        self.query_key_value = nn.Parameter(torch.empty(3 * width, width).uniform_(-bound, bound))
        self.attention_output = TokenLinear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expansion = TokenLinear(width, 2 * width)
        self.reduction = TokenLinear(2 * width, width)

    def forward(self, tokens: Tensor, position: Tensor | None = None) -> Tensor:
        to_query_key, to_value = self.query_key_value.split(2 * tokens.shape[-1])
        normalised = self.attention_norm(tokens if position is None else tokens + position.to(tokens.dtype))
        query, key = project(normalised, to_query_key).chunk(2, -1)
        mixed = attend(query, key, project(tokens, to_value), self.heads, self.window)
        tokens = self.attention_output(mixed).add_(tokens)
        return self.reduction(self.expansion(self.feed_forward_norm(tokens)).relu_()).add_(tokens)


class EPITransformer(nn.Module):
    """Applies EPIT's transformer (Liang et al., ICCV 2023), which attends as `epi_attention` does.

    It takes and returns (B, U, V, C, H, W).

    Args:
        channels: C.
        plane: "uh" or "vw". A call may name the other plane, so that both share the weights, as in EPIT.
        width: the number of channels in a token; 2·C by default.
        heads: the number of attention heads.
        window: the odd number of pixels in each view that a token attends to; None for the whole line.

    Raises:
        ValueError: if `plane` is not an EPI plane, `width` does not divide by `heads`, or `window` is even.

    Example:
        >>> EPITransformer(4, "uh", heads=2)(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """

    def __init__(
        self, channels: int, plane: str = "vw", *, width: int | None = None, heads: int = 8, window: int | None = 11
    ) -> None:
        super().__init__()
        self.plane = checked_epi_plane(plane)
        width = width or 2 * channels
        self.embedding = TokenLinear(channels, width)
        self.layer = WindowLayer(width, heads, (window, None))
        self.output = TokenLinear(width, channels)

    def forward(self, x: Tensor, plane: str | None = None) -> Tensor:
        check_light_field(x, "EPITransformer")
        return over_planes(
            lambda tokens: self.output(self.layer(self.embedding(tokens))), pixels_first(plane or self.plane), x
        )
