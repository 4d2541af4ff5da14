"""The built-in models. Importing a model's file registers it."""

from ..registry import reserve_registered_names
from .classical import Fusion, GrayWorld
from .distgssr import DistgSSR
from .epifold import EPIFoldNet, EPIFoldReal
from .epit import EPIT
from .geodiff import GeoDiffLF
from .interpolation import Interpolation
from .lft import LFT
from .oacc import OACC
from .oht import OHT
from .plane_sweep import PlaneSweep

__all__ = [
    "EPIT",
    "LFT",
    "OACC",
    "OHT",
    "DistgSSR",
    "EPIFoldNet",
    "EPIFoldReal",
    "Fusion",
    "GeoDiffLF",
    "GrayWorld",
    "Interpolation",
    "PlaneSweep",
]

WEIGHTLESS = ("bicubic", "bilinear", "fusion", "gray_world", "plane_sweep", "unchanged")

reserve_registered_names()
