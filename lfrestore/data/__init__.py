"""Data sets, tasks, and synthetic light fields."""

from .catalog import SceneFile, find_scenes
from .example import example_scene
from .renderer import Scenes, SceneSettings, render_scenes
from .tasks import Clean, register_task
from .textures import texture_bank
from .water import Water, add_water

__all__ = [
    "Clean",
    "SceneFile",
    "SceneSettings",
    "Scenes",
    "Water",
    "add_water",
    "example_scene",
    "find_scenes",
    "register_task",
    "render_scenes",
    "texture_bank",
]
