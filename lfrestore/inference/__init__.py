"""Running any model on any light field."""

from .orientation import OrientationWarning
from .restoration import restore
from .similarity import is_one_scene
from .surveying import Survey, survey

__all__ = ["OrientationWarning", "Survey", "is_one_scene", "restore", "survey"]
