"""Synthetic light fields."""

from .renderer import Scenes, SceneSettings, render_scenes
from .textures import texture_bank

__all__ = ["SceneSettings", "Scenes", "render_scenes", "texture_bank"]
