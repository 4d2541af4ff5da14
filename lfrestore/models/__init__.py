"""The built-in models. Importing a model's file registers it."""

from ..registry import reserve_registered_names
from .interpolation import Interpolation
from .oacc import OACC
from .oht import OHT
from .plane_sweep import PlaneSweep

__all__ = ["OACC", "OHT", "Interpolation", "PlaneSweep"]

reserve_registered_names()
