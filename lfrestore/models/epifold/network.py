"""The EPIFold networks: one for the bicubic benchmark, and one for real captures."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops import EPIFold, PlaneConv, plane_conv, resize
from ...ops.tensors import is_transformed, precise_dtype
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ...utils.memory import keep_freed_memory
from . import sweep
from .windows import SIDE, over_windows

_GAIN = 8  # Of the detail that goes in, and of the correction that comes out.


class _Network(nn.Module):
    """Bicubic upsampling, plus a correction from folds along rows and columns of views in turn."""

    def __init__(
        self, scale: int, colors: int, outputs: int, channels: int, hidden: int, shared: int, folds: int
    ) -> None:
        super().__init__()
        self.scale = scale
        self.embed = PlaneConv(2 * colors, channels)
        self.sweep = sweep.CrossSweep()
        self.embed_sweep = nn.Sequential(
            nn.Conv2d(sweep.CHANNELS, shared, 3, padding=1), nn.LeakyReLU(0.2), nn.Conv2d(shared, shared, 3, padding=1)
        )
        self.folds = nn.ModuleList(
            EPIFold(channels, hidden, shared, ("vw", "uh")[n % 2], SIDE, last=n == folds - 1) for n in range(folds)
        )
        # Folds do little within one view, and sharp edges need that. These come first, midway and last.
        self.refine = nn.ModuleList(
            PlaneConv(channels, channels, bias=False, activation="leaky_relu") for _ in range(3)
        )
        self.head = PlaneConv(channels, outputs, bias=False)
        self.head.weight.data.div_(10)
        self.spec = ModelSpec(
            scale=scale,
            color="luma" if colors == 1 else "rgb",
            tile_margin=12,
            precisions=("bf16", "fp16", "fp32"),
            working_values=6 * channels + 4 * colors * scale**2,
        )

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, U, V, C, H, W) to (B, U, V, C, scale·H, scale·W)."""
        weight = self._head_weight(self.scale)
        return over_windows(lambda views: _corrected(views, self._features(views), weight, self.scale), x)

    def _head_weight(self, scale: int) -> Tensor:
        return self.head.weight

    def _features(self, x: Tensor) -> Tensor:
        if not is_transformed():
            keep_freed_memory()
        x = x.to(precise_dtype(x))
        # A view of one flat colour, such as a black corner of the grid, says nothing of the others.
        present = (x.amax((4, 5)) > x.amin((4, 5))).any(3)
        weights = present[..., None, None, None].to(x.dtype)
        mean = (x * weights).sum((1, 2)) / weights.sum((1, 2)).clamp(min=1)
        mean = F.avg_pool2d(F.pad(mean, (1, 1, 1, 1), "replicate"), 3, 1)
        # Formed before anything is rounded to 16 bits, the detail keeps its precision.
        inputs = torch.cat([x - 0.5, _GAIN * (x - mean[:, None, None])], 3)
        features = self.embed(inputs.to(self.embed.weight.dtype))
        shared = self.embed_sweep(self.sweep(x.mean(3), present))
        # Masking costs a tenth of the time, but asking a GPU whether it is needed would stall training.
        mask = present if is_transformed() or (self.training and not x.is_cpu) or not present.all() else None
        if mask is not None:
            features = features * mask[..., None, None, None].to(features.dtype)
        midway = (len(self.folds) + 2) // 2
        for refine, folds in zip(self.refine, (range(midway), range(midway, len(self.folds)), ()), strict=True):
            features = refine(features, features)
            for index in folds:
                features, shared = self.folds[index](features, shared, mask)
        return features


def _corrected(x: Tensor, features: Tensor, weight: Tensor, scale: int) -> Tensor:
    enlarged = resize(x, scale).unflatten(5, (-1, scale)).unflatten(4, (-1, scale))
    correction = plane_conv(features, weight / _GAIN).unflatten(3, (-1, scale, scale))
    return (enlarged + correction.permute(0, 1, 2, 3, 6, 4, 7, 5)).flatten(6).flatten(4, 5)


