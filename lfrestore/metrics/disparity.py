"""The HCI 4D Light Field Benchmark's scores for a disparity map."""

from torch import Tensor

from ..lightfield import LightFieldLike, as_disparity_map

HCI_BORDER = 15


def badpix(
    estimate: LightFieldLike, truth: LightFieldLike, threshold: float = 0.07, *, border: int = HCI_BORDER
) -> Tensor:
    """The percentage of pixels of (..., H, W) that are wrong by more than `threshold`, or are NaN.

    As in the benchmark, `border` pixels on each side are left out, and so are pixels with no finite truth.

    >>> import torch
    >>> badpix(torch.tensor([[0.0, 0.05, 0.1, 0.0]]), torch.zeros(1, 4), border=0)
    tensor(25.)
    """
    return 100 * (~(_errors(estimate, truth, border).abs() <= threshold)).float().mean()


def mse_x100(estimate: LightFieldLike, truth: LightFieldLike, *, border: int = HCI_BORDER) -> Tensor:
    """A hundred times the mean squared error, over the same pixels as `badpix`."""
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
