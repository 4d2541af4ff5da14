"""SweepNet's second stage: a sub-pixel step, then smoothing that stops at outlines."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .layers import UNet, box_mean, compressed, conv
from .sectors import SECTORS

_WIDTHS = (32, 32, 48, 48)
_DILATIONS = (1, 2, 4, 8, 1)
_TAPS = 9


class Refinement(nn.Module):
    """Takes one Lucas-Kanade step and filters the result. A U-Net gives the weights of both, and the confidence.

    Disparity is in candidates here, so that it means the same on every grid.
    """

    def __init__(self) -> None:
        super().__init__()
        self.embed = conv(SECTORS + 20, _WIDTHS[0], 1)
        self.unet = UNet(_WIDTHS[0], _WIDTHS)
        self.sizes = [SECTORS, 1, 1, 1, len(_DILATIONS), _TAPS * len(_DILATIONS)]
        self.head = conv(_WIDTHS[0], sum(self.sizes), 1)

    def forward(
        self, position: Tensor, peak: Tensor, sectors: Tensor, centre: Tensor, steps: Tensor, noise: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the refined position and the logit of its confidence, both (B, 1, H, W).

        Args:
            position: (B, 1, H, W), the first stage's disparity.
            peak: (B, 1, H, W), the probability that the first stage gave it.
            sectors: (B, 9, 3, H, W), aligned by that disparity.
            centre: (B, 3, H, W), the centre view.
            steps: (9, 2), the pixels that each sector moves down and across for one candidate.
            noise: (B, 1, H, W), its level.
        """
        mean = sectors.mean(1)
        residuals = (sectors - centre[:, None]) / noise[:, None]
        down, across = (slope / noise for slope in _gradient(sectors[:, SECTORS // 2].lerp(mean, 0.7).mean(1, True)))
        slopes = steps[:, 0, None, None] * down + steps[:, 1, None, None] * across
        grey = residuals.mean(2)
        evidence, information = _least_squares(slopes, grey, torch.full_like(grey, 1 / SECTORS))
        features = [
            (residuals.abs().mean(2) + 0.5).log(),
            compressed((centre - box_mean(centre, 1)) / (noise + 1 / 255)),
            compressed((mean - box_mean(mean, 2)) / (noise + 1 / 255)),
            compressed(residuals.mean(1)),
            compressed(torch.cat([down, across, evidence], 1)),
            compressed(4 * box_mean(evidence, 2) / (box_mean(information, 2) + 0.1)),
            compressed(4 * torch.cat([*_gradient(position), *(position - box_mean(position, r) for r in (1, 4))], 1)),
            2 * peak - 1,
            (1.001 - peak).log() / 3,
            (255 * noise).log() / 2,
        ]
        outputs = self.head(self.unet(self.embed(torch.cat(features, 1)))[0]).float().contiguous()
        visible, damping, trust, confidence, sharpness, kernels = outputs.split(self.sizes, 1)

        evidence, information = _least_squares(slopes, grey, (2 * visible).softmax(1))
        information = information + (2 * damping).clamp(-6, 12).exp()
        position = position + (evidence / information).clamp(-1, 1)
        state = torch.cat([position, 2 * trust + information.log() / 2], 1)
        for dilation, kernel, sharp in zip(_DILATIONS, kernels.split(_TAPS, 1), sharpness.split(1, 1), strict=True):
            state = _filtered(state, 3 * kernel, 4 * F.softplus(2 * sharp), dilation)
        return state[:, :1], confidence


def _gradient(x: Tensor) -> tuple[Tensor, Tensor]:
    padded = F.pad(x, [1] * 4, mode="replicate")
    return (padded[..., 2:, 1:-1] - padded[..., :-2, 1:-1]) / 2, (padded[..., 1:-1, 2:] - padded[..., 1:-1, :-2]) / 2


def _least_squares(slopes: Tensor, residuals: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Fit `residuals = step · slopes + offset` over the sectors. Return the step's numerator and denominator."""
    centred = slopes - (weights * slopes).sum(1, keepdim=True)
    weighted = weights * centred
    return (weighted * residuals).sum(1, keepdim=True), (weighted * centred).sum(1, keepdim=True)


def _filtered(state: Tensor, kernel: Tensor, sharpness: Tensor, dilation: int) -> Tensor:
    """Average a position and its log weight over 3x3 taps, favouring taps of much weight and a similar position."""
    height, width = state.shape[2:]
    padded = F.pad(state, [dilation] * 4, mode="replicate")
    taps = F.unfold(padded, 3, dilation).view(len(state), 2, _TAPS, height, width)
    positions, weights = taps.unbind(1)
    shares = (kernel + weights - sharpness * (positions - state[:, :1]).detach().abs()).softmax(1)
    return (taps * shares[:, None]).sum(2)
