"""Pictures as tensors, for figures, files and TensorBoard."""

from collections.abc import Mapping

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..lightfield import LightFieldLike, as_light_field
from ..ops import resize

PAGE_WIDTH = 7.0  # Inches across two columns of a paper.

_CAPTION_HEIGHT, _GAP = 32, 6


def as_pixels(image: Tensor) -> np.ndarray:
    """Convert a (C, H, W) image in [0, 1] to (H, W, 3) bytes."""
    levels = (255 * image.detach().nan_to_num(0).clamp(0, 1)).round().byte()
    return levels.expand(3, -1, -1).movedim(0, -1).contiguous().numpy(force=True)


def shrunk(images: Tensor, factor: float) -> Tensor:
    """Downsample (..., H, W) images by a `factor` below one. A larger factor leaves them as they are."""
    height, width = (max(1, round(length * factor)) for length in images.shape[-2:])
    return images if factor >= 1 else resize(images.detach(), size=(height, width))


def side_by_side(panels: Mapping[str, Tensor]) -> Tensor:
    """Join (C, H, W) images of one size in a row, each under its caption, as one (3, H', W') image.

    Example:
        >>> side_by_side({"before": torch.rand(1, 40, 50), "after": torch.rand(3, 40, 50)}).shape
        torch.Size([3, 72, 106])
    """
    columns = []
    for caption, image in panels.items():
        strip = np.full((_CAPTION_HEIGHT, image.shape[-1]), 255, np.uint8)
        cv2.putText(strip, caption, (4, _CAPTION_HEIGHT - 10), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0,), 1, cv2.LINE_AA)
        parts = torch.from_numpy(strip) / 255, image.cpu()
        columns.append(F.pad(torch.cat([part.expand(3, -1, -1) for part in parts], 1), [0, _GAP], value=1))
    return torch.cat(columns, 2)[..., :-_GAP]


def error_map(restored: LightFieldLike, reference: LightFieldLike, full_scale: float | None = None) -> Tensor:
    """Colour the centre view's absolute error as a (3, H, W) image: black at zero, pale yellow at `full_scale`.

    Takes (U, V, C, H, W) views, whose full scale is 0.1 by default, or (H, W) disparity maps, whose is 0.5.

    Example:
        >>> error_map(torch.rand(3, 5, 1, 8, 6), torch.rand(3, 5, 1, 8, 6)).shape
        torch.Size([3, 8, 6])
    """
    restored, reference = (
        each if isinstance(each, Tensor) else as_light_field(each).data for each in (restored, reference)
    )
    if restored.ndim == 2:
        error = (restored.cpu() - reference.cpu()).abs() / (full_scale or 0.5)
    else:
        centre = restored.shape[0] // 2, restored.shape[1] // 2
        error = (restored[centre].cpu() - reference[centre].cpu()).abs().mean(0) / (full_scale or 0.1)
    levels = (255 * error.nan_to_num(0).clamp(max=1)).round().byte().numpy(force=True)
    return torch.from_numpy(cv2.applyColorMap(levels, cv2.COLORMAP_INFERNO)).movedim(-1, 0).flip(0) / 255
