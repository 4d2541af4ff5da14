"""Random inputs for each op that has a kernel, on which the kernel is checked, timed and tuned."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .. import attention, conv, cost, layers, reconstruction, warp, windows


class Setting(NamedTuple):
    """The type and size of a workload's light field."""

    device: torch.device
    dtype: torch.dtype
    batch: int = 1
    grid: tuple[int, int] = (5, 5)
    channels: int = 64
    view: tuple[int, int] = (128, 128)

    def random(self, *shape: int, scale: float = 1.0) -> Tensor:
        return (scale * torch.randn(shape, device=self.device)).to(self.dtype)

    def features(self) -> Tensor:
        return self.random(self.batch, *self.grid, *self.view, self.channels).movedim(-1, 3)

    def views(self, channels: int) -> Tensor:
        return torch.rand(self.batch, *self.grid, channels, *self.view, device=self.device).to(self.dtype)


class Workload(NamedTuple):
    """`op(*inputs)`, which is differentiable in every input."""

    op: Callable[..., Tensor]
    inputs: list[Tensor]

    def results(self, upstream: Tensor | None = None) -> list[Tensor]:
        """Compute the output and, given its `upstream` gradient, the inputs' gradients."""
        with torch.set_grad_enabled(upstream is not None):
            if upstream is None:
                return [self.op(*self.inputs)]
            leaves = [x.detach().requires_grad_() for x in self.inputs]
            y = self.op(*leaves)
            return [y.detach(), *torch.autograd.grad(y, leaves, upstream.to(y.dtype))]


def relative_error(actual: list[Tensor], expected: list[Tensor]) -> float:
    """Find the largest `|actual - expected| / |expected|` of any pair. It is NaN if any value is."""
    errors = [
        (got.float() - wanted.float()).norm() / wanted.float().norm().clamp(min=1e-12)
        for got, wanted in zip(actual, expected, strict=True)
    ]
    return float(torch.stack(errors).max())


def plane_conv(setting: Setting, plane: str = "uh", residual: bool = False) -> Workload:
    """Make a convolution with LeakyReLU or, like the last of a stack, with a bias and a `residual`."""
    channels = setting.channels
    weight = setting.random(channels, channels, *[3] * len(plane), scale=(3 ** len(plane) * channels) ** -0.5)
    if not residual:
        return Workload(partial(conv.plane_conv, plane=plane, activation="leaky_relu"), [setting.features(), weight])
    return Workload(
        lambda x, weight, bias, added: conv.plane_conv(x, weight, plane, bias, residual=added),
        [setting.features(), weight, setting.random(channels), setting.features()],
    )


def angular_self_attention(setting: Setting) -> Workload:
    channels = setting.channels
    # Views with different means, or the attention would be uniform.
    x = setting.features() + setting.random(setting.batch, *setting.grid, channels, 1, 1, scale=0.5)
    return Workload(attention.angular_self_attention, [x, *setting.random(2, channels, channels, scale=channels**-0.5)])


def multi_pattern_conv(setting: Setting) -> Workload:
    """Make the workload with half of the channels, as in GeoDiff-LF's adapters."""
    setting = setting._replace(channels=setting.channels // 2)
    layer = layers.MultiPatternConv(setting.channels).to(setting.device, setting.dtype)
    names, weights = zip(*layer.named_parameters(), strict=True)
    return Workload(
        lambda x, *given: torch.func.functional_call(layer, dict(zip(names, given, strict=True)), x),
        [setting.features(), *(weight.detach() for weight in weights)],
    )


def reconstruct(setting: Setting) -> Workload:
    channels = setting.channels
    weights = setting.random(16 * channels, channels, 1, 1, scale=1 / 8), setting.random(1, channels, 3, 3, scale=1 / 8)
    return Workload(reconstruction.reconstruct, [setting.features(), *weights])


def window_attention(setting: Setting, plane: str = "wv", window: windows.Window = (11, None)) -> Workload:
    """Make the workload with twice the channels and 16 to a head, as in EPIT."""
    heads = max(1, setting.channels // 8)
    setting = setting._replace(channels=16 * heads)
    op = partial(windows.window_attention, plane=plane, heads=heads, window=window)
    return Workload(op, [setting.features() for _ in range(3)])


def cost_volume(setting: Setting) -> Workload:
    """Make the workload with nine disparities, C / 8 features and 2·C costs, as in OACC-Net."""
    channels = max(1, setting.channels // 8)
    inputs = [setting.views(channels), setting.random(channels, 16, *setting.grid), setting.views(1) + 0.1]
    return Workload(lambda x, weight, maps: cost.cost_volume(x, range(-4, 5), weight, maps), inputs)


def warp_to_center(setting: Setting, op: Callable[..., Tensor] = warp.warp_to_center) -> Workload:
    """Make the workload with RGB views, and a slanted plane's disparity."""
    down, across = (torch.linspace(-40, 40, length, device=setting.device) for length in setting.view)
    # Sixty-fourths of an odd number never put a sample on a pixel, where the derivative jumps.
    disparity = (2 * (down[:, None] + across).round() + 1) / 64
    return Workload(op, [setting.views(3), disparity.repeat(setting.batch, 1, 1)])


def occlusion_maps(setting: Setting) -> Workload:
    return warp_to_center(setting, warp.occlusion_maps)


def _both_convolutions(setting: Setting) -> Workload:
    """Make a stack of two convolutions, so that every option of the kernel runs."""
    first, second = plane_conv(setting, "hw"), plane_conv(setting, "uh", residual=True)
    return Workload(
        lambda x, one, two, bias: second.op(first.op(x, one), two, bias, x), [*first.inputs, *second.inputs[1:3]]
    )


WORKLOADS: dict[str, Callable[[Setting], Workload]] = {
    "plane_conv": _both_convolutions,
    "wide_plane_conv": lambda setting: _both_convolutions(setting._replace(channels=2 * setting.channels)),
    "angular_self_attention": angular_self_attention,
    "multi_pattern_conv": multi_pattern_conv,
    "reconstruct": reconstruct,
    "window_attention": window_attention,
    "cost_volume": cost_volume,
    "warp_to_center": warp_to_center,
    "occlusion_maps": occlusion_maps,
}
