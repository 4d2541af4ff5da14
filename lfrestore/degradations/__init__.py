"""Seeded, batched degradations of (B, U, V, C, H, W) light fields."""

from .camera import Camera

__all__ = ["Camera"]
