"""A small network from lfrestore's ops. docs/training.md trains and benchmarks it."""

import torch

import lfrestore as lfr
from lfrestore import ops


@lfr.register_model("my_net", task="super_resolution", tile_margin=8, working_values=256)
class MyNet(torch.nn.Module):
    def __init__(self, scale=2, width=24, channels=1):
        super().__init__()
        self.scale = scale
        self.head = ops.PlaneConv(channels, width, "hw", activation="leaky_relu")
        self.blocks = torch.nn.ModuleList(ops.ConvStack([width] * 3, plane) for plane in ("uh", "vw", "hw"))
        self.tail = ops.PlaneConv(width, channels * scale**2, "hw")
        torch.nn.init.zeros_(self.tail.weight)
        torch.nn.init.zeros_(self.tail.bias)

    def forward(self, x):  # (B, U, V, C, H, W)
        features = self.head(x - 0.5)
        for block in self.blocks:
            features = block(features, residual=features)
        return ops.resize(x, self.scale) + torch.pixel_shuffle(self.tail(features), self.scale)


@lfr.register_model("my_denoiser", task="paired", scale=1, tile_margin=8, working_values=256)
def my_denoiser(width=24):
    return MyNet(scale=1, width=width, channels=3)
