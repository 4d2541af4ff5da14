"""Pictures of light fields."""

from .figures import error_map, side_by_side

__all__ = ["error_map", "side_by_side"]
