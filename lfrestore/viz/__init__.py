"""Seeing light fields: a viewer for notebooks and browsers, figures for papers, and animations."""

from .animation import animate
from .comparison import compare
from .figures import center_views, disparity_map, epis, occlusion_maps, refocused, view_grid
from .images import error_map, side_by_side
from .maps import colorize, save_map
from .page import Viewer, viewer

__all__ = [
    "Viewer",
    "animate",
    "center_views",
    "colorize",
    "compare",
    "disparity_map",
    "epis",
    "error_map",
    "occlusion_maps",
    "refocused",
    "save_map",
    "side_by_side",
    "view_grid",
    "viewer",
]
