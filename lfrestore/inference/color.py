"""Between a light field's channels and those that a model takes."""

import torch
from torch import Tensor

from ..ops import resize, rgb_to_luma, rgb_to_ycbcr, ycbcr_to_rgb
from ..ops.color import as_rgb
from ..ops.pieces import in_pieces
from ..spec import ModelSpec


def to_model(views: Tensor, spec: ModelSpec) -> Tensor:
    """(..., C, H, W) RGB or grey, as the model takes it. Grey is treated as RGB with three equal channels."""
    if spec.color == "luma":
        return rgb_to_luma(views)
    return as_rgb(views) if spec.color == "rgb" else views


def from_model(output: Tensor, views: Tensor, spec: ModelSpec) -> Tensor:
    """The model's output for `views`, with their channels again. A luma model's chroma is enlarged bicubically."""
    if spec.color == "luma":
        output = in_pieces(_colored, "hw", output, as_rgb(views), width=3)
    return output if output.shape[-3] == views.shape[-3] else output.mean(-3, keepdim=True)


def _colored(luma: Tensor, views: Tensor) -> Tensor:
    chroma = resize(rgb_to_ycbcr(views)[..., 1:, :, :], size=(luma.shape[-2], luma.shape[-1]))
    return ycbcr_to_rgb(torch.cat([luma, chroma], -3))
