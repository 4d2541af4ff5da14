"""One trainer for every model and task."""

from .recipe import Recipe, Source, load_recipe
from .trainer import train

__all__ = ["Recipe", "Source", "load_recipe", "train"]
