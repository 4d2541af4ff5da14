"""The parts of OHT, with the variants of the paper's ablations."""

from torch import Tensor, nn

from ...ops import ConvFeedForward, ConvStack, PlaneConv, SASepConv
from ...ops.tensors import join_channels
from ...utils.suggest import unknown_name
from ..layers import Extractor
from .attentions import create_attention


class VolumeStack(ConvStack):
    """3x3x3 convolutions over (flattened views, H, W)."""

    def __init__(self, widths: list[int]) -> None:
        super().__init__(widths, "vhw")

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        flat_residual = None if residual is None else residual.flatten(1, 2)[:, None]
        return super().forward(x.flatten(1, 2)[:, None], flat_residual)[:, 0].unflatten(1, x.shape[1:3])


class MixLayer(nn.Module):
    """Embeds the occlusion maps in the views' features (Eq. 2, Table 3)."""

    def __init__(self, channels: int, variant: str) -> None:
        super().__init__()
        if variant not in ("conv3d", "conv2d", "add"):
            raise unknown_name("mix", variant, ["conv3d", "conv2d", "add", "none"])
        self.adds = variant == "add"
        widths = [channels if self.adds else 2 * channels, *[channels] * 4]
        self.extractor = Extractor(channels)
        self.stack = ConvStack(widths) if variant == "conv2d" else VolumeStack(widths)

    def forward(self, features: Tensor, maps: Tensor) -> Tensor:
        return self.stack(self._joined(features, self.extractor(maps)), features)

    def _joined(self, features: Tensor, embedded: Tensor) -> Tensor:
        return features + embedded if self.adds else join_channels([features, embedded])


class HybridBlock(nn.Module):
    """Computes `x + CFFL(ASA(x + SASep(x)))`. CFFL works over `plane`, and SASep along the other angular axis."""

    def __init__(self, channels: int, plane: str, sasep: str, feed_forward: str, attention: str) -> None:
        super().__init__()
        axis = "v" if plane == "uh" else "u"
        local_layers = {
            "full": lambda: SASepConv(channels, axis),
            "conv3d": lambda: VolumeStack([channels] * 2),
            "no_spatial": lambda: PlaneConv(channels, channels, axis, bias=False),
            "no_angular": lambda: ConvStack([channels] * 4),
        }
        feed_forward_layers = {
            "conv": lambda: ConvFeedForward(channels, plane),
            "ffn": lambda: ConvStack([channels, 4 * channels, channels], kernel_size=1),
        }
        if sasep not in local_layers:
            raise unknown_name("sasep", sasep, local_layers)
        if feed_forward not in feed_forward_layers:
            raise unknown_name("feed_forward", feed_forward, feed_forward_layers)
        self.sasep = local_layers[sasep]()
        self.attention = create_attention(attention, channels, plane)
        self.feed_forward = feed_forward_layers[feed_forward]()

    def forward(self, x: Tensor) -> Tensor:
        return self.feed_forward(self.attention(self.sasep(x, x)), x)


class ResidualBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stack = ConvStack([channels] * 3)

    def forward(self, x: Tensor) -> Tensor:
        return self.stack(x, x)
