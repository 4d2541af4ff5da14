"""Running any model on any light field."""

from ..geometry.orientation import OrientationWarning
from ..geometry.similarity import is_one_scene
from .estimation import DisparityEstimate, estimate_disparity
from .restoration import restore
from .sequence import for_sequence
from .surveying import Survey, survey

__all__ = [
    "DisparityEstimate",
    "OrientationWarning",
    "Survey",
    "estimate_disparity",
    "for_sequence",
    "is_one_scene",
    "restore",
    "survey",
]
