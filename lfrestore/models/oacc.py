"""OACC-Net (Wang et al., CVPR 2022): disparity from an occlusion-aware cost volume."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import cost_volume, frame_mean, occlusion_maps
from ..ops.conv import convolution
from ..ops.tensors import autocast_input, check_light_field
from ..registry.models import register_model
from ..registry.spec import ModelSpec
from ..utils.suggest import unknown_name

_SLOPE = 0.1
_LARGEST_DISPARITY = 64
_ERROR_FLOOR = 0.02  # Keeps the slope of a root finite at zero.
_VIEW_CHANNELS, _MATCHING_CHANNELS = 16, 8


class _Width(NamedTuple):
    view_blocks: int
    cost_channels: int
    volume_channels: int


_WIDTHS = {"published": _Width(8, 512, 160), "narrow": _Width(2, 128, 32)}


@register_model("oacc", "disparity")
class OACC(nn.Module):
    """Estimates disparity with OACC-Net (Wang et al., CVPR 2022).

    It takes (B, U, V, 1, H, W) luma, and returns the centre view's (B, H, W) disparity.

    Args:
        width: "published", or "narrow", which has the shipped weights.
        grid: the one (U, V) that it takes.
        max_disparity: the candidates are the whole numbers from minus this to this.
        loss_power: the exponent of the error in training. The paper's is 1, which is L1; less gives small errors more
            weight.

    Raises:
        ValueError: if `width` is unknown, or another argument is out of range.

    Example:
        >>> OACC(grid=(3, 3), max_disparity=1).eval()(torch.rand(1, 3, 3, 1, 8, 6)).shape
        torch.Size([1, 8, 6])
    """

    def __init__(
        self, width: str = "narrow", grid: tuple[int, int] = (5, 5), max_disparity: int = 4, loss_power: float = 1.0
    ) -> None:
        super().__init__()
        if width not in _WIDTHS:
            raise unknown_name("width", width, _WIDTHS)
        if len(grid) != 2 or min(grid) < 1 or not 1 <= max_disparity <= _LARGEST_DISPARITY:
            raise ValueError(
                f"expected a grid of 1x1 or more and a max_disparity from 1 to {_LARGEST_DISPARITY}, "
                f"got {grid} and {max_disparity}"
            )
        view_blocks, cost_channels, channels = _WIDTHS[width]
        self.max_disparity, self.loss_power = max_disparity, loss_power
        self.candidates = range(-max_disparity, max_disparity + 1)
        self.spec = ModelSpec(
            "disparity",
            scale=1,
            grid=(grid[0], grid[1]),
            tile_margin=max(grid) // 2 * max_disparity + 16,
            precisions=("fp16", "fp32"),
            working_values=96 + len(self.candidates) * (2 * cost_channels + 4 * channels) // (grid[0] * grid[1]),
            disparity_range=(-max_disparity, max_disparity),
        )
        self.features = nn.Sequential(
            _normalised(2, 1, _VIEW_CHANNELS, activated=False),
            *(_ViewBlock(_VIEW_CHANNELS) for _ in range(view_blocks)),
            _normalised(2, _VIEW_CHANNELS, _VIEW_CHANNELS),
            _normalised(2, _VIEW_CHANNELS, _MATCHING_CHANNELS),
            nn.Conv2d(_MATCHING_CHANNELS, _MATCHING_CHANNELS, 3, padding=1, bias=False),
        ).to(memory_format=torch.channels_last)
        bound = (grid[0] * grid[1]) ** -0.5
        shape = (_MATCHING_CHANNELS, cost_channels // _MATCHING_CHANNELS, *grid)
        self.matching = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.aggregation = nn.Sequential(
            _normalised(3, cost_channels, channels, taps=1),
            _normalised(3, channels, channels),
            _normalised(3, channels, channels),
            _VolumeBlock(channels),
            _VolumeBlock(channels),
            _normalised(3, channels, channels),
            _Conv3d(channels, 1, 3, padding=1, bias=False),
        )

    def forward(self, x: Tensor, disparity: Tensor | None = None) -> Tensor:
        """Estimate disparity with occlusion maps from a given `disparity`, or else from a first pass without maps."""
        check_light_field(x, "oacc")
        self.spec.check_grid(x.shape[1:3])
        features = self._view_features(x)
        if disparity is None:
            disparity = self._estimate(features, None)
        return self._estimate(features, occlusion_maps(x, disparity.detach()))

    def training_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        """Compute the error of one pass with the true maps. A third of the batch gets none, as in a first pass."""
        views, truth = batch
        maps = occlusion_maps(views, truth)
        maps[: len(maps) // 3] = 1
        features = self._view_features(views)
        errors = (self._estimate(features, maps) - truth).abs()
        return ((errors + _ERROR_FLOOR) ** self.loss_power).mean() - _ERROR_FLOOR**self.loss_power

    def _view_features(self, x: Tensor) -> Tensor:
        return self.features(x.flatten(0, 2)).unflatten(0, x.shape[:3])

    def _estimate(self, features: Tensor, maps: Tensor | None) -> Tensor:
        scores = self.aggregation(cost_volume(features, self.candidates, self.matching, maps)).squeeze(1)
        candidates = torch.arange(-self.max_disparity, self.max_disparity + 1, device=scores.device)
        return (scores.float().softmax(1) * candidates[:, None, None]).sum(1)


class _Conv3d(nn.Conv3d):
    def forward(self, input: Tensor) -> Tensor:
        return convolution(autocast_input(input), self.weight, self.bias, [n // 2 for n in self.kernel_size], [1] * 3)


def _normalised(
    dims: int, before: int, after: int, *, taps: int = 3, bias: bool = False, activated: bool = True
) -> nn.Sequential:
    conv, norm = (nn.Conv2d, nn.BatchNorm2d) if dims == 2 else (_Conv3d, nn.BatchNorm3d)
    activation = nn.LeakyReLU(_SLOPE, inplace=True) if activated else nn.Identity()
    return nn.Sequential(conv(before, after, taps, padding=taps // 2, bias=bias), norm(after), activation)


class _ViewBlock(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _normalised(2, channels, channels, bias=True)
        self.second = _normalised(2, channels, channels, bias=True, activated=False)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x))


class _VolumeBlock(nn.Module):
    """A residual block whose channels are gated, for each candidate, by their means over the frame."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _normalised(3, channels, channels)
        self.second = _normalised(3, channels, channels, activated=False)
        self.squeeze = _normalised(3, channels, channels // 16, taps=1, bias=True)
        self.excite = _normalised(3, channels // 16, channels, taps=1, bias=True, activated=False)

    def forward(self, x: Tensor) -> Tensor:
        y = self.second(self.first(x))
        gate = self.excite(self.squeeze(frame_mean(y)[..., None, None].to(y.dtype))).sigmoid()
        return torch.addcmul(x, y, gate)
