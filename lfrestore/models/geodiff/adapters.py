"""Light-field adapters, and a diffusers U-Net that has them attached from outside."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ...ops import EPITransformer, MultiPatternConv, PlaneConv, frame_mean
from ...ops.tensors import center_view

_Layer = TypeVar("_Layer", bound=nn.Module)

_STATISTICS, _STATISTICS_WIDTH = 21, 128


def zeroed(layer: _Layer) -> _Layer:
    """Initialise a last layer to zero, so that its residual branch starts as the identity."""
    for weight in layer.parameters():
        nn.init.zeros_(weight)
    return layer


class ConvAdapter(nn.Module):
    """Adds three multi-pattern convolutions to its input (Eq. 9): `x + up(MP(MP(MP(down(x)))))`.

    It takes and returns (B, U, V, C, H, W), and works in `width` channels.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down = PlaneConv(channels, width, kernel_size=1)
        self.patterns = nn.Sequential(*(MultiPatternConv(width) for _ in range(3)))
        self.up = zeroed(PlaneConv(width, channels, kernel_size=1))
        for weight in self.patterns.parameters():
            if weight.ndim > 1:  # At PyTorch's default size, six ReLU layers would leave nothing of the input.
                nn.init.kaiming_uniform_(weight, nonlinearity="relu")

    def forward(self, x: Tensor) -> Tensor:
        return self.up(self.patterns(self.down(x)), x)


class EPITAdapter(nn.Module):
    """Applies EPIT's transformer to the horizontal EPIs and then the vertical ones, and then a spatial 3x3.

    It takes and returns (B, U, V, C, H, W), and works in `width` channels.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.down = PlaneConv(channels, width, kernel_size=1)
        self.transformer = EPITransformer(width, heads=max(1, width // 8))
        self.up = zeroed(PlaneConv(width, channels))

    def forward(self, x: Tensor) -> Tensor:
        narrow = self.down(x)
        for plane in ("vw", "uh"):
            narrow = narrow + self.transformer(narrow, plane)
        return self.up(narrow, x)


def color_statistics(pixels: Tensor) -> Tensor:
    """Summarise (B, U, V, 3, H, W) in [-1, 1] as (B, 21) means, covariances and soft extremes, for all views."""
    with torch.autocast(pixels.device.type, enabled=False):
        x = center_view(pixels).float()
        sharpness = [3.0, -3.0, 12.0, -12.0]
        moments = frame_mean(torch.cat([x, x * x, x * x.roll(1, 1), *((k * x).exp() for k in sharpness)], 1))
        mean, square, product, *soft = moments.split(3, 1)
        spread = (square - mean**2).clamp(min=0).add(1e-4).sqrt()
        correlation = (product - mean * mean.roll(1, 1)) / (spread * spread.roll(1, 1))
        extremes = [2 * (moment.log() / k - mean) for moment, k in zip(soft, sharpness, strict=True)]
        return torch.cat([2 * mean, spread.log() + 1.5, correlation, *extremes], 1)


class AdaptedUNet(nn.Module):
    """Adapts a `UNet2DConditionModel` to light fields. Until trained, it gives what `unet` gives view by view.

    A Conv-Adapter follows each ResNet block, and an EPIT-Adapter each attention block. The degraded latent is added to
    the first features, and the frame's colour statistics to the timestep's embedding. All are hooks that last for one
    call, so `unet` stays as it was.
    """

    def __init__(self, unet: Any, width: int, conv_adapters: bool = True, epit_adapters: bool = True) -> None:
        from diffusers import Transformer2DModel
        from diffusers.models.resnet import ResnetBlock2D

        super().__init__()
        self.unet, self.adapters_on = unet, True
        self.places: list[str] = []
        self.adapters = nn.ModuleList()
        for name, block in unet.named_modules():
            if conv_adapters and isinstance(block, ResnetBlock2D):
                self.adapters.append(ConvAdapter(block.out_channels, width))
            elif epit_adapters and isinstance(block, Transformer2DModel):
                self.adapters.append(EPITAdapter(block.in_channels, width))
            else:
                continue
            self.places.append(name)
        self.condition = zeroed(nn.Conv2d(unet.conv_in.in_channels, unet.conv_in.out_channels, 3, padding=1))
        self.statistics = nn.Sequential(
            nn.Linear(_STATISTICS, _STATISTICS_WIDTH),
            nn.SiLU(),
            nn.Linear(_STATISTICS_WIDTH, _STATISTICS_WIDTH),
            nn.SiLU(),
            zeroed(nn.Linear(_STATISTICS_WIDTH, unet.time_embedding.linear_2.out_features)),
        )

    def forward(self, noisy: Tensor, timestep: int, degraded: Tensor, statistics: Tensor, prompt: Tensor) -> Tensor:
        """Denoise (B, U, V, C, H, W) latents, given their `color_statistics` and a (tokens, width) `prompt`."""
        leading = noisy.shape[:3]
        additions = {
            "conv_in": self.condition(degraded.flatten(0, 2)),
            "time_embedding": self.statistics(statistics).repeat_interleave(leading[1] * leading[2], 0),
        }
        changes: dict[str, Callable[[Any], Any]] = {
            name: partial(torch.add, other=addition) for name, addition in additions.items()
        }
        if self.adapters_on:
            changes |= {name: partial(_adapted, a, leading) for name, a in zip(self.places, self.adapters, strict=True)}
        with ExitStack() as hooks:
            for name, change in changes.items():
                block = self.unet.get_submodule(name)
                hooks.enter_context(block.register_forward_hook(lambda _, __, output, change=change: change(output)))
            views = noisy.flatten(0, 2)
            # All views attend to one prompt, so one copy of it is enough to make its keys and values from.
            attentions = [layer for layer in self.unet.modules() if getattr(layer, "is_cross_attention", False)]
            for layer in (projection for attention in attentions for projection in (attention.to_k, attention.to_v)):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, x: x[0][:1]))
                hooks.enter_context(layer.register_forward_hook(lambda _, __, y: y.expand(len(views), -1, -1)))
            return self.unet(views, timestep, prompt.expand(len(views), -1, -1)).sample.unflatten(0, leading)


def _adapted(adapter: nn.Module, leading: torch.Size, output: Any) -> Any:
    if isinstance(output, tuple):  # An attention block's.
        return (_adapted(adapter, leading, output[0]), *output[1:])
    adapted = adapter(output.unflatten(0, leading)).flatten(0, 2)
    # In the layout that it came in, so that the U-Net's own layers take the same paths as without adapters.
    return adapted.contiguous() if output.is_contiguous() else adapted
