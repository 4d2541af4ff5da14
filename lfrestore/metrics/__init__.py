"""Scores for restored views and for disparity maps."""

from .disparity import badpix, mse_x100
from .full_reference import psnr, ssim

__all__ = ["badpix", "mse_x100", "psnr", "ssim"]
