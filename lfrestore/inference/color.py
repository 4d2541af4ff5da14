"""Converting between a light field's channels and those that a model takes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, rgb_to_luma
from ..ops.chunks import apply_in_chunks
from ..ops.color import as_rgb, luma_to_grey
from ..registry.spec import ModelSpec


def to_model(views: Tensor, spec: ModelSpec) -> Tensor:
    """Convert (..., C, H, W) RGB or grey to the model's colours. Grey counts as RGB with three equal channels."""
    if spec.color == "luma":
        return rgb_to_luma(views)
    return as_rgb(views) if spec.color == "rgb" else views


def from_model(output: Tensor, views: Tensor, spec: ModelSpec) -> Tensor:
    """Give a model's `output` the channels of its input `views`. A luma model's chroma is interpolated from them."""
    if spec.color != "luma":
        return output if output.shape[-3] == views.shape[-3] else output.mean(-3, keepdim=True)
    if views.shape[-3] == 1:
        return luma_to_grey(output)
    return apply_in_chunks(_colored, "hw", output, on_grid_of(output, views), width=3)


def on_grid_of(output: Tensor, views: Tensor) -> Tensor:
    """Interpolate (..., U, V, C, H, W) `views` linearly to the grid of `output`, so that the corner views meet."""
    for dim in (-5, -4):
        if -dim <= views.ndim and views.shape[dim] != output.shape[dim]:
            identity = torch.eye(views.shape[dim], dtype=views.dtype, device=views.device)
            weights = F.interpolate(identity[None], output.shape[dim], mode="linear", align_corners=True)[0]
            views = (views.movedim(dim, -1) @ weights).movedim(-1, dim)
    return views


def _colored(luma: Tensor, views: Tensor) -> Tensor:
    # A colour is its luma's grey plus a part that chroma alone sets, so no conversion is needed at the large size.
    chroma = views - luma_to_grey(rgb_to_luma(views))
    return resize(chroma, size=(luma.shape[-2], luma.shape[-1])).add_(luma_to_grey(luma))
