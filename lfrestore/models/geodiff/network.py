"""GeoDiff-LF's training (Algorithm 3) and sampling (Algorithm 4), round any U-Net and VAE."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Annotated, Any, Literal, NamedTuple, Self

import pydantic
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...losses import TuckerGeometryLoss
from ...metrics import ssim
from ...ops import resize
from ...ops.tensors import channels_innermost, check_light_field
from ...registry.spec import ModelSpec
from ...utils.suggest import unknown_name
from .adapters import AdaptedUNet, color_statistics
from .autoencoder import Autoencoder, Encoded
from .diffusion import NoisePredictor, NoiseSchedule

_Share = Annotated[float, pydantic.Field(ge=0, le=1)]


@dataclass(frozen=True)
class Settings:
    """Holds the arguments of `TinyGeoDiffLF` and `TurboGeoDiffLF`. The tables are those of the paper.

    Attributes:
        steps: the timesteps of sampling, in falling order.
        training_steps: the timesteps that a training step may start from.
        width: the channels of the adapters, the noise predictor and the skip connections.
        conv_adapters: whether to add the convolutional adapters (Table III).
        epit_adapters: whether to add the EPIT adapters (Table III).
        detail_skips: whether to add skip connections across the VAE. The paper has none.
        regularizer: the geometry loss (Table IV): "tucker", "l1", "l2", "ssim" or "none".
        placement: what that loss compares the clean views with (Table V): the "previous" state, the "estimate" or the
            "noisy" state.
        factors: "shared" or "separate", as in `TuckerGeometryLoss`.
        regularizer_weight: the weight of that loss, the paper's lambda.
        predicts: the U-Net gives the "noise", as Stable Diffusion's does, or a "correction" to the degraded latent.
            "detail" is a correction of which only the finest bands are kept: the tiny model's `Guide` does the rest.
        later_steps: the share of training steps that first take a sampling step, and so meet the noise that it adds.
        magnified: the share of training steps that see a magnified part of each patch, with the colour statistics of
            the whole. Small scenes have no wide, plain surfaces, and a model that has seen none draws halos round them.
        refined_steps: in the tiny model's "enhancer" stage, the share of training steps that train the diffusion too.
    """

    steps: Sequence[int] = (500, 400, 300, 200, 100)
    training_steps: Sequence[int] = (500, 400, 300, 200)
    width: pydantic.PositiveInt = 32
    conv_adapters: bool = True
    epit_adapters: bool = True
    detail_skips: bool = True
    regularizer: Literal["tucker", "l1", "l2", "ssim", "none"] = "tucker"
    placement: Literal["previous", "estimate", "noisy"] = "previous"
    factors: str = "shared"
    regularizer_weight: pydantic.NonNegativeFloat = 1.0
    predicts: Literal["noise", "correction", "detail"] = "noise"
    later_steps: _Share = 0.0
    magnified: _Share = 0.0
    refined_steps: _Share = 1.0

    @classmethod
    def checked(cls, values: dict[str, Any]) -> Self:
        """Make settings from a dict, or raise a `ValueError` for an unknown name or value."""
        for key in values.keys() - (names := {field.name for field in fields(cls)}):
            raise unknown_name("GeoDiff-LF argument", key, names)
        try:
            return pydantic.TypeAdapter(cls).validate_python(values)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"GeoDiff-LF argument {first['loc'][0]}: {first['msg']}, got {first['input']!r}") from None


class _Degraded(NamedTuple):
    """The degraded input, Y0, in each form that a part of the network takes."""

    pixels: Tensor
    encoded: Encoded
    latent: Tensor
    statistics: Tensor


class GeoDiffLF(nn.Module):
    """Enhances underwater light fields with GeoDiff-LF, given any U-Net and VAE from diffusers.

    It takes and returns (B, U, V, 3, H, W) in [0, 1], for any grid and size. `TinyGeoDiffLF` and `TurboGeoDiffLF` are
    the two ready-made versions.

    Args:
        unet: a `UNet2DConditionModel`.
        vae: an `AutoencoderKL`.
        alpha_bars: the noise schedule's cumulative share of signal at each timestep.
        prompt: the (tokens, width) embedding that the U-Net attends to.
        settings: the variant to build.
        spec: how `restore` runs it.
    """

    prompt: Tensor

    def __init__(
        self, unet: Any, vae: Any, alpha_bars: Sequence[float], prompt: Tensor, settings: Settings, spec: ModelSpec
    ) -> None:
        super().__init__()
        self.settings, self.spec, self.schedule = settings, spec, NoiseSchedule(alpha_bars)
        self.steps = self.schedule.check(settings.steps)
        self.training_steps = self.schedule.check(sorted(set(settings.training_steps), reverse=True))
        if settings.predicts == "detail" and not settings.detail_skips:
            raise ValueError('predicts="detail" needs detail_skips; to go without them, pass predicts="correction" too')
        skip_width = settings.width if settings.detail_skips else None
        self.autoencoder = Autoencoder(vae, skip_width, detail_only=settings.predicts == "detail")
        self.denoiser = AdaptedUNet(unet, settings.width, settings.conv_adapters, settings.epit_adapters)
        self.noise_predictor = NoisePredictor(vae.config.latent_channels, self.autoencoder.factor, settings.width)
        self.geometry = TuckerGeometryLoss(factors=settings.factors)
        self.register_buffer("prompt", prompt)

    @property
    def effective_arguments(self) -> dict[str, Any]:
        """Return every setting, to store with the weights, so that a change of defaults cannot alter a file."""
        return asdict(self.settings)

    def forward(self, x: Tensor) -> Tensor:
        return self.sample(x)

    def frame_statistics(self, x: Tensor) -> Tensor:
        """Compute only the frame means that `forward` needs, so that `restore` gets them exactly and cheaply."""
        return color_statistics(2 * x - 1)

    def sample(self, x: Tensor, steps: Sequence[int] | None = None, seed: int | None = None) -> Tensor:
        """Enhance (B, U, V, 3, H, W) views by sampling at the timesteps `steps` (Algorithm 4).

        Without a `seed`, the noise is the same in any tiling of the frame. Empty `steps` leave the U-Net out.
        """
        check_light_field(x, "GeoDiff-LF")
        return self._sample(x, self._timesteps(steps), None if seed is None else torch.Generator().manual_seed(seed))

    def _timesteps(self, steps: Sequence[int] | None) -> list[int]:
        return self.steps if steps is None else self.schedule.check(steps) if steps != [] else []

    def _sample(
        self, x: Tensor, steps: list[int], generator: torch.Generator | None, statistics: Tensor | None = None
    ) -> Tensor:
        def sampled(views: Tensor) -> Tensor:
            degraded = self._degraded(views, statistics)
            state = self._start(degraded, steps[0]) if steps else degraded.latent
            for step, earlier in zip(steps, [*steps[1:], None], strict=False):
                estimate = self._estimate(state, step, degraded)
                state = self.schedule.previous(state, estimate, step, earlier, generator, self.autoencoder.factor)
            return (self._decoded(state, degraded) + 1) / 2

        return self.spec.run(sampled, x)

    def training_loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        """Compute the loss of a batch (Algorithm 3 and Eq. 12), on pixels in [-1, 1]."""
        settings, multiple = self.settings, self.autoencoder.factor
        if any(length % multiple for length in batch[0].shape[-2:]):
            raise ValueError(f"GeoDiff-LF trains on a patch that is a multiple of {multiple}, got {batch[0].shape[-1]}")
        statistics = color_statistics(2 * batch[0] - 1)
        views, target = _magnified_part(batch[:2]) if float(torch.rand(())) < settings.magnified else batch[:2]
        degraded, clean = self._degraded(views, statistics), 2 * target - 1
        step = self.training_steps[int(torch.randint(len(self.training_steps), ()))]
        noisy = self._start(degraded, step)
        if float(torch.rand(())) < settings.later_steps and step > 0:
            step, first = int(torch.randint(min(step - 1, 50), step, ())), step
            with torch.no_grad():
                noisy = self.schedule.previous(noisy, self._estimate(noisy, first, degraded), first, step)
            torch.clear_autocast_cache()  # Or it could hand out casts of the weights that have no gradient.
        estimate = self._estimate(noisy, step, degraded)
        restored = self._decoded(estimate, degraded)
        loss = F.l1_loss(restored, clean)
        if settings.regularizer == "none":
            return loss
        if settings.placement != "estimate":
            earlier = next((kept for kept in self.steps if kept < step), None)
            state = noisy if settings.placement == "noisy" else self.schedule.previous(noisy, estimate, step, earlier)
            restored = self._decoded(state, degraded)
        return loss + settings.regularizer_weight * self.schedule.alpha_bars[step] ** 2 * self._regularizer(
            restored, clean
        )

    def _regularizer(self, restored: Tensor, clean: Tensor) -> Tensor:
        losses: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
            "tucker": self.geometry,
            "l1": F.l1_loss,
            "l2": F.mse_loss,
            "ssim": lambda x, y: 1 - ssim((x + 1) / 2, (y + 1) / 2, data_range=1, luma=False),
        }
        return losses[self.settings.regularizer](restored, clean)

    def _degraded(self, views: Tensor, statistics: Tensor | None = None) -> _Degraded:
        check_rgb(views)
        pixels = 2 * views - 1
        encoded = self.autoencoder.encode(pixels.flatten(0, 2))
        latent = channels_innermost(encoded.latent.unflatten(0, views.shape[:3]))
        return _Degraded(pixels, encoded, latent, color_statistics(pixels) if statistics is None else statistics)

    def _start(self, degraded: _Degraded, step: int) -> Tensor:
        return self.schedule.noised(degraded.latent, self.noise_predictor(degraded.pixels, step).float(), step)

    def _estimate(self, noisy: Tensor, step: int, degraded: _Degraded) -> Tensor:
        output = self.denoiser(noisy, step, degraded.latent, degraded.statistics, self.prompt).float()
        return (
            self.schedule.denoised(noisy, output, step)
            if self.settings.predicts == "noise"
            else degraded.latent + output
        )

    def _decoded(self, latent: Tensor, degraded: _Degraded) -> Tensor:
        return self.autoencoder.decode(latent.flatten(0, 2), degraded.encoded).unflatten(0, latent.shape[:3])


def check_rgb(views: Tensor) -> None:
    """Raise a `ValueError` unless (B, U, V, C, H, W) `views` have three channels."""
    if views.shape[3] != 3:
        raise ValueError(f"GeoDiff-LF takes RGB, got {views.shape[3]} channels; lfrestore.restore handles grey")


def _magnified_part(batch: tuple[Tensor, ...]) -> tuple[Tensor, Tensor]:
    """Crop one window from the input and the target, and upsample it two to eight times, back to their size."""
    height, width = batch[0].shape[-2:]
    zoom, down, across = torch.rand(3).tolist()
    rows, columns = (max(1, round(length / 2 ** (1 + 2 * zoom))) for length in (height, width))
    top, left = round(down * (height - rows)), round(across * (width - columns))
    views, target = (resize(x[..., top : top + rows, left : left + columns], size=(height, width)) for x in batch)
    return views, target
