"""OHT, the Occlusion-Embedded Hybrid Transformer (Xiao, Li and Jia, AAAI 2025)."""

from .network import OHT

__all__ = ["OHT"]
