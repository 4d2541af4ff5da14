"""Water for testing, which shares neither its equations nor its constants with the water that models train on.

It is Koschmieder's haze with one coefficient for each colour, under tinted light and a gamma of 2.2. Distance falls
linearly with disparity, from 4 m to 1 m.
"""

import numpy as np
import torch
from torch import Tensor

# For red, green and blue: the attenuation per metre, the colour of endless water, and the light.
WATERS = {
    "blue": ((0.40, 0.20, 0.17), (0.03, 0.17, 0.26), (0.55, 0.95, 1.0)),
    "green": ((0.42, 0.24, 0.33), (0.05, 0.20, 0.11), (0.65, 1.0, 0.7)),
}
_FAR, _NEAR, _GAMMA, _NOISE = 4.0, 1.0, 2.2, 0.7 / 255


def under_plain_water(views: Tensor, disparity: Tensor, water: str) -> Tensor:
    """Put (U, V, 3, H, W) views, with their true (U, V, H, W) disparity, under one of `WATERS`, in 8 bits."""
    rate, veil, light = np.array(WATERS[water], np.float32)[..., None, None]
    center = disparity[disparity.shape[0] // 2, disparity.shape[1] // 2]
    distance = np.interp(disparity.numpy(), np.percentile(center.numpy(), [1, 99]), [_FAR, _NEAR]).astype(np.float32)
    transmission = np.exp(-rate * distance[:, :, None])
    recorded = (views.numpy() ** _GAMMA * light * transmission + veil * (1 - transmission)) ** (1 / _GAMMA)
    recorded += _NOISE * np.random.default_rng(0).standard_normal(recorded.shape, np.float32)
    return torch.from_numpy((255 * recorded.clip(0, 1)).round() / 255)
