"""Scores for restored views and for disparity maps."""

from .disparity import HCI_BORDER, badpix, mse_x100
from .full_reference import psnr, ssim

__all__ = ["HCI_BORDER", "badpix", "mse_x100", "psnr", "ssim"]
