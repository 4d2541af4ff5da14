"""Losses on pixels and on their differences."""

import torch
from torch import Tensor

from ..ops.tensors import check_light_field


def charbonnier_loss(output: Tensor, target: Tensor, epsilon: float = 1e-3) -> Tensor:
    """L1, rounded off within `epsilon` of zero.

    >>> charbonnier_loss(torch.zeros(2), torch.full((2,), 3.0), epsilon=4)
    tensor(5.)
    """
    return ((output - target).square() + epsilon**2).sqrt().mean()


def rmse_loss(output: Tensor, target: Tensor) -> Tensor:
    """Average each scene's root mean squared error. It aims at PSNR, and hard scenes do not drown easy ones.

    >>> rmse_loss(torch.zeros(2, 4), torch.tensor([[1.0], [3.0]]).expand(2, 4))
    tensor(2.)
    """
    # The floor keeps the gradient finite where a scene is exact.
    return ((output - target).square().flatten(1).mean(1) + 1e-8).sqrt().mean()


def epi_gradient_loss(output: Tensor, target: Tensor) -> Tensor:
    """The mean L1 error of the differences along U, V, H and W, which are the gradients of both kinds of EPI."""
    check_light_field(output, "epi_gradient_loss")
    error = output - target
    return torch.stack([error.diff(dim=dim).abs().mean() for dim in (1, 2, 4, 5) if error.shape[dim] > 1]).mean()
