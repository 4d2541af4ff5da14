"""New views without weights."""

from torch import Tensor

from ...geometry.corner_sweep import Cell
from ...geometry.reprojection import bilinear_shares
from ...registry.models import register_model
from .cells import CellModel, Renderer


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
