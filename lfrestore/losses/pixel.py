"""Losses on pixels and on their differences."""

import torch
from torch import Tensor

from ..ops.tensors import check_light_field


def charbonnier_loss(output: Tensor, target: Tensor, epsilon: float = 1e-3) -> Tensor:
    """Compute the Charbonnier loss: the mean of `sqrt(error² + epsilon²)`, which is L1 made smooth near zero.

    `output` and `target` have one shape, which may be any.

    Example:
        >>> charbonnier_loss(torch.zeros(2), torch.full((2,), 3.0), epsilon=4)
        tensor(5.)
    """
    return ((output - target).square() + epsilon**2).sqrt().mean()


def rmse_loss(output: Tensor, target: Tensor) -> Tensor:
    """Average each scene's root mean squared error. It aims at PSNR, and hard scenes do not outweigh easy ones.

    `output` and `target` have one shape, (B, ...).

    Example:
        >>> rmse_loss(torch.zeros(2, 4), torch.tensor([[1.0], [3.0]]).expand(2, 4))
        tensor(2.)
    """
    # The floor keeps the gradient finite where a scene is exact.
    return ((output - target).square().flatten(1).mean(1) + 1e-8).sqrt().mean()


def epi_gradient_loss(output: Tensor, target: Tensor) -> Tensor:
    """Compute the mean L1 error of the differences along U, V, H and W: the gradients of the epipolar-plane images.

    Raises:
        ValueError: `output` is not (B, U, V, C, H, W).

    Example:
        >>> x = torch.zeros(1, 3, 5, 1, 8, 6)
        >>> epi_gradient_loss(x + 0.5, x)
        tensor(0.)
    """
    check_light_field(output, "epi_gradient_loss")
    error = output - target
    return torch.stack([error.diff(dim=dim).abs().mean() for dim in (1, 2, 4, 5) if error.shape[dim] > 1]).mean()
