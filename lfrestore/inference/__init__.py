"""Running any model on any light field."""

from .orientation import OrientationWarning
from .restoration import restore
from .surveying import Survey, survey

__all__ = ["OrientationWarning", "Survey", "restore", "survey"]
