"""Tucker decomposition of many three-way tensors at once, by the higher-order SVD."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .tensors import check_floating, precise_dtype

_GAP = 1e-6  # Eigenvalues closer than this share of the largest count as equal in the gradient.


def tucker_factors(x: Tensor, ranks: Sequence[int]) -> list[Tensor]:
    """Compute the leading singular vectors of (..., I, J, K) along each of its last three axes.

    A rank past an axis's length is cut to it. Each vector's sign is arbitrary. The gradient stays finite where
    singular values meet, as on a flat patch, where the true one is unbounded.

    Returns:
        Three matrices, each (..., length, rank).

    Raises:
        ValueError: if `x` has fewer than three axes, or `ranks` is not three positive numbers.

    Example:
        >>> [tuple(factor.shape) for factor in tucker_factors(torch.rand(4, 5, 6), (2, 3, 9))]
        [(4, 2), (5, 3), (6, 6)]
    """
    check_floating(x, "tucker_factors")
    if x.ndim < 3 or len(ranks) != 3 or min(ranks) < 1:
        raise ValueError(f"expected (..., I, J, K) and three positive ranks, got shape {tuple(x.shape)} and {ranks}")
    factors = []
    for dim, rank in zip((-3, -2, -1), ranks, strict=True):
        # Squaring halves the digits, so the small Gram matrix is made and solved in float64.
        unfolded = x.movedim(dim, -3).flatten(-2).to("cpu" if x.is_mps else x.device).double()
        vectors = _GuardedEigenvectors.apply(unfolded @ unfolded.mT)
        factors.append(vectors[..., -rank:].flip(-1).to(precise_dtype(x)).to(x.device))
    return factors


def tucker_core(x: Tensor, ranks: Sequence[int], factors: Sequence[Tensor] | None = None) -> Tensor:
    """Compute the (..., *ranks) Tucker core of (..., I, J, K).

    The core is the projection of `x` on `factors`, which are by default its own `tucker_factors`.

    Raises:
        ValueError: if `x` has fewer than three axes, or `ranks` is not three positive numbers.

    Example:
        >>> tucker_core(torch.rand(2, 9, 16, 6), (4, 8, 3)).shape
        torch.Size([2, 4, 8, 3])
    """
    with torch.autocast(x.device.type, enabled=False):
        core = x.to(precise_dtype(x))
        for factor in tucker_factors(x, ranks) if factors is None else factors:
            core = (core.flatten(-2).mT @ factor).unflatten(-2, core.shape[-2:])  # The next axis comes first.
    return core


class _GuardedEigenvectors(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gram: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(gram.nan_to_num(0, 0, 0))  # It would raise; NaN still reaches the core.
        ctx.save_for_backward(values, vectors)
        return vectors

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        values, vectors = ctx.saved_tensors
        gaps = values[..., None, :] - values[..., None]
        guard = (_GAP * values[..., -1:, None]).square() + 1e-24
        return vectors @ (gaps / (gaps.square() + guard) * (vectors.mT @ upstream)) @ vectors.mT
