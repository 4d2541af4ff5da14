"""Running any model on any light field."""

from .restoration import restore

__all__ = ["restore"]
