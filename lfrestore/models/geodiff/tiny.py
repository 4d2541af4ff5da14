"""GeoDiff-LF round a small U-Net and autoencoder of its own."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ...utils.suggest import unknown_name
from ...weights import read_state, shipped_weights
from .adapters import zeroed
from .network import GeoDiffLF, Settings

_LATENT_CHANNELS, _PROMPT_WIDTH = 8, 16
_DEFAULTS = {"steps": [500], "width": 16, "predicts": "correction", "placement": "estimate"}
_LATENT_NOISE, _LATENT_PENALTY = 0.03, 2e-3


@register_model("geodiff_lf_tiny", "underwater")
class TinyGeoDiffLF(GeoDiffLF):
    """Enhances underwater light fields with a small GeoDiff-LF, whose weights are shipped.

    It takes and returns (B, U, V, 3, H, W) in [0, 1]. It has no group norms and only windowed attention, so what it
    learns on patches holds on frames of any size, and in tiles.

    Args:
        stage: what training changes. "autoencoder" comes first. "enhancer" freezes the autoencoder, which is the
            shipped one unless training starts from another.
        **settings: the fields of `Settings`.

    Raises:
        ValueError: if the stage or a setting is unknown.

    Example:
        >>> lfr.restore(light_field, "geodiff_lf_tiny")  # doctest: +SKIP
    """

    def __init__(self, stage: str = "enhancer", **settings: Any) -> None:
        from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

        if stage not in ("autoencoder", "enhancer"):
            raise unknown_name("stage", stage, ["autoencoder", "enhancer"])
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
            block_out_channels=(48, 64),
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
        super().__init__(
            unet, vae, scheduler.alphas_cumprod.tolist(), prompt, Settings.checked(_DEFAULTS | settings), spec
        )
        self.stage = stage
        self.requires_grad_(stage == "enhancer")
        vae.requires_grad_(stage == "autoencoder")
        for path in shipped_weights("geodiff_lf_tiny") if stage == "enhancer" else ():
            state = {key: tensor for key, tensor in read_state(path).items() if key.startswith("autoencoder.vae.")}
            self.load_state_dict(state, strict=False)

    def sample(self, x: Tensor, steps: Any = None, seed: int | None = None) -> Tensor:
        return super().sample(x, [] if self.stage == "autoencoder" else steps, seed)

    def training_loss(self, batch: tuple[Tensor, Tensor]) -> Tensor:
        if self.stage == "enhancer":
            return super().training_loss(batch)
        vae = self.autoencoder.vae
        pixels = (2 * torch.cat(batch).flatten(0, 2) - 1).contiguous(memory_format=torch.channels_last)
        latent = vae.encode(pixels).latent_dist.mean
        # Noise and a penalty keep the latent smooth and of about unit size, as a VAE's prior does.
        decoded = vae.decode(latent + _LATENT_NOISE * torch.randn_like(latent)).sample
        return F.l1_loss(decoded.float(), pixels) + _LATENT_PENALTY * latent.float().square().mean()


def _remove_group_norms(network: nn.Module) -> None:
    for parent in list(network.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.GroupNorm):
                setattr(parent, name, nn.Identity())
