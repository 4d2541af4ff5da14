"""The first layers that OHT, EPIT and LFT have in common."""

from torch import Tensor, nn

from ..ops import ConvStack, PlaneConv
from ..ops.tensors import check_light_field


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
