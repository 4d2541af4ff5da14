"""GeoDiff-LF's global geometry regularisation (Eq. 10 and 11)."""

import math

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ..ops.tensors import check_light_field, cropped_to_multiple, precise_dtype
from ..ops.tucker import tucker_core, tucker_factors
from ..utils.suggest import unknown_name

_MATCHING_ROUNDS = 4


class TuckerGeometryLoss(nn.Module):
    """Compare the Tucker cores of a light field and of its target, by their mean L1 distance (GeoDiff-LF, Eq. 10).

    The target is cut into `block` x `block` pixels through all views, and similar blocks are grouped. Each group is a
    tensor of views x pixels x (channels · blocks). Pixels past the last whole block do not count.

    Args:
        block: the side of a block.
        group: blocks in a group, on average.
        ranks: of the cores.
        factors: "shared" projects both tensors on the target's factors. "separate" decomposes each, as the paper
            does, and aligns the signs.

    Raises:
        ValueError: a setting is wrong, or the two tensors are not (B, U, V, C, H, W) of one shape.

    Example:
        >>> x = torch.rand(1, 3, 5, 3, 16, 24)
        >>> TuckerGeometryLoss()(x, x)
        tensor(0.)
    """

    def __init__(
        self, block: int = 8, group: int = 8, ranks: tuple[int, int, int] = (8, 16, 8), factors: str = "shared"
    ) -> None:
        super().__init__()
        if factors not in ("shared", "separate"):
            raise unknown_name("factors", factors, ["shared", "separate"])
        if min(block, group) < 1:
            raise ValueError(f"block and group must be positive, got {block} and {group}")
        self.block, self.group, self.ranks, self.factors = block, group, ranks, factors

    def forward(self, output: Tensor, target: Tensor, alpha_bar: float = 1.0) -> Tensor:
        """Compute the loss, weighted by the square of `alpha_bar`, the share of signal at a diffusion step."""
        check_light_field(output, "TuckerGeometryLoss")
        if output.shape != target.shape:
            raise ValueError(
                f"expected two light fields of one shape, got {tuple(output.shape)} and {tuple(target.shape)}"
            )
        with torch.autocast(output.device.type, enabled=False):
            blocks = [self._blocks(x.to(precise_dtype(output))) for x in (output, target.detach())]
            members = match_blocks(blocks[1], self.group)
            restored, clean = (_grouped(x, members) for x in blocks)
            factors = tucker_factors(clean, self.ranks)
            if self.factors == "shared":
                difference = tucker_core(restored - clean, self.ranks, factors)
            else:
                own = tucker_factors(restored, self.ranks)
                own = [
                    a * torch.where((a * b).sum(-2, keepdim=True) < 0, -1, 1) for a, b in zip(own, factors, strict=True)
                ]
                difference = tucker_core(restored, self.ranks, own) - tucker_core(clean, self.ranks, factors)
        return alpha_bar**2 * difference.abs().mean()

    def _blocks(self, x: Tensor) -> Tensor:
        side = min(self.block, *x.shape[-2:])
        whole = cropped_to_multiple(x, side)
        return rearrange(whole, "b u v c (y p) (x q) -> b (y x) (u v) (p q) c", p=side, q=side)


def match_blocks(blocks: Tensor, group: int) -> Tensor:
    """Group the (B, N, ...) blocks of each scene by k-means, with `group` blocks in a cluster on average.

    Returns (groups, most) indices into the B·N blocks, padded with B·N. A cluster of more than twice the average is
    cut into several groups, so that a flat frame does not pad every group to its own size.
    """
    points = blocks.flatten(2)
    batch, count, _ = points.shape
    clusters = math.ceil(count / group)
    # Seeds spread evenly by brightness need no random numbers.
    seeds = points.mean(2).argsort(stable=True)[:, count // (2 * clusters) :: group][:, :clusters]
    centres = points.take_along_dim(seeds[..., None], 1)
    for _ in range(_MATCHING_ROUNDS):
        labels = torch.cdist(points, centres).nan_to_num(0).argmin(2)
        belongs = F.one_hot(labels, centres.shape[1]).mT.to(points.dtype)
        centres = torch.where(belongs.any(2, True), belongs @ points / belongs.sum(2, True).clamp(min=1), centres)

    labels, order = (labels + clusters * torch.arange(batch, device=labels.device)[:, None]).flatten().sort(stable=True)
    place = (torch.arange(len(labels), device=labels.device) - torch.searchsorted(labels, labels)) % (2 * group)
    rows = (place == 0).cumsum(0) - 1
    members = order.new_full((int(rows[-1]) + 1, int(place.max()) + 1), len(order))
    return members.index_put_((rows, place), order)


def _grouped(blocks: Tensor, members: Tensor) -> Tensor:
    padded = F.pad(blocks.flatten(0, 1), [0] * 7 + [1])
    return rearrange(padded[members], "g n views pixels c -> g views pixels (n c)")
