"""Between a light field's channels and those that a model takes."""

from torch import Tensor

from ..ops import resize, rgb_to_luma
from ..ops.chunks import apply_in_chunks
from ..ops.color import as_rgb, luma_to_grey
from ..registry.spec import ModelSpec


def to_model(views: Tensor, spec: ModelSpec) -> Tensor:
    """(..., C, H, W) RGB or grey, as the model takes it. Grey is treated as RGB with three equal channels."""
    if spec.color == "luma":
        return rgb_to_luma(views)
    return as_rgb(views) if spec.color == "rgb" else views


def from_model(output: Tensor, views: Tensor, spec: ModelSpec) -> Tensor:
    """The model's output for `views`, with their channels again. A luma model's chroma is enlarged bicubically."""
    if spec.color != "luma":
        return output if output.shape[-3] == views.shape[-3] else output.mean(-3, keepdim=True)
    return luma_to_grey(output) if views.shape[-3] == 1 else apply_in_chunks(_colored, "hw", output, views, width=3)


def _colored(luma: Tensor, views: Tensor) -> Tensor:
    # A colour is its luma's grey plus a part that chroma alone sets, so no conversion is needed at the large size.
    chroma = views - luma_to_grey(rgb_to_luma(views))
    return resize(chroma, size=(luma.shape[-2], luma.shape[-1])).add_(luma_to_grey(luma))
