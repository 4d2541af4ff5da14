"""GeoDiff-LF round a frozen SD-Turbo, which is never stored with the trained parts."""

import importlib.util
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from ...registry.models import register_model
from ...registry.spec import ModelSpec
from ...utils.paths import PathLike, as_path
from ...utils.untrusted import restricted
from .network import GeoDiffLF, Settings

SD_TURBO = "stabilityai/sd-turbo"

_PROMPT = "a clear, sharp photograph with natural colours"
_FROZEN = ("denoiser.unet.", "autoencoder.vae.")
_TOKENS = 77


@register_model("geodiff_lf", "underwater")
class TurboGeoDiffLF(GeoDiffLF):
    """Enhances underwater light fields with GeoDiff-LF on a frozen SD-Turbo. No trained weights are shipped.

    It takes and returns (B, U, V, 3, H, W) in [0, 1]. Its state dict holds the trained parts, the prompt's embedding,
    and a fingerprint of the backbone, but not the backbone itself.

    Args:
        backbone: a name on the Hugging Face hub, or a folder in diffusers' layout.
        **settings: the fields of `Settings`.

    Raises:
        ValueError: if a setting is unknown, or the backbone does not predict noise.

    Example:
        >>> TurboGeoDiffLF("sd-turbo", steps=(500, 300, 100))  # doctest: +SKIP
    """

    fingerprint: Tensor
    local_arguments = ("backbone",)  # A path on one machine, which weights files do not store.

    def __init__(self, backbone: PathLike = SD_TURBO, **settings: Any) -> None:
        from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel

        checked = Settings.checked(settings)
        if checked.predicts == "detail":
            raise ValueError('predicts="detail" is for geodiff_lf_tiny; geodiff_lf predicts "noise" or a "correction"')
        self.backbone = str(as_path(backbone)) if as_path(backbone).is_dir() else str(backbone)
        scheduler = _load(DDPMScheduler, self.backbone, "scheduler")
        if scheduler.config.prediction_type != "epsilon":
            raise ValueError(f"the backbone must predict noise, and {backbone} has {scheduler.config.prediction_type}")
        unet, vae = (
            _load(kind, self.backbone, part).requires_grad_(False)
            for kind, part in ((UNet2DConditionModel, "unet"), (AutoencoderKL, "vae"))
        )
        spec = ModelSpec(
            "underwater", scale=1, size_multiple=8, tile_margin=48, working_values=320, probe="thumbnail", blend=True
        )
        prompt = torch.zeros(_TOKENS, unet.config.cross_attention_dim)
        super().__init__(unet, vae, scheduler.alphas_cumprod.tolist(), prompt, checked, spec)
        self.register_buffer(
            "fingerprint", torch.cat([part.conv_in.weight.flatten()[:16] for part in (unet, vae.encoder)])
        )
        self.register_state_dict_post_hook(_drop_frozen)
        self.register_load_state_dict_pre_hook(_restore_frozen)

    def sample(self, x: Tensor, steps: Any = None, seed: int | None = None) -> Tensor:
        self._embed_prompt()
        return super().sample(x, steps, seed)

    def training_loss(self, batch: tuple[Tensor, ...]) -> Tensor:
        self._embed_prompt()
        return super().training_loss(batch)

    @torch.no_grad()
    def _embed_prompt(self) -> None:
        """Embed the prompt. Weights files store the result, so only a new model needs the text encoder."""
        if self.prompt.any():
            return
        if importlib.util.find_spec("transformers") is None:
            raise ValueError('a new geodiff_lf embeds its prompt with transformers; pip install "lfrestore[geodiff]"')
        from transformers import AutoTokenizer, CLIPTextModel

        tokens = _load(AutoTokenizer, self.backbone, "tokenizer")(
            _PROMPT, padding="max_length", max_length=_TOKENS, truncation=True, return_tensors="pt"
        )
        with torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
            self.prompt.copy_(_load(CLIPTextModel, self.backbone, "text_encoder")(tokens.input_ids)[0][0])


def _load(kind: Any, backbone: str, part: str) -> Any:
    try:
        with restricted(None):  # The backbone is the caller's choice, and no weights file holds it.
            loaded = kind.from_pretrained(backbone, subfolder=part, **_variant(Path(backbone, part)))
        return loaded.to(torch.float32) if isinstance(loaded, nn.Module) and loaded.dtype != torch.float32 else loaded
    except (OSError, ValueError) as error:
        cause = " ".join(str(error).split())[:160]
        raise FileNotFoundError(
            f"cannot load the {part} of the backbone {backbone} ({cause}); "
            f"download it with `hf download {SD_TURBO} --local-dir "
            "sd-turbo`, under Stability AI's licence, and pass backbone= (--backbone sd-turbo). "
            "geodiff_lf_tiny needs none"
        ) from error


def _variant(folder: Path) -> dict[str, str]:
    """Ask for the half-size weights where they alone were downloaded."""
    weights = [path.name for path in folder.glob("*") if path.suffix in (".safetensors", ".bin")]
    return {"variant": "fp16"} if weights and all(".fp16" in name for name in weights) else {}


def _drop_frozen(_: nn.Module, state: dict[str, Tensor], prefix: str, __: Any) -> None:
    for key in [key for key in state if key.removeprefix(prefix).startswith(_FROZEN)]:
        del state[key]


def _restore_frozen(model: TurboGeoDiffLF, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    stored = state.get(f"{prefix}fingerprint", model.fingerprint).to(model.fingerprint)
    if not torch.allclose(stored, model.fingerprint, atol=1e-3):
        raise ValueError(
            f"these weights were trained on another backbone than {model.backbone}; pass it as backbone= (--backbone)"
        )
    state |= {prefix + key: weight for key, weight in model.named_parameters() if key.startswith(_FROZEN)}
