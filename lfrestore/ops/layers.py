"""OHT's and GeoDiff-LF's convolutional layers, composed of `PlaneConv`."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn
from torch.func import functional_call

from .chunks import apply_in_chunks
from .conv import Activation, PlaneConv
from .dispatch import uses_kernel, with_higher_derivatives
from .tensors import autocast_input, check_light_field, join_channels

_KERNEL_CHANNELS = 128


class ConvStack(nn.Module):
    """Applies several convolutions without bias over one plane, with LeakyReLU(0.2) between them.

    It takes (B, U, V, widths[0], H, W), and returns (B, U, V, widths[-1], H, W). A `residual` passed to the call is
    added last.

    Args:
        widths: the number of input channels, and then each convolution's number of output channels.
        plane: the axes to convolve over, as in `plane_conv`.
        kernel_size: the odd number of taps along each axis.
        activation: what follows the last convolution.

    Example:
        >>> import torch
        >>> ConvStack([4, 8, 2], "uv")(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 2, 8, 6])
    """

    def __init__(
        self, widths: Sequence[int], plane: str = "hw", kernel_size: int = 3, activation: Activation = None
    ) -> None:
        super().__init__()
        self.plane, self.width = plane.lower(), max(widths)
        self.convs = nn.ModuleList(
            PlaneConv(
                before,
                after,
                plane,
                kernel_size,
                bias=False,
                activation=activation if index == len(widths) - 2 else "leaky_relu",
            )
            for index, (before, after) in enumerate(pairwise(widths))
        )

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return apply_in_chunks(self._convolved, self.plane, x, residual, width=self.width)

    def _convolved(self, x: Tensor, residual: Tensor | None) -> Tensor:
        *hidden, last = self.convs
        for conv in hidden:
            x = conv(x)
        return last(x, residual)


class SASepConv(nn.Module):
    """Applies OHT's spatial-angular separable convolution.

    It sums a stack of three 3x3 convolutions over (H, W), a convolution of three taps along `axis`, and the call's
    `residual` if there is one. It takes and returns (B, U, V, channels, H, W).

    Raises:
        ValueError: if `axis` is not "u" or "v".

    Example:
        >>> import torch
        >>> SASepConv(4, "u")(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """

    def __init__(self, channels: int, axis: str = "v") -> None:
        super().__init__()
        if axis.lower() not in ("u", "v"):
            raise ValueError(f'axis must be "u" or "v", got {axis!r}')
        self.spatial = ConvStack([channels] * 4, "hw")
        self.angular = PlaneConv(channels, channels, axis, bias=False)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        return self.spatial(x, self.angular(x, residual))


class ConvFeedForward(ConvStack):
    """Applies OHT's feed-forward layer (CFFL): three 3x3 convolutions over an EPI plane, "uh" or "vw".

    It takes and returns (B, U, V, channels, H, W).

    Example:
        >>> import torch
        >>> ConvFeedForward(4, "vw")(torch.rand(1, 3, 5, 4, 8, 6)).shape
        torch.Size([1, 3, 5, 4, 8, 6])
    """

    def __init__(self, channels: int, plane: str = "uh") -> None:
        super().__init__([channels] * 4, plane)


class MultiPatternConv(nn.Module):
    """Applies spatial, angular and both EPI convolutions in parallel, and merges them, as in GeoDiff-LF.

    A fifth branch convolves the sum of the EPI branches spatially. Each branch has a bias and a ReLU, and the 1x1
    convolution that merges them has a ReLU too. It takes (B, U, V, channels, H, W), and returns `out_channels`, by
    default as many.

    Example:
        >>> sum(weight.numel() for weight in MultiPatternConv(32).parameters())
        51360
    """

    def __init__(self, channels: int, out_channels: int | None = None) -> None:
        super().__init__()
        self.planes = nn.ModuleList(
            PlaneConv(channels, channels, plane, activation="relu") for plane in ("hw", "uv", "vw", "uh")
        )
        self.across = PlaneConv(channels, channels, "hw", activation="relu")
        self.reduction = PlaneConv(5 * channels, out_channels or channels, kernel_size=1, bias=False, activation="relu")

    def forward(self, x: Tensor) -> Tensor:
        check_light_field(x, "MultiPatternConv")
        x, (out_channels, joined) = autocast_input(x), self.reduction.weight.shape[:2]
        if joined == 5 * x.shape[3] and out_channels <= _KERNEL_CHANNELS and uses_kernel(x, "multi_pattern_conv"):
            from .kernels.patterns import fused_patterns

            y = fused_patterns(x, [*self.planes, self.across], self.reduction.weight)
            return with_higher_derivatives(y, self._with_weights, x, *self.parameters())
        return apply_in_chunks(self._joined, "hw", x, *(conv(x) for conv in self.planes[1:]), width=joined)

    def _with_weights(self, x: Tensor, *weights: Tensor) -> Tensor:
        return functional_call(self, dict(zip(dict(self.named_parameters()), weights, strict=True)), x)

    def _joined(self, x: Tensor, angular: Tensor, horizontal: Tensor, vertical: Tensor) -> Tensor:
        branches = self.planes[0](x), angular, horizontal, vertical, self.across(horizontal + vertical)
        return self.reduction(join_channels(branches))
