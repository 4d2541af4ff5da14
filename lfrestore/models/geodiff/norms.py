"""Group normalisation that leaves channels innermost on a GPU."""

import torch
from torch import Tensor, nn

from ...ops.tensors import precise_dtype


class ChannelsLastGroupNorm(nn.GroupNorm):
    """A group norm that, unlike PyTorch's on CUDA, keeps a channels-last layout and a 16-bit type."""

    def forward(self, input: Tensor) -> Tensor:
        return self.keeping_layout(input) if input.is_cuda and input.ndim == 4 else super().forward(input)

    def keeping_layout(self, x: Tensor) -> Tensor:
        def in_groups(by_channel: Tensor) -> Tensor:
            groups = by_channel.view(len(x), self.num_groups, -1)
            return groups.mean(2, keepdim=True).expand_as(groups).reshape(len(x), -1, 1, 1)

        with torch.autocast(x.device.type, enabled=False):
            mean = in_groups(x.mean((2, 3), dtype=precise_dtype(x)))
            # Centred first, or a large mean would swamp the variance. `left` is what rounding the mean leaves in.
            centred, left = x - mean.to(x.dtype), mean - mean.to(x.dtype)
            energy = torch.linalg.vector_norm(centred, dim=(2, 3), dtype=mean.dtype).square() / x[0, 0].numel()
            gain = self.weight[:, None, None] * ((in_groups(energy) - left**2).clamp(min=0) + self.eps).rsqrt()
            shift = self.bias[:, None, None] - left * gain
            return torch.addcmul(shift.to(x.dtype), centred, gain.to(x.dtype))


def keep_channels_last(network: nn.Module) -> None:
    """Make an (N, C, H, W) network run channels-last. Its weights keep their names and values."""
    network.to(memory_format=torch.channels_last)
    for layer in network.modules():
        if type(layer) is nn.GroupNorm:
            layer.__class__ = ChannelsLastGroupNorm
