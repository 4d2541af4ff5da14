"""`epifold_views`: a learned plane sweep, warping, and learned blending."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...geometry.cell_matching import matching_logits, occupied_planes
from ...geometry.corner_sweep import PAIRS, Cell, CornerSweep, pair_differences
from ...geometry.reprojection import HYPOTHESES, Reprojection, Warped
from ...registry.models import register_model
from .cells import DEFAULT_REACH, CellModel, Renderer, cell_at, checked_reach
from .unet import SIZE_MULTIPLE, UNet

_CANDIDATES = 4 * HYPOTHESES
_LOGIT_GAIN, _RESIDUAL_GAIN = 4, 0.05
_TRAINED_VIEWS, _UNTRAINED_BORDER = 4, 4
_DISPARITY_WEIGHT = 0.01
_SPARE_PLANES = 2
_LEAST_LOGIT = -30


@register_model("epifold_views", "new_views", scale=1, takes_to_views=True, tile_margin=40, working_values=350)
class EPIFoldViews(CellModel):
    """Make new views anywhere between the given ones.

    Args:
        reach: the largest disparity between neighbouring given views, in pixels.
        width: of the network that scores the planes.
        blend_width: of the network that blends the warped views.
    """

    free_arguments = ("reach",)

    def __init__(self, reach: int = DEFAULT_REACH, width: int = 16, blend_width: int = 16) -> None:
        super().__init__()
        self.reach = checked_reach(reach)
        self.match = UNet(len(PAIRS) + 18, 4, width)
        self.blend = UNet(2 * _CANDIDATES + 8, _CANDIDATES + 1, blend_width)

    def renderer(self, cell: Cell) -> Renderer:
        """Estimate each view's disparity, and return a function that warps and blends them."""
        size = cell.views.shape[3:]
        padding = (0, -size[1] % SIZE_MULTIPLE, 0, -size[0] % SIZE_MULTIPLE, 0, 0)
        cell = Cell(F.pad(cell.views, padding, "replicate"), cell.corners)
        sweep = CornerSweep(cell.corners, occupied_planes(cell, self.reach))
        warp = Reprojection(cell, sweep.disparity(self._plane_logits(cell, sweep)))
        return lambda positions: self._blended(warp(positions))[..., : size[0], : size[1]]

    def training_loss(self, batch: tuple[Tensor, ...]) -> dict[str, Tensor]:
        """Score a few random new views of the first cell and, where the batch has it, the given views' disparity."""
        x, target, *true_disparity = batch
        size = [length - length % SIZE_MULTIPLE for length in x.shape[4:]]
        cell = cell_at(x[..., : size[0], : size[1]], 0, 0)
        steps = [max(1, (m - 1) // max(1, n - 1)) for n, m in zip(x.shape[1:3], target.shape[1:3], strict=True)]
        truth, planes = None, torch.arange(-self.reach, self.reach + 1, device=x.device)
        if true_disparity and len({step for step, n in zip(steps, x.shape[1:3], strict=True) if n > 1}) == 1:
            truth = cell_at(true_disparity[0][..., : size[0], : size[1]], 0, 0).views * max(steps)
            planes = _planes_around(truth, self.reach)
        sweep = CornerSweep(cell.corners, planes)
        logits = self._plane_logits(cell, sweep)
        disparity = sweep.disparity(logits if truth is None else logits.detach())
        terms = {} if truth is None else {"disparity": _DISPARITY_WEIGHT * _cross_entropy(logits, truth - planes[0])}
        rows, columns = (
            torch.randint(min(step + 1, count), (len(x), _TRAINED_VIEWS), device=x.device)
            for step, count in zip(steps, target.shape[1:3], strict=True)
        )
        output = self._blended(Reprojection(cell, disparity)(torch.stack([rows / steps[0], columns / steps[1]], 2)))
        wanted = target[torch.arange(len(x), device=x.device)[:, None], rows, columns].flatten(0, 1)
        border = min(_UNTRAINED_BORDER, min(size) // 4)
        errors = (output - wanted[..., : size[0], : size[1]])[..., border:-border, border:-border]
        return terms | {"views": (errors.square().mean((1, 2, 3)) + 1e-7).sqrt().mean()}

    def _plane_logits(self, cell: Cell, sweep: CornerSweep) -> Tensor:
        """Score every plane along each view's rays, as (B, planes, 4, H, W), by correcting a plain match."""
        plain = matching_logits(cell, sweep).log_softmax(1).clamp_(min=_LEAST_LOGIT)
        in_front = plain.exp().cumsum_(1).neg_().add_(1)
        grey, logits = _grey(cell.views)[:, None], torch.empty_like(plain)
        for some, part in sweep.split(grey):
            prior = plain[:, some].neg().log1p_().neg_()
            known = grey, plain[:, some].exp(), in_front[:, some], prior / 2 + 1
            features = _match_features(*(part.to_volume(x).flatten(0, 1) for x in known))
            correction = self.match(_channels_last(features)).float().contiguous().view_as(prior)
            logits[:, some] = prior.add(part.to_views(correction), alpha=_LOGIT_GAIN)
        return logits

    def _blended(self, warped: Warped) -> Tensor:
        colors, shares = warped.colors.flatten(1, 2), warped.shares[..., None, None]
        grey = _grey(colors)
        base = (grey[:, 4:8] * shares).sum(1, keepdim=True)
        hidden = F.softsign(warped.hidden.flatten(1, 2) / 2)
        deviation, detail = grey - base, _detail(base)
        features = [
            _compressed(deviation),
            hidden,
            F.softsign(warped.disparity.diff(dim=1) / 4),
            _compressed(detail),
            2 * base - 1,
            (4 * shares - 1).expand(-1, -1, *base.shape[2:]),
        ]
        output = self.blend(_channels_last(features)).float().contiguous()
        prior = (shares + 0.02).log().repeat(1, HYPOTHESES, 1, 1) - 2 * hidden.abs()
        weights = prior.add(output[:, 1:], alpha=_LOGIT_GAIN).softmax(1)
        # Where the views are blank and agree there is nothing to correct, and a bias would flicker against them.
        limit = (deviation.abs().amax(1, keepdim=True) + detail.abs()).detach()
        return (weights[:, :, None] * colors).sum(1) + (_RESIDUAL_GAIN * output[:, :1]).clamp(-limit, limit)


def _match_features(aligned: Tensor, *more: Tensor) -> list[Tensor]:
    """Describe (N, 4, H, W) views that are `aligned` on a plane, with the four folded into the channels."""
    mean = aligned.mean(1, keepdim=True)
    differences = torch.cat([pair_differences(aligned), _detail(aligned), _detail(mean)], 1)
    return [_compressed(differences), 2 * mean - 1, *more]


def _planes_around(truth: Tensor, reach: int) -> Tensor:
    """Return the planes that the `truth` spans and a few more, since a step's time goes by their number."""
    lowest, highest = (int(end.round().clamp(-reach, reach)) for end in truth.aminmax())
    return torch.arange(lowest - _SPARE_PLANES, highest + _SPARE_PLANES + 1, device=truth.device)


def _cross_entropy(logits: Tensor, truth: Tensor) -> Tensor:
    """Score the `logits` against the two planes around the `truth`, which is counted from the first plane."""
    below = truth.floor().clamp(0, logits.shape[1] - 2)
    planes = torch.stack([below, below + 1], 1)
    shares = (1 - (planes - truth[:, None]).abs()).clamp(min=0)
    return -(logits.log_softmax(1).gather(1, planes.long()) * shares).sum(1).mean()


def _grey(views: Tensor) -> Tensor:
    if views.shape[-3] == 1:
        return views.squeeze(-3)
    red, green, blue = views.unbind(-3)
    return (0.299 * red).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _compressed(difference: Tensor) -> Tensor:
    """Give faint and strong differences of intensity a like size."""
    return 4 * difference * (difference.abs() + 0.004).rsqrt()


def _detail(x: Tensor) -> Tensor:
    """Subtract the mean of each pixel's four neighbours."""
    padded = F.pad(x, (1, 1, 1, 1), "replicate")
    return x.sub(
        padded[..., :-2, 1:-1] + padded[..., 2:, 1:-1] + padded[..., 1:-1, :-2] + padded[..., 1:-1, 2:], alpha=0.25
    )


def _channels_last(features: list[Tensor]) -> Tensor:
    return torch.cat(features, 1).contiguous(memory_format=torch.channels_last)