def _head_at_x2(head: Tensor) -> Tensor:
    """Turn the last layer's weight at x4 into one for x2, where each output pixel stands for four."""
    return head.unflatten(0, (2, 2, 2, 2)).mean((1, 3)).flatten(0, 1)


@register_model("epifold", task="super_resolution")
class EPIFoldNet(_Network):
    """Super-resolve the luma of a light field that was downsampled bicubically, as in the benchmarks.

    Args:
        scale: the output's size over the input's.
        channels: of each view's stream.
        hidden: of a folded row or column of views.
        shared: of the image that all views share.
        folds: the number of `ops.EPIFold` blocks.

    >>> EPIFoldNet(scale=2, folds=2)(torch.rand(1, 3, 7, 1, 8, 6)).shape
    torch.Size([1, 3, 7, 1, 16, 12])
    """

    def __init__(self, scale: int = 4, channels: int = 32, hidden: int = 64, shared: int = 64, folds: int = 10) -> None:
        super().__init__(scale, 1, scale**2, channels, hidden, shared, folds)

    def adapt_weights(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Fit the last layer of weights at x4 to x2, so that training at x2 can start from them."""
        head = state.get("head.weight")
        if self.scale != 2 or head is None or len(head) != 16:
            return state
        return state | {"head.weight": _head_at_x2(head)}


@register_model("epifold_real", task="super_resolution")
class EPIFoldReal(_Network):
    """Restore an RGB capture of unknown blur and noise. One set of weights serves every scale.

    Args:
        scale: 2 or 4 to enlarge, sharpen and denoise; 1 to denoise alone.

    The other arguments are those of `EPIFoldNet`.

    >>> EPIFoldReal(scale=1, folds=2)(torch.rand(1, 3, 2, 3, 8, 6)).shape
    torch.Size([1, 3, 2, 3, 8, 6])
    """

    free_arguments = ("scale",)
    scales = (4, 2, 1)

    def __init__(self, scale: int = 4, channels: int = 32, hidden: int = 64, shared: int = 64, folds: int = 10) -> None:
        if scale not in self.scales:
            raise ValueError(f"epifold_real has scales 1, 2 and 4, got {scale}")
        super().__init__(scale, 3, sum(3 * s**2 for s in self.scales), channels, hidden, shared, folds)

    def _head_weight(self, scale: int) -> Tensor:
        return self.head.weight.split([3 * s**2 for s in self.scales])[self.scales.index(scale)]

    def adapt_weights(self, state: dict[str, Tensor]) -> dict[str, Tensor]:
        """Give the first and last layers of `epifold` at x4 three colours, so that training can start from it."""
        embed, head = state.get("embed.weight"), state.get("head.weight")
        if embed is None or head is None or (embed.shape[1], *head.shape[:2]) != (2, 16, self.head.weight.shape[1]):
            return state
        # At x1, clean views need no correction.
        heads = [head] * 3 + [_head_at_x2(head)] * 3 + [torch.zeros_like(head[:3])]
        return state | {"embed.weight": embed.repeat_interleave(3, 1) / 3, "head.weight": torch.cat(heads)}

    def training_loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        """Average the error at every scale that the batch has a target for.

        The batch holds the input and its sharp target, and may go on with the input as it was before its noise.
        """
        x, sharp, *noiseless = batch
        if max(x.shape[1:3]) > SIDE:
            return F.l1_loss(self(x), sharp)
        targets = {2: resize(sharp, 1 / 2)} if self.scale == 4 else {}
        targets[self.scale] = sharp
        if noiseless:
            targets[1] = noiseless[0]
        features = self._features(x)
        errors = [F.l1_loss(_corrected(x, features, self._head_weight(s), s), target) for s, target in targets.items()]
        return torch.stack(errors).mean()
