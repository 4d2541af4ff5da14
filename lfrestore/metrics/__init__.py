"""Scores for restored views and for disparity maps."""

from .color import delta_e
from .disparity import HCI_BORDER, badpix, mse_x100
from .full_reference import psnr, ssim
from .learned import learned_metric
from .underwater import ccf, uciqe, uiqm

__all__ = ["HCI_BORDER", "badpix", "ccf", "delta_e", "learned_metric", "mse_x100", "psnr", "ssim", "uciqe", "uiqm"]
