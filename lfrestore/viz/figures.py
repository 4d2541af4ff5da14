"""Still figures."""

from collections.abc import Mapping

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

_CAPTION_HEIGHT, _GAP = 32, 6


def side_by_side(panels: Mapping[str, Tensor]) -> Tensor:
    """(C, H, W) images of one size in a row, each under its caption, as one (3, H', W') image.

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
