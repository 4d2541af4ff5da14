"""The guide's loss, and the nearness that it learns from."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry.disparity import project_disparity
from ...geometry.nearness import as_nearness, estimate_nearness, side_by_haze
from ...ops.tensors import center_view
from .clearing import enlarged
from .guide import Guide

_DRY, _WET_WEIGHT = 0.015, 0.02


def guide_loss(
    guide: Guide, views: Tensor, target: Tensor, disparity: Tensor | None, wanted: int
) -> tuple[Tensor, Tensor]:
    """Return the guide's loss on the centre views, and all views of the first `wanted` scenes as it clears them.

    Args:
        guide: the network.
        views: (B, U, V, 3, H, W), whole frames at a small size.
        target: the same without water.
        disparity: the centre view's true one, as (B, 1, 1, 1, H, W), rising towards the camera. Without it, nearness
            is estimated from the views.
        wanted: how many scenes to clear in every view.
    """
    image, clear, size = center_view(views), center_view(target), views.shape[-2:]
    if disparity is None:
        maps, evidence = _estimated(views)
    else:
        maps, evidence = _simulated(views, disparity[:, 0, 0, 0], wanted)
    field = guide(image, maps[0], evidence)
    coefficients = enlarged(field.coefficients, size)
    errors = field.apply(image[:, None], maps[0][:, None], coefficients)[:, 0] - clear
    wet = (image - clear).abs().mean((1, 2, 3)) > _DRY
    loss = (errors.square().mean((1, 2, 3)) + 1e-5).sqrt().mean()
    loss = loss + _WET_WEIGHT * F.binary_cross_entropy_with_logits(field.wet, wet.float())
    with torch.no_grad():
        first = field._make(part[:wanted] for part in field)
        cleared = first.apply(views[:wanted].flatten(1, 2), maps[1][:wanted], coefficients[:wanted])
    return loss, cleared.clamp(0, 1).unflatten(1, views.shape[1:3])


def _estimated(views: Tensor) -> tuple[tuple[Tensor, Tensor], Tensor]:
    found = [estimate_nearness(scene) for scene in views]
    unknown = torch.full_like(views[0, :, :, 0], 0.5)
    maps = torch.stack([unknown if each is None else enlarged(each.maps, views.shape[-2:]) for each in found])
    evidence = views.new_tensor([[each is not None, each is not None and each.certain] for each in found])
    return (center_view(maps), maps.flatten(1, 2)), evidence


def _simulated(views: Tensor, disparity: Tensor, wanted: int) -> tuple[tuple[Tensor, Tensor], Tensor]:
    true = as_nearness(disparity, disparity)
    nearness, evidence = _as_estimated(center_view(views), true)
    if views.shape[1:3] == (1, 1):
        return (nearness, nearness[:, None]), evidence
    steps = torch.cartesian_prod(*(torch.arange(count, device=views.device) - count // 2 for count in views.shape[1:3]))
    moved = as_nearness(project_disparity(disparity[:wanted], steps), disparity[:wanted]) - true[:wanted, None]
    return (nearness, (nearness[:wanted, None] + moved * evidence[:wanted, 1, None, None, None]).clamp(0, 1)), evidence


def _as_estimated(image: Tensor, nearness: Tensor) -> tuple[Tensor, Tensor]:
    """Give the true (B, H, W) `nearness` a plane sweep's faults, for training. Return it and `Guide`'s flags.

    A third of the scenes lose it, as single views do. Half the others take its sign from the haze, and a few get
    another scene's.
    """
    batch, size = len(image), nearness.shape[-2:]
    measured, certain, wrong, soft, noisy, blank = torch.rand(6, batch, 1, 1, device=image.device)

    def blotches(side: int) -> Tensor:
        return F.interpolate(torch.randn(batch, 1, side, side, device=image.device), size, mode="bilinear")[:, 0]

    contrast = F.avg_pool2d((image - F.avg_pool2d(image, 3, 1, 1, count_include_pad=False)).abs().mean(1), 5, 1, 2)
    nearness = nearness.lerp(F.avg_pool2d(nearness, 3, 1, 1, count_include_pad=False), soft)
    nearness = nearness.lerp(0.15 + 0.2 * blotches(6), (-contrast / (0.003 * blank**3 + 1e-6)).exp())
    nearness = (nearness + 0.1 * noisy**2 * blotches(12)).clamp(0, 1)
    nearness = torch.where(wrong < 0.03, nearness.roll(1, 0), nearness)
    measured, certain = measured > 1 / 3, (measured > 1 / 3) & (certain < 0.5) & (wrong >= 0.03)
    kept = certain | (side_by_haze(image, nearness) > 0)[:, None, None]
    nearness = torch.where(measured, torch.where(kept, nearness, 1 - nearness), 0.5)
    return nearness, torch.cat([measured, certain], 1)[..., 0].float()
