"""The plane sweep from which EPIFold's shared image starts."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# In input pixels per view step. Most scenes lie near zero, where the steps are therefore finest.
_POSITIVE = (0.25, 0.55, 0.9, 1.35, 1.9, 2.7, 3.7)
_DISPARITIES = (*(-d for d in reversed(_POSITIVE)), 0.0, *_POSITIVE)
_STEPS = (-2, -1, 1, 2)
_REACH = 8
_FLOOR = 1e-3

CHANNELS = 4 * (len(_DISPARITIES) + 1)


class CrossSweep(nn.Module):
    """Compare the centre view with the four arms of the central cross of up to 5x5 views, at each disparity."""

    shifts: Tensor

    def __init__(self) -> None:
        super().__init__()
        offsets = torch.tensor(_STEPS)[:, None] * torch.tensor(_DISPARITIES)
        # (steps, taps, disparities): linear interpolation.
        shifts = (1 - (torch.arange(-_REACH, _REACH + 1)[:, None] - offsets[:, None]).abs()).clamp(min=0)
        self.register_buffer("shifts", shifts, persistent=False)

    def forward(self, views: Tensor, mask: Tensor) -> Tensor:
        """Map (B, U, V, H, W) `views` and their (B, U, V) `mask` to (B, CHANNELS, H, W).

        The channels are each arm's costs over the mean cost, then the logarithm of its lowest, which tells of noise and
        occlusion. An arm with no views gives zeros.
        """
        u, v = views.shape[1] // 2, views.shape[2] // 2
        costs, counts = zip(
            self._arms(views[:, u], mask[:, u]), self._arms(views[:, :, v].mT, mask[:, :, v]), strict=True
        )
        cost = torch.cat([costs[0], costs[1].transpose(1, 2)], 3)
        present = torch.cat(counts, 1)[:, None, None].clamp(max=1)
        mean = cost.mean(4).sum(3, keepdim=True) / present.sum(3, keepdim=True).clamp(min=1)
        lowest = (cost.amin(4) / _FLOOR + 1).log() / 2
        return torch.cat([(cost / (mean[..., None] + _FLOOR)).flatten(3), lowest], 3).movedim(-1, 1)

    def _arms(self, line: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Give the (B, H, W, 2, disparities) costs of a (B, N, H, W) row's two arms, and their (B, 2) view counts."""
        before = 2 - line.shape[1] // 2
        padding = (before, 5 - before - line.shape[1])
        line, mask = F.pad(line, (0, 0, 0, 0, *padding)), F.pad(mask.to(line.dtype), padding)
        others = torch.cat([line[:, :2], line[:, 3:]], 1)
        weights = (torch.cat([mask[:, :2], mask[:, 3:]], 1) * mask[:, 2:3]).unflatten(1, (2, 2))
        counts = weights.sum(2)
        taps = torch.arange(-_REACH, _REACH + 1, device=line.device)
        windows = others[
            ..., (torch.arange(line.shape[3], device=line.device)[:, None] + taps).clamp(0, line.shape[3] - 1)
        ]
        # Differences first, so that they are exact in any type.
        differences = (windows - line[:, 2:3, :, :, None]).flatten(2, 3)
        errors = (differences @ self.shifts).abs().unflatten(1, (2, 2))
        costs = (errors * (weights / counts.clamp(min=1)[..., None])[..., None, None]).sum(2)
        return costs.unflatten(2, line.shape[2:]).movedim(1, 3), counts
