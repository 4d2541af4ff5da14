"""OHT's angular self-attention (ASA)."""

import math

import torch
from torch import Tensor, nn

from .chunks import apply_in_chunks
from .conv import plane_conv
from .dispatch import uses_kernel, with_higher_derivatives
from .statistics import frame_mean
from .tensors import autocast_input, check_light_field


def angular_self_attention(x: Tensor, value_weight: Tensor, output_weight: Tensor) -> Tensor:
    """Mix whole views, as `x + W softmax(Q K^T / sqrt(C)) V(x)`. Q and K are each view's spatial mean.

    Args:
        x: (B, U, V, C, H, W), with any strides.
        value_weight: (C, C), the projection V.
        output_weight: (C, C), the projection W.

    Returns:
        (B, U, V, C, H, W), with channels innermost in memory.

    Raises:
        ValueError: if `x` is not a 6-D float tensor, or a weight is not (C, C).

    Example:
        >>> angular_self_attention(torch.rand(1, 3, 5, 4, 8, 6), torch.eye(4), torch.eye(4)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """
    check_light_field(x, "angular_self_attention")
    channels = x.shape[3]
    if not value_weight.shape == output_weight.shape == (channels, channels):
        raise ValueError(
            f"angular_self_attention on {channels} channels expects two ({channels}, {channels}) weights, "
            f"got {tuple(value_weight.shape)} and {tuple(output_weight.shape)}"
        )
    x = autocast_input(x)
    with torch.autocast(x.device.type, enabled=False):
        means = frame_mean(x).flatten(1, 2)
        attention = (means @ means.mT / math.sqrt(channels)).softmax(-1)
        # Both projections act on channels alone, so they fold into one and commute with the mixing of views.
        projection = output_weight.to(means.dtype) @ value_weight.to(means.dtype)
        if uses_kernel(x, "angular_self_attention"):
            from .kernels.attention import fused_view_mixing

            views = x.movedim(3, -1).flatten(3, 4).flatten(1, 2).contiguous()
            y = fused_view_mixing(views, attention, projection).view(x.movedim(3, -1).shape).movedim(-1, 3)
            return with_higher_derivatives(y, _mixed_views, x, attention, projection)
        return _mixed_views(x, attention, projection)


def _mixed_views(x: Tensor, attention: Tensor, projection: Tensor) -> Tensor:
    def mixed(piece: Tensor, shares: Tensor) -> Tensor:
        views = piece.movedim(3, -1)
        y = shares[..., 0, 0].flatten(1, 2).to(x.dtype) @ views.flatten(3).flatten(1, 2)
        return plane_conv(y.view(views.shape).movedim(-1, 3), projection[..., None, None], residual=piece)

    # As a light field, so that each piece gets its own scenes' attention.
    return apply_in_chunks(mixed, "uv", x, attention.unflatten(1, x.shape[1:3])[..., None, None])


class AngularSelfAttention(nn.Module):
    """Applies `angular_self_attention` with learned projections, residual included.

    It takes and returns (B, U, V, channels, H, W).

    Example:
        >>> AngularSelfAttention(4)(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.value = nn.Linear(channels, channels, bias=False)
        self.output = nn.Linear(channels, channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return angular_self_attention(x, self.value.weight, self.output.weight)
