"""LFT (Liang et al., IEEE SPL 2022): angular and spatial transformers in turn, for super-resolution."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor, nn

from ...checkpoints import CheckpointFormat, Key, State, arguments_in_name
from ...ops import PlaneConv, Reconstructor
from ...ops.transformer import TokenLinear, WindowLayer
from ...ops.windows import over_planes
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ..interpolation import Interpolation
from ..layers import Extractor, check_luma, sinusoids
from .keys import CHANNELS, end_keys, layer_keys, scale_in

_HEADS, _WINDOW = 8, 5


def _basiclfsr_keys(model: "LFT") -> Iterator[Key]:
    yield from end_keys(model.bicubic.scale)
    for index in range(len(model.blocks)):
        theirs, ours = f"altblock.{index}", f"blocks.{index}"
        yield from layer_keys(f"{theirs}.ang_trans", f"{ours}.angular")
        unfolded = "o (i h w) -> o i h w"
        yield Key(f"{theirs}.spa_trans.MLP.weight", f"{ours}.embedding.weight", unfolded, {"h": 3, "w": 3})
        yield from layer_keys(f"{theirs}.spa_trans", f"{ours}.spatial")
        yield Key(f"{theirs}.spa_trans.linear.0.weight", f"{ours}.output.weight", "o i 1 1 1 -> o i")


def _basiclfsr_arguments(state: State, name: str) -> dict[str, Any]:
    return arguments_in_name(name) | scale_in(state, "upsampling.0.weight")


@register_model("lft", "super_resolution")
class LFT(nn.Module):
    """Upsamples a light field with LFT (Liang et al., IEEE SPL 2022). It loads BasicLFSR's checkpoints.

    It takes (B, U, V, 1, H, W) luma of any size, and returns (B, U, V, 1, scale·H, scale·W).

    Args:
        scale: the upsampling factor.
        grid: the (U, V) that `restore` gives it, or None for any. Views are encoded by their running index, so weights
            suit only the grid that they were trained on.

    Example:
        >>> import torch
        >>> LFT(scale=2, grid=(2, 3))(torch.rand(1, 2, 3, 1, 4, 6)).shape
        torch.Size([1, 2, 3, 1, 8, 12])
    """

    checkpoint_format = CheckpointFormat(_basiclfsr_keys, _basiclfsr_arguments, ".spa_trans.MLP.")

    def __init__(self, scale: int = 4, grid: tuple[int, int] | None = (5, 5)) -> None:
        super().__init__()
        self.bicubic = Interpolation(scale, "bicubic")
        self.spec = ModelSpec(scale=scale, grid=grid and (grid[0], grid[1]), working_values=6 * CHANNELS)
        self.extractor = Extractor(CHANNELS)
        self.blocks = nn.ModuleList(_Block() for _ in range(4))
        self.reconstructor = Reconstructor(CHANNELS, scale)

    def forward(self, x: Tensor) -> Tensor:
        check_luma(x, "LFT")
        _, rows, columns, _, height, width = x.shape
        view_position = sinusoids(rows * columns, CHANNELS, x).view(rows, columns, CHANNELS)
        pixel_position = (sinusoids(height, CHANNELS, x)[:, None] + sinusoids(width, CHANNELS, x)) / 2
        features = deep = self.extractor(x)
        for block in self.blocks:
            deep = block(deep, view_position, pixel_position)
        return self.reconstructor(deep + features) + self.bicubic(x)


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.angular = WindowLayer(CHANNELS, _HEADS, (None, None))
        self.embedding = PlaneConv(CHANNELS, 2 * CHANNELS, bias=False)
        self.spatial = WindowLayer(2 * CHANNELS, _HEADS, (_WINDOW, _WINDOW))
        self.output = TokenLinear(2 * CHANNELS, CHANNELS)

    def forward(self, x: Tensor, view_position: Tensor, pixel_position: Tensor) -> Tensor:
        x = over_planes(lambda tokens: self.angular(tokens, view_position), "uv", x)
        position = self._embedded(pixel_position[None])
        return over_planes(lambda tokens: self.output(self.spatial(self._embedded(tokens), position)), "hw", x)

    def _embedded(self, views: Tensor) -> Tensor:
        return self.embedding(views.movedim(-1, 1)[:, None, None])[:, 0, 0].movedim(1, -1)
