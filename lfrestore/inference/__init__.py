"""Running any model on any light field."""

from ..geometry.orientation import OrientationWarning
from ..geometry.similarity import is_one_scene
from .restoration import restore
from .surveying import Survey, survey

__all__ = ["OrientationWarning", "Survey", "is_one_scene", "restore", "survey"]
