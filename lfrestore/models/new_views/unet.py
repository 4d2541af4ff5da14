"""The small U-Net of which `epifold_views` is made."""

import torch.nn.functional as F
from torch import Tensor, nn

SIZE_MULTIPLE = 4


class UNet(nn.Module):
    """Map (N, inputs, H, W) to (N, outputs, H, W) through three scales. H and W must be multiples of 4."""

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(inputs, width, 1)
        self.to_half = nn.Conv2d(width, 2 * width, 3, 2, 1)
        self.to_quarter = nn.Conv2d(2 * width, 2 * width, 3, 2, 1)
        self.at_quarter = nn.ModuleList(nn.Conv2d(2 * width, 2 * width, 3, padding=1) for _ in range(2))
        self.at_half = nn.Conv2d(2 * width, 2 * width, 3, padding=1)
        self.to_full = nn.ConvTranspose2d(2 * width, width, 2, 2)
        self.at_full = nn.Conv2d(width, width, 3, padding=1)
        self.head = nn.Conv2d(width, outputs, 1)
        self.head.weight.data.div_(8)

    def forward(self, x: Tensor) -> Tensor:
        full = self.embed(x).relu_()
        half = self.to_half(full).relu_()
        quarter = self.to_quarter(half).relu_()
        for layer in self.at_quarter:
            quarter = quarter + layer(quarter).relu_()
        half = self.at_half(half + F.interpolate(quarter, scale_factor=2)).relu_()
        full = self.to_full(half).add_(full).relu_()
        return self.head(full + self.at_full(full).relu_())
