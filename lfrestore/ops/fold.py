"""EPIFold's block, which convolves a whole row or column of views as the channels of one image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .tensors import add_into, check_light_field

_SLOPE = 0.2


class EPIFold(nn.Module):
    """Mix the views of each row (`plane="vw"`) or column (`"uh"`) by folding them into channels.

    Each view has a thin stream of `channels`, and the whole light field shares one image of `shared_channels`. The
    views of a row become the channels of one image, which is convolved along the axis of their parallax, gated by the
    shared image, and added back to the views. The shared image is then updated from all the rows.

    Args:
        channels: of each view.
        hidden: of each folded row or column.
        shared_channels: of the shared image.
        plane: "vw" folds rows of views, and "uh" columns.
        views: the most along either angular axis. Each place in a row has its own weights, and a shorter row uses the
            central ones.
        last: nothing reads the shared image after this block, which therefore returns it unchanged.

    >>> x, shared = EPIFold(8, 16, 12, "uh")(torch.rand(1, 3, 5, 8, 6, 7), torch.zeros(1, 12, 6, 7))
    >>> x.shape, shared.shape
    (torch.Size([1, 3, 5, 8, 6, 7]), torch.Size([1, 12, 6, 7]))
    """

    def __init__(
        self, channels: int, hidden: int, shared_channels: int, plane: str = "vw", views: int = 5, *, last: bool = False
    ) -> None:
        super().__init__()
        if plane not in ("vw", "uh"):
            raise ValueError(f'plane must be "vw" for rows of views or "uh" for columns, got {plane!r}')
        self.channels, self.plane, self.views = channels, plane, views
        taps, padding = ((1, 3), (0, 1)) if plane == "vw" else ((3, 1), (1, 0))
        self.fold = nn.Conv2d(views * channels, 2 * hidden, taps, padding=padding, bias=False)
        self.from_shared = nn.Linear(shared_channels, 2 * hidden)
        self.spatial = nn.Conv2d(hidden, hidden, 3, padding=1)
        self.unfold = nn.Conv2d(hidden, views * channels, taps, padding=padding, bias=False)
        self.to_shared = None if last else nn.Linear(views * hidden, shared_channels, bias=False)
        self.shared_spatial = None if last else nn.Conv2d(shared_channels, shared_channels, 3, padding=1)
        # Each residual branch starts small.
        for layer in (self.unfold, self.to_shared, self.shared_spatial):
            if layer is not None:
                layer.weight.data.div_(2)

    def forward(self, x: Tensor, shared: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Update the views and the shared image.

        Args:
            x: (B, U, V, channels, H, W).
            shared: (B, shared_channels, H, W). Zeros will do for the first block.
            mask: (B, U, V), False for missing views. Their features must be zero, and stay so.

        Returns:
            `x` and `shared`, in their shapes.
        """
        check_light_field(x, "EPIFold")
        if max(x.shape[1:3]) > self.views or x.shape[3] != self.channels:
            raise ValueError(
                f"this EPIFold takes at most {self.views}x{self.views} views of {self.channels} channels, got shape "
                f"{tuple(x.shape)}; build it with other channels= or views="
            )
        if self.plane == "uh":
            x, mask = x.transpose(1, 2), None if mask is None else mask.mT
        lines, length = x.shape[1:3]
        # Channels stay innermost throughout: (B, lines, H, W, length·C).
        folded = x.permute(0, 1, 4, 5, 2, 3).contiguous().flatten(4)
        shared = shared.movedim(1, -1)

        z = _convolve(folded, self.fold, self._central(self.fold.weight, 1, length))
        z = F.glu(add_into(z, self.from_shared(shared)[:, None]))
        z = _residual(z, self.spatial)
        if mask is not None:
            z = z * mask.any(2).to(z.dtype)[..., None, None, None]
        change = _convolve(z, self.unfold, self._central(self.unfold.weight, 0, length))
        if mask is not None:
            change = change * mask.to(change.dtype).repeat_interleave(self.channels, 2)[:, :, None, None]
        x = add_into(change, folded).unflatten(4, (length, -1)).permute(0, 1, 4, 5, 2, 3)

        if self.to_shared is not None and self.shared_spatial is not None:
            shared = shared + F.linear(z.movedim(1, 3).flatten(3), self._central(self.to_shared.weight, 1, lines))
            shared = _residual(shared, self.shared_spatial)
        return x.transpose(1, 2) if self.plane == "uh" else x, shared.movedim(-1, 1)

    def _central(self, weight: Tensor, dim: int, count: int) -> Tensor:
        """Take the weights of the central `count` places in a row."""
        width = weight.shape[dim] // self.views
        return weight.narrow(dim, (self.views // 2 - count // 2) * width, count * width)

    def extra_repr(self) -> str:
        return f"plane={self.plane!r}, views={self.views}"


def _convolve(x: Tensor, layer: nn.Conv2d, weight: Tensor | None = None) -> Tensor:
    """Apply `layer` to (..., H, W, C), with `weight` in place of its own."""
    images = x.flatten(0, -4).movedim(-1, 1)
    y = F.conv2d(images, layer.weight if weight is None else weight, layer.bias, padding=layer.padding)
    return y.movedim(1, -1).unflatten(0, x.shape[:-3])


def _residual(x: Tensor, layer: nn.Conv2d) -> Tensor:
    return add_into(F.leaky_relu(_convolve(x, layer), _SLOPE, inplace=not torch.is_grad_enabled()), x)
