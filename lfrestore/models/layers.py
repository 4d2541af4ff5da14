"""The first and last layers that OHT, EPIT and LFT have in common."""

import torch
from torch import Tensor, nn

from ..ops import ConvStack, PlaneConv
from ..ops.tensors import check_light_field

_RECONSTRUCTOR_VALUES = {"cpu": 2**22, "cuda": 2**28}  # Its widest tensor, at most; a CPU wants it in its cache.


def check_luma(x: Tensor, model: str) -> None:
    check_light_field(x, model)
    if x.shape[3] != 1:
        raise ValueError(f"{model} takes one channel of luma, got {x.shape[3]}; lfrestore.restore handles colour")


class Extractor(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.embedding = PlaneConv(1, channels, bias=False)
        self.stack = ConvStack([channels] * 4, activation="leaky_relu")

    def forward(self, x: Tensor) -> Tensor:
        features = self.embedding(x)
        return self.stack(features, features)


class Reconstructor(nn.Module):
    """A 1x1 convolution to C·r², pixel shuffle, LeakyReLU, and a 3x3 convolution to one channel.

    The expansion's channels are ordered (row, column, C). The last convolution is applied as nine 1x1 projections
    that are then shifted and summed, so nine channels pass through the shuffle in place of C.
    """

    def __init__(self, channels: int, scale: int) -> None:
        super().__init__()
        self.scale = scale
        self.expansion = PlaneConv(channels, channels * scale**2, kernel_size=1, bias=False, activation="leaky_relu")
        self.output = nn.Conv2d(channels, 1, 3, padding=1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        per_view = self.expansion.weight.shape[0] * x.shape[4] * x.shape[5]
        at_once = max(1, _RECONSTRUCTOR_VALUES.get(x.device.type, 2**26) // per_view)
        details = [self._enlarge(views) for views in x.flatten(0, 2).split(at_once)]
        return torch.cat(details).unflatten(0, x.shape[:3])

    def _enlarge(self, views: Tensor) -> Tensor:
        count, channels, height, width = views.shape
        r = self.scale
        hidden = self.expansion(views[:, None, None]).movedim(3, -1).reshape(-1, channels)
        taps = self.output.weight[0].flatten(1).T.to(hidden.dtype) @ hidden.T
        taps = taps.view(9, count, height, width, r, r).transpose(3, 4).reshape(9, count, 1, height * r, width * r)
        padded = nn.functional.pad(taps, [1, 1, 1, 1]).unbind()
        shifted = [tap[..., i // 3 : i // 3 + height * r, i % 3 : i % 3 + width * r] for i, tap in enumerate(padded)]
        return sum(shifted[1:], shifted[0].to(self.output.weight.dtype))
