"""The HCI 4D Light Field Benchmark's scores for a disparity map."""

from torch import Tensor

from ..lightfield import LightFieldLike, as_disparity_map

HCI_BORDER = 15


def badpix(
    estimate: LightFieldLike, truth: LightFieldLike, threshold: float = 0.07, *, border: int = HCI_BORDER
) -> Tensor:
    """Compute BadPix: the percentage of pixels whose disparity is wrong by more than `threshold`, or is NaN.

    Args:
        estimate: a (..., H, W) disparity map, or a light field that has one.
        truth: the same. Pixels where it is not finite are left out.
        threshold: the largest error that counts as right, in pixels per view step.
        border: the pixels to leave out on each side, by default as many as in the benchmark.

    Raises:
        ValueError: if the shapes differ, or the border leaves nothing.

    Example:
        >>> import torch
        >>> badpix(torch.tensor([[0.0, 0.05, 0.1, 0.0]]), torch.zeros(1, 4), border=0)
        tensor(25.)
    """
    return 100 * (~(_errors(estimate, truth, border).abs() <= threshold)).float().mean()


def mse_x100(estimate: LightFieldLike, truth: LightFieldLike, *, border: int = HCI_BORDER) -> Tensor:
    """Compute 100 times the mean squared error of a disparity map. The arguments and errors are those of `badpix`.

    Example:
        >>> import torch
        >>> mse_x100(torch.full((2, 3), 0.5), torch.zeros(2, 3), border=0)
        tensor(25.)
    """
    return 100 * _errors(estimate, truth, border).square().mean()


def _errors(estimate: LightFieldLike, truth: LightFieldLike, border: int) -> Tensor:
    estimate, truth = as_disparity_map(estimate), as_disparity_map(truth)
    if estimate.shape != truth.shape or truth.ndim < 2:
        raise ValueError(
            f"expected two (..., H, W) maps of one shape, got {tuple(estimate.shape)} and {tuple(truth.shape)}"
        )
    height, width = truth.shape[-2:]
    if not 0 <= 2 * border < min(height, width):
        raise ValueError(f"a border of {border} leaves nothing of a {height}x{width} map; pass a smaller border=")
    inner = ..., slice(border, height - border), slice(border, width - border)
    truth = truth[inner].to(estimate.device)
    return (estimate[inner].float() - truth)[truth.isfinite()]
