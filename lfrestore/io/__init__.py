"""Reading and writing light fields and disparity maps."""

from .dispatch import check_destination, check_source, describe_saved, load, save
from .folder import read_parameters
from .pfm import load_disparity

__all__ = ["check_destination", "check_source", "describe_saved", "load", "load_disparity", "read_parameters", "save"]
