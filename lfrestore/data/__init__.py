"""Datasets for training, their augmentations, and synthetic light fields."""

from ..degradations.water import Water, add_water
from ..tasks import Clean, register_task
from .augment import hflip, random_flip_rotate, rotate90, vflip
from .catalog import SceneFile, find_scenes
from .patches import PatchDataset
from .synthetic.dataset import SyntheticDataset
from .synthetic.example import example_scene
from .synthetic.renderer import Scenes, SceneSettings, render_scenes
from .synthetic.textures import texture_bank

__all__ = [
    "Clean",
    "PatchDataset",
    "SceneFile",
    "SceneSettings",
    "Scenes",
    "SyntheticDataset",
    "Water",
    "add_water",
    "example_scene",
    "find_scenes",
    "hflip",
    "random_flip_rotate",
    "register_task",
    "render_scenes",
    "rotate90",
    "texture_bank",
    "vflip",
]
