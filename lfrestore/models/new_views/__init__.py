"""Models that make new views between the given ones."""

from .baselines import BlendViews, WarpViews
from .network import EPIFoldViews

__all__ = ["BlendViews", "EPIFoldViews", "WarpViews"]
