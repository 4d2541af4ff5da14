"""Reading and writing light fields and disparity maps."""

from .dispatch import load, save
from .pfm import load_disparity

__all__ = ["load", "load_disparity", "save"]
