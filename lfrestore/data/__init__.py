"""Data sets, tasks, and synthetic light fields."""

from ..degradations.water import Water, add_water
from ..tasks import Clean, register_task
from .catalog import SceneFile, find_scenes
from .synthetic.example import example_scene
from .synthetic.renderer import Scenes, SceneSettings, render_scenes
from .synthetic.textures import texture_bank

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
