"""SweepNet's first stage: from the sectors' differences at each candidate disparity to a score for that candidate."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.tensors import add_into
from .layers import UNet, box_mean, channels_last, compressed, conv, doubled
from .sectors import SECTORS

_WIDTHS = (16, 16, 32, 48)
_COSTS = 16
_LEAST_NOISE = 0.1 / 255
_RING = (0, 1, 2, 5, 8, 7, 6, 3)  # The outer sectors, in order round the centre.

SIZE_MULTIPLE = 2 ** (len(_WIDTHS) - 1)


class Aggregation(nn.Module):
    """A U-Net over the cost volume, guided by the centre view. All candidates share its weights, so any range works."""

    def __init__(self) -> None:
        super().__init__()
        self.costs = nn.ModuleList(_Costs(width) for width in _WIDTHS)
        self.guide = UNet(7, _WIDTHS)
        self.down = nn.ModuleList(conv(fine, coarse, 1) for fine, coarse in pairwise(_WIDTHS))
        self.up = nn.ModuleList(conv(coarse, fine, 1) for fine, coarse in pairwise(_WIDTHS))
        self.encoder = nn.ModuleList(_Block(width) for width in _WIDTHS[1:])
        self.decoder = nn.ModuleList(_Block(width) for width in _WIDTHS[1:])
        self.finest = _Block(_WIDTHS[0])
        self.last = conv(_WIDTHS[0], _WIDTHS[0])
        self.score = conv(_WIDTHS[0], 1, 1, bias=False)

    def forward(self, differences: Tensor, centre: Tensor) -> tuple[Tensor, Tensor]:
        """Score (B·D, 9, H, W) `differences`. Return (B, D, H, W) logits, and the (B, 1, H, W) level of noise."""
        batch = len(centre)
        x, noise = self.costs[0](differences, batch)
        guides = self.guide(_appearance(centre, noise))
        levels = [x.relu_()]
        for costs, down, block, guide in zip(self.costs[1:], self.down, self.encoder, guides[1:], strict=True):
            differences = F.avg_pool2d(differences, 2)
            levels.append(block(costs(differences, batch)[0] + down(F.avg_pool2d(levels[-1], 2)), guide))
        x = levels.pop()
        for level in reversed(range(len(levels))):
            x = doubled(self.up[level](self.decoder[level](x, guides[level + 1]))).add_(levels.pop())
        x = self.last(self.finest(_guided(x, guides[0]), guides[0])).relu_()
        return 4 * self.score(x).float().view(batch, -1, *x.shape[2:]), noise


def _appearance(centre: Tensor, noise: Tensor) -> Tensor:
    detail = (centre - box_mean(centre, 2)) / (noise + 2 / 255)
    return torch.cat([2 * centre - 1, compressed(detail), (255 * noise).log() / 2], 1)


def _guided(volume: Tensor, image: Tensor) -> Tensor:
    """Add (B, C, H, W) to each candidate of (B·D, C, H, W), and rectify. Outside training it works in place."""
    by_scene, image = volume.movedim(1, -1).unflatten(0, (len(image), -1)), image.movedim(1, -1)[:, None]
    return add_into(by_scene, image).relu_().flatten(0, 1).movedim(-1, 1)


class _Costs(nn.Module):
    """Matching costs in units of the local noise, which is what remains at the best candidate."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.compare, self.embed = conv(SECTORS, _COSTS, bias=False), conv(_COSTS, width, 1)
        # It starts by comparing each outer sector with the centre view, and with the sector a quarter turn on.
        smooth = torch.tensor([0.25, 0.5, 0.25]).outer(torch.tensor([0.25, 0.5, 0.25]))
        with torch.no_grad():
            weight = self.compare.weight.mul_(0.2)
            for index, sector in enumerate(_RING):
                weight[index, sector, 1, 1] += 0.6
                weight[index + 8, sector] += smooth
                weight[index + 8, _RING[index - 2]] -= smooth

    def forward(self, differences: Tensor, batch: int) -> tuple[Tensor, Tensor]:
        costs = self.compare(differences).abs_()
        with torch.no_grad():
            mean = F.avg_pool2d(costs.mean(1).float().unflatten(0, (batch, -1)), 2, ceil_mode=True)
            noise = doubled(box_mean(box_mean(mean, 1).amin(1, keepdim=True), 1)) + _LEAST_NOISE
            noise = noise[..., : costs.shape[2], : costs.shape[3]]
        by_scene, scale = costs.movedim(1, -1).unflatten(0, (batch, -1)), noise.reciprocal().to(costs.dtype)[..., None]
        relative = (by_scene * scale + 0.5).log() if torch.is_grad_enabled() else by_scene.mul_(scale).add_(0.5).log_()
        return self.embed(relative.flatten(0, 1).movedim(-1, 1)), noise


class _Block(nn.Module):
    """Mixes neighbouring pixels, then neighbouring candidates. Each candidate also sees the strongest of the others."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.context = conv(2 * width, width, 1)
        self.pixels = conv(width, width)
        self.candidates = nn.Conv2d(width, width, (3, 1), padding=(1, 0))

    def forward(self, x: Tensor, guide: Tensor) -> Tensor:
        batch, channels, height, width = guide.shape
        strongest = x.detach().movedim(1, -1).unflatten(0, (batch, -1)).amax(1).movedim(-1, 1)
        y = _guided(self.pixels(x), self.context(channels_last(torch.cat([guide, strongest], 1))))
        y = self.candidates(y.movedim(1, -1).reshape(batch, -1, height * width, channels).movedim(-1, 1))
        y = y.movedim(1, -1).reshape(-1, height, width, channels).movedim(-1, 1)
        return add_into(y, x)
