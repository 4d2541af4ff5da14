"""EPIT (Liang et al., ICCV 2023): attention along epipolar lines, for super-resolution."""

from collections.abc import Iterator

from torch import Tensor, nn

from ...checkpoints import CheckpointFormat, Key
from ...ops import ConvStack, EPITransformer, Reconstructor
from ...registry.models import register_model
from ..interpolation import Interpolation
from ..layers import Extractor, check_luma
from .keys import CHANNELS, end_keys, layer_keys, scale_in, stack_keys


def _basiclfsr_keys(model: "EPIT") -> Iterator[Key]:
    yield from end_keys(model.bicubic.scale)
    for index in range(len(model.blocks)):
        theirs, ours = f"altblock.{index}", f"blocks.{index}"
        yield Key(f"{theirs}.epi_trans.linear_in.weight", f"{ours}.transformer.embedding.weight")
        yield from layer_keys(f"{theirs}.epi_trans", f"{ours}.transformer.layer")
        yield Key(f"{theirs}.epi_trans.linear_out.weight", f"{ours}.transformer.output.weight")
        yield from stack_keys(f"{theirs}.conv", f"{ours}.stack")


@register_model("epit", "super_resolution", working_values=6 * CHANNELS)
class EPIT(nn.Module):
    """Upsamples a light field with EPIT (Liang et al., ICCV 2023). It loads BasicLFSR's checkpoints.

    It takes (B, U, V, 1, H, W) luma of any grid and size, and returns (B, U, V, 1, scale·H, scale·W).

    Example:
        >>> import torch
        >>> EPIT(scale=2)(torch.rand(1, 2, 3, 1, 4, 6)).shape
        torch.Size([1, 2, 3, 1, 8, 12])
    """

    checkpoint_format = CheckpointFormat(
        _basiclfsr_keys, lambda state, _: scale_in(state, "upsampling.0.weight"), ".epi_trans."
    )

    def __init__(self, scale: int = 4) -> None:
        super().__init__()
        self.bicubic = Interpolation(scale, "bicubic")
        self.extractor = Extractor(CHANNELS)
        self.blocks = nn.Sequential(*(_Block() for _ in range(5)))
        self.reconstructor = Reconstructor(CHANNELS, scale)

    def forward(self, x: Tensor) -> Tensor:
        check_luma(x, "EPIT")
        features = self.extractor(x)
        return self.reconstructor(self.blocks(features) + features) + self.bicubic(x)


class _Block(nn.Module):
    """One transformer and one stack serve both EPI planes, and both passes add the block's input."""

    def __init__(self) -> None:
        super().__init__()
        self.transformer = EPITransformer(CHANNELS)
        self.stack = ConvStack([CHANNELS] * 4)

    def forward(self, x: Tensor) -> Tensor:
        vertical = self.stack(self.transformer(x, "uh"), x)
        return self.stack(self.transformer(vertical, "vw"), x)
