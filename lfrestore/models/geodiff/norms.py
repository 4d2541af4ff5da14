"""Group normalisation that leaves channels innermost on a GPU."""

import torch
from torch import Tensor, nn

from ...ops.tensors import precise_dtype


class ChannelsLastGroupNorm(nn.GroupNorm):
    """On CUDA, PyTorch's copies its input to (N, C, H, W) order and, under autocast, to float32. This does neither."""

    def forward(self, input: Tensor) -> Tensor:
        return self.without_copies(input) if input.is_cuda and input.ndim == 4 else super().forward(input)

    def without_copies(self, x: Tensor) -> Tensor:
        dtype, groups = precise_dtype(x), (len(x), self.num_groups, -1)
        with torch.autocast(x.device.type, enabled=False):
            mean = x.mean((2, 3), dtype=dtype).view(groups).mean(2, keepdim=True)
            energy = torch.linalg.vector_norm(x, dim=(2, 3), dtype=dtype).square() / x[0, 0].numel()
            variance = (energy.view(groups).mean(2, keepdim=True) - mean**2).clamp(min=0)
            gain = self.weight.view(groups[1:]) * (variance + self.eps).rsqrt()
            shift = self.bias.view(groups[1:]) - mean * gain
            shift, gain = (part.view(len(x), -1, 1, 1).to(x.dtype) for part in (shift, gain))
            return torch.addcmul(shift, x, gain)


def keep_channels_last(network: nn.Module) -> None:
    """For an (N, C, H, W) network, whose weights keep their names and values."""
    network.to(memory_format=torch.channels_last)
    for layer in network.modules():
        if type(layer) is nn.GroupNorm:
            layer.__class__ = ChannelsLastGroupNorm
