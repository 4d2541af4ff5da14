"""PSNR and SSIM, as the BasicLFSR benchmark defines them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

import torch
from torch import Tensor

from ..lightfield import LightFieldLike, as_light_field, check_scale
from ..ops import rgb_to_luma
from ..ops.blur import gaussian_kernel1d, window_sum
from ..ops.tensors import check_floating, is_transformed, precise_dtype

Reduction = Literal["mean", "none"]

_WINDOW = gaussian_kernel1d(1.5, 5)
_PIXELS_AT_ONCE = {"cpu": 2**17}  # A CPU wants its cache; a GPU wants few launches.
_CHECKS_SCALE = ContextVar("checks_scale", default=True)


def psnr(
    restored: LightFieldLike, reference: LightFieldLike, *, luma: bool = True, reduction: Reduction = "mean"
) -> Tensor:
    """Compute each view's PSNR in dB, with a peak of 1. Higher is better.

    Args:
        restored: a light field, or a (..., C, H, W) tensor, in [0, 1].
        reference: the ground truth, of the same shape.
        luma: score RGB on its BT.601 luma. False scores all three channels. One channel is scored as it is.
        reduction: "mean" averages over the views, and "none" keeps each view's score.

    Returns:
        A scalar or, with `reduction="none"`, a tensor of shape (...).

    Raises:
        ValueError: if the shapes differ, or the values are on another scale, such as 0 to 255.

    Example:
        >>> psnr(torch.full((3, 5, 1, 8, 6), 0.1), torch.zeros(3, 5, 1, 8, 6))
        tensor(20.)
    """
    return score_views(
        [restored, reference], luma, reduction, lambda x, y: -10 * (x - y).square().mean((1, 2, 3)).log10()
    )


def ssim(
    restored: LightFieldLike,
    reference: LightFieldLike,
    *,
    data_range: float = 2.0,
    luma: bool = True,
    reduction: Reduction = "mean",
) -> Tensor:
    """Compute each view's SSIM, as scikit-image does with Gaussian weights. The other arguments are those of `psnr`.

    Published light-field tables use a data range of 2, which old scikit-image assumed for floats. Pass 1 to compare
    with SSIM as other fields report it.

    Raises:
        ValueError: if the views are smaller than 11x11 pixels, and as in `psnr`.

    Example:
        >>> views = torch.rand(2, 3, 1, 12, 16)
        >>> ssim(views, views).round(decimals=3)
        tensor(1.)
    """
    side = len(_WINDOW)

    def score(x: Tensor, y: Tensor) -> Tensor:
        if min(x.shape[2:]) < side:
            raise ValueError(f"SSIM needs views of {side}x{side} pixels or more, got {x.shape[2]}x{x.shape[3]}")
        mean_x, mean_y, squares, products = map(_blur, (x, y, x * x + y * y, x * y))
        mean_squares, mean_product = mean_x * mean_x + mean_y * mean_y, mean_x * mean_y
        unbiased = side**2 / (side**2 - 1)
        c1, c2 = (0.01 * data_range) ** 2, (0.03 * data_range) ** 2
        structure = (2 * unbiased * (products - mean_product) + c2) / (unbiased * (squares - mean_squares) + c2)
        return ((2 * mean_product + c1) / (mean_squares + c1) * structure).mean((1, 2, 3))

    # A stated range other than the published tables' stands for the values' own.
    return score_views([restored, reference], luma, reduction, score, peak=data_range if data_range > 2 else 1)


@contextmanager
def allow_any_scale() -> Iterator[None]:
    """Let metrics score values far outside [0, 1], as an untrained network gives."""
    token = _CHECKS_SCALE.set(False)
    try:
        yield
    finally:
        _CHECKS_SCALE.reset(token)


def _blur(x: Tensor) -> Tensor:
    """Apply the Gaussian window without padding. It sums slices, which TF32 and autocast do not round."""
    return window_sum(window_sum(x, 2, _WINDOW), 3, _WINDOW)


def score_views(
    inputs: Sequence[LightFieldLike],
    luma: bool,
    reduction: Reduction,
    score: Callable[..., Tensor],
    peak: float = 1,
) -> Tensor:
    """Apply `score` to (N, C, H, W) batches of views, from one input or from two of a shape."""
    tensors = [value if isinstance(value, Tensor) else as_light_field(value).data for value in inputs]
    x, y = tensors[0], tensors[-1]
    if x.shape != y.shape or x.ndim < 3 or x.shape[-3] not in (1, 3):
        raise ValueError(
            f"expected (..., C, H, W) inputs of one shape with 1 or 3 channels, "
            f"got {tuple(x.shape)} and {tuple(y.shape)}"
        )
    if reduction not in ("mean", "none"):
        raise ValueError(f'reduction must be "mean" or "none", got {reduction!r}')
    for views in tensors:
        check_floating(views, "a metric")
    # A loss must take whatever a network gives, and must not wait for the device.
    if not is_transformed() and not (x.requires_grad or y.requires_grad) and _CHECKS_SCALE.get():
        for views in tensors:
            check_scale(views if peak == 1 else views / peak, "rescale them before scoring, as by dividing by 255")

    def prepared(views: Tensor) -> Tensor:
        views = views.to(x.device, precise_dtype(views))
        return rgb_to_luma(views) if luma and views.shape[1] == 3 else views

    at_once = max(1, _PIXELS_AT_ONCE.get(x.device.type, 2**24) // (x.shape[-2] * x.shape[-1]))
    chunks = zip(*(views.reshape(-1, *x.shape[-3:]).split(at_once) for views in tensors), strict=True)
    scores = torch.cat([score(*map(prepared, chunk)) for chunk in chunks]).view(x.shape[:-3])
    return scores.mean() if reduction == "mean" else scores
