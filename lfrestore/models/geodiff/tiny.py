"""GeoDiff-LF round a small U-Net and autoencoder of its own."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.blur import gaussian_blur
from ...ops.tensors import check_light_field
from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ...utils.suggest import unknown_name
from ...weights import read_state, shipped_weights
from .adapters import zeroed
from .clearing import LOOKS, Clearing
from .guide import Guide
from .guide_training import guide_loss
from .network import GeoDiffLF, Settings, check_rgb

_LATENT_CHANNELS, _PROMPT_WIDTH = 8, 16
_DEFAULTS = {"steps": [500], "width": 16, "predicts": "detail", "placement": "estimate"}
_LATENT_NOISE, _LATENT_PENALTY = 0.03, 2e-3
_STAGES = ("autoencoder", "guide", "detail", "enhancer")
_DETAIL_SIGMA, _SCENES_FOR_EACH_REFINED = 3.0, 4
_MARGIN, _PIXELS_AT_ONCE = 16, {"cpu": 2**21, "cuda": 2**23}


@register_model("geodiff_lf_tiny", "underwater")
class TinyGeoDiffLF(GeoDiffLF):
    """Enhances underwater light fields with a small GeoDiff-LF, whose weights are shipped.

    It takes and returns (B, U, V, 3, H, W) in [0, 1]. A `Guide` restores colour and contrast, from the whole frame
    and from how near parallax shows each part to be. The diffusion then restores fine detail. With
    `predicts="correction"` there is no guide, and the diffusion does both.

    Args:
        stage: what training changes. "autoencoder" comes first. "guide" trains the guide alone, "detail" the diffusion
            alone, and "enhancer" both. Their autoencoder is the shipped one unless training starts from another.
        look: "faithful" aims at the scene as it would be without water. "vivid" also spreads it over the whole range
            of values, as people prefer photographs. "auto" is faithful where the views show depth, and otherwise vivid.
        **settings: the fields of `Settings`.

    Raises:
        ValueError: if the stage, the look or a setting is unknown.

    Example:
        >>> lfr.restore(light_field, "geodiff_lf_tiny")  # doctest: +SKIP
    """

    free_arguments = ("steps", "look", "stage")
    former_defaults = MappingProxyType({"predicts": "correction"})

    def __init__(self, stage: str = "enhancer", look: str = "auto", **settings: Any) -> None:
        from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

        for name, value, known in (("stage", stage, _STAGES), ("look", look, LOOKS)):
            if value not in known:
                raise unknown_name(name, value, known)
        checked = Settings.checked(_DEFAULTS | settings)
        guided = checked.predicts == "detail"
        if not guided and (stage in ("guide", "detail") or look == "vivid"):
            raise ValueError(f'stage={stage!r} with look={look!r} needs predicts="detail", got {checked.predicts!r}')
        vae = AutoencoderKL(
            down_block_types=("DownEncoderBlock2D",) * 3,
            up_block_types=("UpDecoderBlock2D",) * 3,
            block_out_channels=(8, 16, 32),
            latent_channels=_LATENT_CHANNELS,
            norm_num_groups=4,
            scaling_factor=1.0,
            mid_block_add_attention=False,
        )
        unet = UNet2DConditionModel(
            in_channels=_LATENT_CHANNELS,
            out_channels=_LATENT_CHANNELS,
            down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
            up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
            mid_block_type=None,
            block_out_channels=(32, 48) if guided else (48, 64),
            layers_per_block=1,
            only_cross_attention=True,
            cross_attention_dim=_PROMPT_WIDTH,
            attention_head_dim=2,
            use_linear_projection=True,
            norm_num_groups=8,
            resnet_time_scale_shift="scale_shift",
        )
        _remove_group_norms(vae)
        _remove_group_norms(unet)
        for layer in unet.modules():
            if isinstance(layer, nn.Conv2d) and layer.padding != (0, 0):
                layer.padding_mode = "replicate"  # A patch's latent is nearly all border, and a frame's is not.
        zeroed(unet.conv_out)
        scheduler = DDPMScheduler(beta_start=0.00085, beta_end=0.012, beta_schedule="scaled_linear")
        spec = ModelSpec(
            "underwater", scale=1, size_multiple=8, tile_margin=32, working_values=64, probe="thumbnail", blend=True
        )
        prompt = torch.eye(_PROMPT_WIDTH)[:4]
        spec = replace(spec, tiled=False) if guided else spec
        super().__init__(unet, vae, scheduler.alphas_cumprod.tolist(), prompt, checked, spec)
        self.stage, self.look = stage, look
        self.requires_grad_(stage in ("detail", "enhancer"))
        self.guide = Guide().requires_grad_(stage in ("guide", "enhancer")) if guided else None
        vae.requires_grad_(stage == "autoencoder")
        for path in shipped_weights("geodiff_lf_tiny") if stage != "autoencoder" else ():
            state = {key: tensor for key, tensor in read_state(path).items() if key.startswith("autoencoder.vae.")}
            self.load_state_dict(state, strict=False)

    def frame_statistics(self, x: Tensor) -> Tensor:
        if self.guide is None:
            return super().frame_statistics(x)
        return torch.cat([self._judged(scene)[1] for scene in x.split(1)])

    def sample(self, x: Tensor, steps: Any = None, seed: int | None = None) -> Tensor:
        if self.guide is None or self.stage == "autoencoder":
            return super().sample(x, [] if self.stage == "autoencoder" else steps, seed)
        check_light_field(x, "GeoDiff-LF")
        check_rgb(x)
        steps = [] if self.stage == "guide" else self._timesteps(steps)
        generator = None if seed is None else torch.Generator().manual_seed(seed)
        output = torch.empty_like(x)
        for index, scene in enumerate(x.split(1)):
            clearing, statistics = self._judged(scene)
            for (rows, down, kept_rows), (columns, across, kept_columns) in _tiles(scene, _MARGIN * bool(steps)):
                tile = clearing(rows, columns)
                tile = self._sample(tile, steps, generator, statistics) if steps else tile
                output[index, ..., down, across] = tile[0, ..., kept_rows, kept_columns]
        return output

    def training_loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        if self.stage == "autoencoder":
            return self._autoencoder_loss(batch[:2])
        if self.guide is None:
            return super().training_loss(batch)
        views, target = batch[:2]
        check_rgb(views)
        # The diffusion costs a hundred times what the guide does, so beside it, it learns from a part of the batch.
        refined = len(views) if self.stage == "detail" else math.ceil(len(views) / _SCENES_FOR_EACH_REFINED)
        loss, cleared = guide_loss(self.guide, views, target, batch[2] if batch[2:] else None, refined)
        if self.stage == "guide" or (self.stage == "enhancer" and float(torch.rand(())) >= self.settings.refined_steps):
            return loss
        # What the guide got wrong in colour would only be noise in the gradient of the detail.
        target = target[: len(cleared)]
        return loss + super().training_loss((cleared, target + gaussian_blur(cleared - target, _DETAIL_SIGMA)))

    def _judged(self, scene: Tensor) -> tuple[Clearing, Tensor]:
        assert self.guide is not None
        clearing = Clearing(self.guide, scene, self.look)
        return clearing, super().frame_statistics(clearing.thumbnail())

    def _autoencoder_loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        vae = self.autoencoder.vae
        pixels = (2 * torch.cat(batch).flatten(0, 2) - 1).contiguous(memory_format=torch.channels_last)
        latent = vae.encode(pixels).latent_dist.mean
        # Noise and a penalty keep the latent smooth and of about unit size, as a VAE's prior does.
        decoded = vae.decode(latent + _LATENT_NOISE * torch.randn_like(latent)).sample
        return F.l1_loss(decoded.float(), pixels) + _LATENT_PENALTY * latent.float().square().mean()


def _tiles(scene: Tensor, margin: int) -> Iterator[tuple[tuple[slice, slice, slice], ...]]:
    """Yield each tile's rows and columns: those seen, those kept, and where those lie in the tile."""
    pixels = _PIXELS_AT_ONCE.get(scene.device.type, 2**21) / (scene.shape[1] * scene.shape[2])

    def cuts(length: int) -> Iterator[tuple[slice, slice, slice]]:
        side = 8 * math.ceil(length / math.ceil(length / max(math.sqrt(pixels), 64)) / 8)
        for start in range(0, length, side):
            before, stop = min(start, margin), min(start + side, length)
            yield slice(start - before, stop + margin), slice(start, stop), slice(before, before + stop - start)

    return itertools.product(*map(cuts, scene.shape[-2:]))


def _remove_group_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.GroupNorm):
                setattr(parent, name, nn.Identity())
