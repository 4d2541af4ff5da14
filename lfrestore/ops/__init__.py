"""Differentiable light-field operations on (B, U, V, C, H, W) tensors."""

from .attention import AngularSelfAttention, angular_self_attention
from .bicubic import resize
from .color import rgb_to_luma, rgb_to_ycbcr, ycbcr_to_rgb
from .conv import PlaneConv, plane_conv
from .cost import cost_volume
from .dispatch import backend
from .fold import EPIFold
from .layers import ConvFeedForward, ConvStack, MultiPatternConv, SASepConv
from .reconstruction import Reconstructor, reconstruct
from .reshape import from_epi, from_macropixel, from_mosaic, to_epi, to_macropixel, to_mosaic
from .statistics import frame_mean
from .transformer import EPITransformer
from .tucker import tucker_core, tucker_factors
from .warp import occlusion_maps, refocus, warp_to_center
from .windows import epi_attention, window_attention

__all__ = [
    "AngularSelfAttention",
    "ConvFeedForward",
    "ConvStack",
    "EPIFold",
    "EPITransformer",
    "MultiPatternConv",
    "PlaneConv",
    "Reconstructor",
    "SASepConv",
    "angular_self_attention",
    "backend",
    "cost_volume",
    "epi_attention",
    "frame_mean",
    "from_epi",
    "from_macropixel",
    "from_mosaic",
    "occlusion_maps",
    "plane_conv",
    "reconstruct",
    "refocus",
    "resize",
    "rgb_to_luma",
    "rgb_to_ycbcr",
    "to_epi",
    "to_macropixel",
    "to_mosaic",
    "tucker_core",
    "tucker_factors",
    "warp_to_center",
    "window_attention",
    "ycbcr_to_rgb",
]
