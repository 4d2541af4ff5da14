"""The built-in models. Importing a model's file registers it."""

from ..registry import reserve_registered_names
from .distgssr import DistgSSR
from .epit import EPIT
from .interpolation import Interpolation
from .lft import LFT
from .oacc import OACC
from .oht import OHT
from .plane_sweep import PlaneSweep

__all__ = ["EPIT", "LFT", "OACC", "OHT", "DistgSSR", "Interpolation", "PlaneSweep"]

reserve_registered_names()
