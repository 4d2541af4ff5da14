"""DistgSSR (Wang et al., TPAMI 2022): spatial, angular and EPI convolutions side by side, for super-resolution.

The paper writes them as dilated and strided convolutions on a macro-pixel image. Here each is a plain convolution,
with the views that it spans folded into its channels.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, cast

import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from ...checkpoints import CheckpointFormat, Key, State
from ...ops import PlaneConv, plane_conv
from ...ops.chunks import apply_in_chunks
from ...ops.tensors import join_channels
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ..interpolation import Interpolation
from ..layers import check_luma
from .keys import CHANNELS, scale_in

_GROUPS = _BLOCKS = 4
_SLOPE = 0.1
_ANGULAR_CHANNELS, _EPI_CHANNELS = CHANNELS // 4, CHANNELS // 2

_activated = partial(PlaneConv, bias=False, activation="leaky_relu", negative_slope=_SLOPE)


def _basiclfsr_keys(model: "DistgSSR") -> Iterator[Key]:
    side = {"a": model.side}
    in_blocks = [
        Key("SpaConv.0", "spatial.0"),
        Key("SpaConv.2", "spatial.1"),
        Key("AngConv.0", "angular.0", "o i a b -> o (a b i) 1 1", side | {"b": model.side}),
        Key("AngConv.2", "angular.1", "(o a) i 1 1 -> (a o) i 1 1", {"o": _ANGULAR_CHANNELS}),
        Key("EPIConv.0", "epi_gather", "o i 1 (w a) -> o (a i) w", side),
        Key("EPIConv.2", "epi_spread"),
        Key("fuse.0", "fusion"),
        Key("fuse.2", "output"),
    ]
    yield Key("init_conv.weight", "embedding.weight")
    for group in range(_GROUPS):
        for block in range(_BLOCKS):
            theirs, ours = f"disentg.Group.{group}.Block.{block}", f"body.parts.{group}.parts.{block}"
            for key in in_blocks:
                yield Key(f"{theirs}.{key.theirs}.weight", f"{ours}.{key.ours}.weight", key.pattern, key.lengths)
        yield Key(f"disentg.Group.{group}.conv.weight", f"body.parts.{group}.output.weight")
    yield Key("disentg.conv.weight", "body.output.weight")
    yield Key("upsample.0.weight", "expansion.weight")
    yield Key("upsample.0.bias", "expansion.bias")
    yield Key("upsample.2.weight", "output.weight")


def _basiclfsr_arguments(state: State, _: str) -> dict[str, Any]:
    angular = state.get("disentg.Group.0.Block.0.AngConv.0.weight")
    grid = {"grid": list(angular.shape[2:])} if angular is not None and angular.ndim == 4 else {}
    return grid | scale_in(state, "upsample.0.weight")


@register_model("distgssr", "super_resolution")
class DistgSSR(nn.Module):
    """Upsamples a light field with DistgSSR (Wang et al., TPAMI 2022). It loads BasicLFSR's checkpoints.

    It takes (B, U, V, 1, H, W) luma of any size, and returns (B, U, V, 1, scale·H, scale·W).

    Args:
        scale: the upsampling factor.
        grid: the one (U, V) that it takes.

    Raises:
        ValueError: if `grid` is not odd and square.

    Example:
        >>> import torch
        >>> DistgSSR(scale=2, grid=(3, 3))(torch.rand(1, 3, 3, 1, 4, 6)).shape
        torch.Size([1, 3, 3, 1, 8, 12])
    """

    checkpoint_format = CheckpointFormat(_basiclfsr_keys, _basiclfsr_arguments, "disentg.Group.")

    def __init__(self, scale: int = 4, grid: tuple[int, int] = (5, 5)) -> None:
        super().__init__()
        if grid[0] != grid[1] or grid[0] % 2 == 0:
            raise ValueError(f"distgssr takes an odd, square grid, got {grid}; run others from its BasicLFSR file")
        self.side = grid[0]
        self.bilinear = Interpolation(scale, "bilinear")
        self.spec = ModelSpec(scale=scale, grid=(self.side, self.side), working_values=6 * CHANNELS)
        self.embedding = PlaneConv(1, CHANNELS, bias=False)
        self.body = _Group([_Group([_Block(self.side) for _ in range(_BLOCKS)]) for _ in range(_GROUPS)])
        self.expansion = nn.Conv2d(CHANNELS, CHANNELS * scale**2, 1)
        self.output = nn.Conv2d(CHANNELS, 1, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        check_luma(x, "DistgSSR")
        self.spec.check_grid(x.shape[1:3])
        # No activation parts the expansion from the output, so the two are one layer with r² channels, not C·r².
        weight, bias = (
            (self.output.weight.view(-1, *[1] * part.ndim) * part.unflatten(0, (CHANNELS, -1))).sum(0)
            for part in (self.expansion.weight, cast(Tensor, self.expansion.bias))
        )
        details = plane_conv(self.body(self.embedding(x)), weight, "hw", bias)
        return F.pixel_shuffle(details, self.bilinear.scale) + self.bilinear(x)


class _Group(nn.Module):
    def __init__(self, parts: list[nn.Module]) -> None:
        super().__init__()
        self.parts = nn.Sequential(*parts)
        self.output = PlaneConv(CHANNELS, CHANNELS, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.output(self.parts(x), x)


class _Block(nn.Module):
    def __init__(self, side: int) -> None:
        super().__init__()
        self.spatial = nn.Sequential(_activated(CHANNELS, CHANNELS), _activated(CHANNELS, CHANNELS))
        self.angular = nn.Sequential(
            _activated(side**2 * CHANNELS, _ANGULAR_CHANNELS, kernel_size=1),
            _activated(_ANGULAR_CHANNELS, side**2 * _ANGULAR_CHANNELS, kernel_size=1),
        )
        self.epi_gather = _activated(side * CHANNELS, _EPI_CHANNELS, "w", side)
        self.epi_spread = _activated(_EPI_CHANNELS, side * _EPI_CHANNELS, kernel_size=1)
        self.fusion = _activated(CHANNELS + _ANGULAR_CHANNELS + 2 * _EPI_CHANNELS, CHANNELS, kernel_size=1)
        self.output = PlaneConv(CHANNELS, CHANNELS, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        def epi(lines: Tensor) -> Tensor:
            return self.epi_spread(self.epi_gather(lines))

        def joined(views: Tensor, *branches: Tensor) -> Tensor:
            return self.output(self.fusion(join_channels([self.spatial(views), *branches])), views)

        angular = apply_in_chunks(partial(_folded, self.angular, "b 1 1 h w (u v c)"), "uv", x)
        horizontal = apply_in_chunks(partial(_folded, epi, "b u 1 h w (v c)"), "vw", x)
        vertical = apply_in_chunks(partial(_folded, epi, "b v 1 w h (u c)"), "uh", x)
        return apply_in_chunks(joined, "hw", x, angular, horizontal, vertical, width=2 * CHANNELS)


def _folded(layers: Callable[[Tensor], Tensor], pattern: str, x: Tensor) -> Tensor:
    """Run `layers` on `x` as `pattern` arranges it, and unfold the result."""
    y = layers(rearrange(x, f"b u v c h w -> {pattern}").movedim(-1, 3)).movedim(3, -1)
    return rearrange(y, f"{pattern} -> b u v c h w", u=x.shape[1], v=x.shape[2])
