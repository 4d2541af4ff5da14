"""The built-in models. Importing a model's file registers it."""

from ..registry.models import reserve_registered_names
from .basiclfsr.distgssr import DistgSSR
from .basiclfsr.epit import EPIT
from .basiclfsr.lft import LFT
from .classical import Fusion, GrayWorld, Stretch
from .epifold import EPIFoldNet, EPIFoldReal
from .geodiff import GeoDiffLF
from .interpolation import Interpolation
from .new_views import BlendViews, EPIFoldViews, WarpViews
from .oacc import OACC
from .oht import OHT
from .plane_sweep import PlaneSweep
from .sea_thru import SeaThru
from .sweepnet import SweepNet

__all__ = [
    "EPIT",
    "LFT",
    "OACC",
    "OHT",
    "BlendViews",
    "DistgSSR",
    "EPIFoldNet",
    "EPIFoldReal",
    "EPIFoldViews",
    "Fusion",
    "GeoDiffLF",
    "GrayWorld",
    "Interpolation",
    "PlaneSweep",
    "SeaThru",
    "Stretch",
    "SweepNet",
    "WarpViews",
]

WEIGHTLESS = (
    "bicubic",
    "bilinear",
    "blend_views",
    "fusion",
    "gray_world",
    "plane_sweep",
    "sea_thru",
    "stretch",
    "unchanged",
    "warp_views",
)

reserve_registered_names()
