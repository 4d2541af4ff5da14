"""Pictures of light fields."""

from .figures import side_by_side

__all__ = ["side_by_side"]
