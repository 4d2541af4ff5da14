"""Running any model on any light field."""

from ..geometry.orientation import OrientationWarning
from ..geometry.similarity import is_one_scene
from .restoration import restore
from .sequence import for_sequence
from .surveying import Survey, survey

__all__ = ["OrientationWarning", "Survey", "for_sequence", "is_one_scene", "restore", "survey"]
