"""The OHT network and its three published widths."""

from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from ...ops import ConvStack, Reconstructor
from ...ops.chunks import apply_in_chunks
from ...ops.tensors import autocast_input
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ..interpolation import Interpolation
from ..layers import Extractor, check_luma
from .layers import HybridBlock, MixLayer, ResidualBlock
from .occlusion import coarse_sweep, estimate_maps, frozen_disparity_model

_BLOCKS = 6
_BODY_WEIGHTS, _RESIDUAL_BLOCK_WEIGHTS = 543, 18  # In units of C², between the embeddings and the reconstructor.


class OHT(nn.Module):
    """Upsamples a light field with OHT, the Occlusion-Embedded Hybrid Transformer (Xiao, Li and Jia, AAAI 2025).

    It takes (B, U, V, 1, H, W) luma of any grid and size, and returns (B, U, V, 1, scale·H, scale·W). The last five
    arguments select the paper's ablations.

    Args:
        channels: the number of feature channels: 48, 56 and 64 in `oht_t`, `oht_s` and `oht_b`.
        scale: the upsampling factor.
        disparity: the model that the occlusion maps come from: a registered name, which takes its shipped weights, or a
            created model. It is copied, frozen, and saved with OHT's weights. None gives maps of ones.
        mix: how the maps join the features (Table 3): "conv3d", "conv2d", "add", or "none" for no maps.
        sasep: the separable convolution (Table 4): "full", "conv3d", "no_spatial" or "no_angular".
        feed_forward: the feed-forward layer (Table 6): "conv" or "ffn".
        match_parameters: add residual blocks to make up for the weights that an ablation removes, as the paper does.
        attention: the attention (Table 5): "asa", "channel", "restormer", "lft" or "epit".

    Raises:
        ValueError: if a variant is unknown.

    Example:
        >>> import torch
        >>> OHT(channels=8, scale=2, disparity=None)(torch.rand(1, 2, 3, 1, 4, 6)).shape
        torch.Size([1, 2, 3, 1, 8, 12])
    """

    def __init__(
        self,
        channels: int,
        scale: int = 4,
        disparity: str | nn.Module | None = "oacc",
        mix: str = "conv3d",
        sasep: str = "full",
        feed_forward: str = "conv",
        match_parameters: bool = True,
        attention: str = "asa",
    ) -> None:
        super().__init__()
        self.channels = channels
        # Not stored at its default, so that training checkpoints that lack it still describe this model.
        self.local_arguments = ("attention",) if attention == "asa" else ()
        self.bicubic = Interpolation(scale, "bicubic")
        self.spec = ModelSpec(
            scale=scale,
            tile_margin=16 if attention == "epit" else 4,
            precisions=("fp16", "fp32"),
            working_values=(14 if attention == "restormer" else 6) * channels,
        )
        self.extractor = Extractor(channels)
        self.mix = None if mix == "none" else MixLayer(channels, mix)
        planes = ["uh", "vw"] * (_BLOCKS // 2)
        self.blocks = nn.Sequential(*(HybridBlock(channels, plane, sasep, feed_forward, attention) for plane in planes))
        if match_parameters:
            lacking = _BODY_WEIGHTS - sum(weight.numel() for weight in self.parameters()) / channels**2
            self.blocks.extend(ResidualBlock(channels) for _ in range(round(lacking / _RESIDUAL_BLOCK_WEIGHTS)))
        self.reconstructor = Reconstructor(channels, scale)
        self._initialise()
        self.disparity = None if disparity is None or self.mix is None else frozen_disparity_model(disparity)
        self.sweep = coarse_sweep()

    def forward(self, x: Tensor, maps: Tensor | None = None) -> Tensor:
        """Upsample `x`. If `maps` of its shape are given, they replace the model's own occlusion maps."""
        check_luma(x, "OHT")
        features = self._view_features(x)
        if self.mix is not None:
            features = self.mix(features, self.occlusion_maps(x) if maps is None else maps)
        return self.reconstructor(self.blocks(features) + features) + self.bicubic(x)

    def _view_features(self, x: Tensor) -> Tensor:
        if autocast_input(x).dtype != torch.bfloat16:
            return self.extractor(x)
        # Rounding the views to bf16's eight bits would cost 0.1 dB; rounding their features costs under 0.01.
        dtype = self.extractor.embedding.weight.dtype
        with torch.autocast(x.device.type, enabled=False):
            return apply_in_chunks(
                lambda views: self.extractor(views).bfloat16(), "hw", x.to(dtype), width=self.channels
            )

    @torch.no_grad()
    def occlusion_maps(self, x: Tensor) -> Tensor:
        """Compute the (B, U, V, 1, H, W) occlusion maps that the network uses for `x`."""
        return torch.ones_like(x) if self.disparity is None else estimate_maps(x, self.disparity, self.sweep)

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. The frozen disparity model stays in eval mode."""
        super().train(mode)
        if self.disparity is not None:
            self.disparity.eval()  # Its batch statistics are frozen too.
        return self

    @torch.no_grad()
    def _initialise(self) -> None:
        for weight in self.parameters():
            if weight.ndim > 1:
                nn.init.xavier_uniform_(weight)
        # Nothing is normalised, so each residual branch starts small, and the whole network close to bicubic.
        for module in self.blocks.modules():
            if isinstance(module, ConvStack):
                module.get_parameter(f"convs.{len(module.convs) - 1}.weight").mul_(0.3)
        self.reconstructor.output.weight.mul_(0.01)


for _name, _channels in {"oht_t": 48, "oht_s": 56, "oht_b": 64}.items():
    register_model(_name, "super_resolution")(partial(OHT, _channels))
