"""Losses on (B, U, V, C, H, W) tensors. Any of them can be `train`'s `loss=`."""

from .geometry import TuckerGeometryLoss
from .pixel import charbonnier_loss, epi_gradient_loss, rmse_loss

__all__ = ["TuckerGeometryLoss", "charbonnier_loss", "epi_gradient_loss", "rmse_loss"]
