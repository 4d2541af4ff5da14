"""New views without weights."""

from torch import Tensor

from ...geometry.cell_matching import matching_logits, occupied_planes
from ...geometry.corner_sweep import Cell, CornerSweep
from ...geometry.reprojection import LIKELIEST, Reprojection, Warped, bilinear_shares
from ...ops.blur import gaussian_blur
from ...registry.models import register_model
from .cells import DEFAULT_REACH, CellModel, Renderer, checked_reach


@register_model(
    "blend_views", "new_views", scale=1, takes_to_views=True, tile_margin=0, working_values=0, uses_parallax=False
)
class BlendViews(CellModel):
    """Blend the nearest given views bilinearly, which doubles whatever is out of focus.

    Example:
        >>> import torch
        >>> BlendViews()(torch.rand(1, 2, 3, 1, 4, 6), to_views=(3, 7)).shape
        torch.Size([1, 3, 7, 1, 4, 6])
    """

    def renderer(self, cell: Cell) -> Renderer:
        """Return a function that blends the views of the `cell`."""

        def render(positions: Tensor) -> Tensor:
            shares = bilinear_shares(cell.corners, positions)[..., None, None, None]
            return (shares * cell.views[:, None]).sum(2).flatten(0, 1)

        return render


@register_model("warp_views", "new_views", scale=1, takes_to_views=True, tile_margin=40, working_values=250)
class WarpViews(CellModel):
    """Estimate each given view's disparity by a plane sweep, warp the views, and blend those that see each pixel.

    Args:
        reach: the largest disparity between neighbouring given views, in pixels.

    Raises:
        ValueError: `reach` is not from 1 to 64.

    Example:
        >>> import torch
        >>> WarpViews(reach=2)(torch.rand(1, 1, 2, 3, 8, 6)).shape
        torch.Size([1, 1, 7, 3, 8, 6])
    """

    def __init__(self, reach: int = DEFAULT_REACH) -> None:
        super().__init__()
        self.reach = checked_reach(reach)

    def renderer(self, cell: Cell) -> Renderer:
        """Estimate each view's disparity, and return a function that warps and blends them."""
        sweep = CornerSweep(cell.corners, occupied_planes(cell, self.reach))
        warp = Reprojection(cell, sweep.disparity(matching_logits(cell, sweep)))
        return lambda positions: _blended(warp(positions))


def _blended(warped: Warped) -> Tensor:
    """Prefer near views that see the surface, under the hypothesis on which the views agree."""
    grey = warped.colors.mean(3)
    disagreement = gaussian_blur((grey - grey.mean(2, keepdim=True)).abs_().mean(2, keepdim=True), 1.0)
    weights = (warped.shares[:, None, :, None, None] + 0.02) / (disagreement + 0.003).square()
    weights = weights * (-0.5 * (warped.hidden.abs() - 0.5).clamp(0, 4)).exp()
    weights[:, LIKELIEST] *= 3
    weights = (weights / weights.sum((1, 2), keepdim=True))[:, :, :, None]
    return (weights * warped.colors).sum((1, 2))
