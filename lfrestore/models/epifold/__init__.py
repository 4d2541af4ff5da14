"""EPIFold: super-resolution and restoration with rows and columns of views folded into channels."""

from .network import EPIFoldNet, EPIFoldReal

__all__ = ["EPIFoldNet", "EPIFoldReal"]
