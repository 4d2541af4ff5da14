"""OHT's occlusion maps (Eq. 4 to 6), from a frozen disparity model that is backed by a plane sweep."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import occlusion_maps
from ...registry.metadata import spec_of
from ...registry.models import create_model
from ...tasks import get_task
from ...utils.axes import central_slices
from ..plane_sweep import PlaneSweep


def frozen_disparity_model(model: str | nn.Module) -> nn.Module:
    """Copy a model and turn its parameters into buffers, which are stored but neither trained nor counted."""
    if not isinstance(model, str | nn.Module):
        raise ValueError(f"disparity must be a model, a model's name or None, got {model!r}")
    frozen = create_model(model, pretrained=True) if isinstance(model, str) else copy.deepcopy(model)
    spec = spec_of(frozen)
    if get_task(spec.task).outputs_views or spec.color == "rgb":
        raise ValueError(
            f"OHT needs a disparity model that takes luma, got a {spec.task} model that takes {spec.color}"
        )
    for module in frozen.modules():
        for name, parameter in list(module.named_parameters(recurse=False)):
            delattr(module, name)
            module.register_buffer(name, parameter.detach())
    return frozen.eval()


def coarse_sweep() -> PlaneSweep:
    """Make the quick plane sweep that backs up the disparity model."""
    return PlaneSweep(step=0.5, reach=2)


def estimate_maps(x: Tensor, model: nn.Module, sweep: PlaneSweep) -> Tensor:
    """Compute occlusion maps for (B, U, V, 1, H, W). `sweep` serves where `model` lacks the grid or the range."""
    grid = x.shape[1], x.shape[2]
    spec = spec_of(model)
    wanted = spec.grid or grid
    if grid == (1, 1):
        return torch.ones_like(x)
    if grid[0] < wanted[0] or grid[1] < wanted[1]:
        return occlusion_maps(x, sweep(x))
    rows, columns = central_slices(grid, wanted)
    maps = occlusion_maps(x, spec.run(model, x[:, rows, columns]))
    limit = getattr(model, "max_disparity", sweep.max_disparity)
    if limit >= sweep.max_disparity:
        return maps
    # Chosen pixel by pixel, so that the answer does not depend on what else a tile holds.
    swept = sweep(x)
    swept_maps = occlusion_maps(x, swept)
    advantage = F.avg_pool2d((swept_maps - maps).mean((1, 2)), 7, 1, 3)
    return torch.where(((swept[:, None].abs() > limit) & (advantage > 0))[:, None, None], swept_maps, maps)
