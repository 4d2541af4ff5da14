"""A diffusers VAE for light fields, which takes a few views at a time and has skip connections for fine detail."""

from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from ...ops.blur import gaussian_blur
from .adapters import zeroed
from .norms import keep_channels_last

_VALUES_AT_ONCE = {"cpu": 2**22, "cuda": 2**26}  # In one layer's features, unless one view has more.
_BAND_SIGMAS = (0.8, 2.0)
_GATE_WIDTH, _GATE_GAIN = 32, 4.0


class Encoded(NamedTuple):
    """Encoded views, as image batches: `pixels` in [-1, 1], their `latent`, and the skip connections' `taps`."""

    pixels: Tensor
    latent: Tensor
    taps: list[Tensor]


class DetailSkips(nn.Module):
    """Carries the detail that the latent loses from the encoder to the decoder. It is initialised to zero.

    At each size, `width` channels of the encoder's features are added to the decoder's. At the end, the two finest
    bands of the decoded image can be traded for the input's, through colour matrices that the latents choose. Colour
    and brightness still come from the latent alone, so the skips cannot put the water back.

    With `detail_only`, for an input that is clear already, the result is that input with its two finest bands changed.
    """

    def __init__(self, vae: Any, width: int, detail_only: bool = False) -> None:
        super().__init__()
        self.detail_only = detail_only
        tapped = [block.resnets[-1].out_channels for block in vae.encoder.down_blocks]
        fed = [block.resnets[0].in_channels for block in vae.decoder.up_blocks][::-1]
        self.taps = nn.ModuleList(nn.Conv2d(channels, min(width, channels), 1) for channels in tapped)
        self.feeds = nn.ModuleList(zeroed(nn.Conv2d(min(width, a), b, 1)) for a, b in zip(tapped, fed, strict=True))
        self.gates = nn.Sequential(
            nn.Conv2d(2 * vae.config.latent_channels, _GATE_WIDTH, 3, padding=1, padding_mode="replicate"),
            nn.SiLU(),
            nn.Conv2d(_GATE_WIDTH, _GATE_WIDTH, 3, padding=1, padding_mode="replicate"),
            nn.SiLU(),
            zeroed(nn.Conv2d(_GATE_WIDTH, 10 * len(_BAND_SIGMAS), 1)),
        )

    def with_detail(self, decoded: Tensor, latent: Tensor, source: Encoded) -> Tensor:
        """Mix the finest bands of `source` into the `decoded` images, as the latents choose."""
        gates = _GATE_GAIN * self.gates(torch.cat([latent, source.latent], 1)).float().contiguous()
        gates = F.interpolate(gates, decoded.shape[-2:], mode="bilinear")
        decoded, given = decoded.float().contiguous(), source.pixels.float().contiguous()
        result = given if self.detail_only else decoded
        for sigma, gate in zip(_BAND_SIGMAS, gates.chunk(len(_BAND_SIGMAS), 1), strict=True):
            coarser_decoded, coarser_given = gaussian_blur(decoded, sigma), gaussian_blur(given, sigma)
            kept, *columns = gate.split([1, 3, 3, 3], 1)
            result = torch.addcmul(result, kept, coarser_decoded - decoded)
            for column, band in zip(columns, (given - coarser_given).split(1, 1), strict=True):
                result = torch.addcmul(result, column, band)
            decoded, given = coarser_decoded, coarser_given
        return result


class Autoencoder(nn.Module):
    """Runs an `AutoencoderKL` a few views at a time, to limit memory. Latents are the posterior's scaled means."""

    def __init__(self, vae: Any, skip_width: int | None, detail_only: bool = False) -> None:
        super().__init__()
        keep_channels_last(vae)
        self.vae = vae
        self.skips = None if skip_width is None else DetailSkips(vae, skip_width, detail_only)
        self.factor: int = 2 ** (len(vae.config.block_out_channels) - 1)

    def encode(self, pixels: Tensor) -> Encoded:
        """Encode (N, 3, H, W) images in [-1, 1], whose H and W are multiples of `factor`."""
        chunks = [self._encode(chunk) for chunk in pixels.split(self._views_at_once(pixels))]
        latent, *taps = (torch.cat(parts) for parts in zip(*chunks, strict=True))
        return Encoded(pixels, latent, taps)

    def decode(self, latent: Tensor, source: Encoded) -> Tensor:
        """Decode latents to (N, 3, H, W) images, with the detail of `source`."""
        at_once = self._views_at_once(source.pixels)
        chunks = zip(*(x.split(at_once) for x in (latent, source.pixels, source.latent, *source.taps)), strict=True)
        if torch.is_grad_enabled() and len(latent) > at_once:
            # Each chunk's features are made again for the backward pass, or all would be held at once.
            return torch.cat([checkpoint(self._decode, *chunk, use_reentrant=False) for chunk in chunks])
        return torch.cat([self._decode(*chunk) for chunk in chunks])

    def _views_at_once(self, pixels: Tensor) -> int:
        values = self.vae.config.block_out_channels[0] * pixels.shape[-2] * pixels.shape[-1]
        return max(1, _VALUES_AT_ONCE.get(pixels.device.type, 2**24) // values)

    def _encode(self, pixels: Tensor) -> list[Tensor]:
        taps: list[Tensor] = []
        with ExitStack() as hooks:
            for block, tap in zip(self.vae.encoder.down_blocks, self.skips.taps if self.skips else [], strict=False):
                hook = block.resnets[-1].register_forward_hook(lambda _, __, output, tap=tap: taps.append(tap(output)))
                hooks.enter_context(hook)
            posterior = self.vae.encode(pixels.contiguous(memory_format=torch.channels_last)).latent_dist
        return [posterior.mean.float() * self.vae.config.scaling_factor, *taps]

    def _decode(self, latent: Tensor, pixels: Tensor, degraded: Tensor, *taps: Tensor) -> Tensor:
        with ExitStack() as hooks:
            feeds = self.skips.feeds if self.skips else nn.ModuleList()
            for block, feed, tap in zip(self.vae.decoder.up_blocks[::-1], feeds, taps, strict=False):
                hook = block.resnets[0].register_forward_pre_hook(
                    lambda _, inputs, feed=feed, tap=tap: (inputs[0] + feed(tap), *inputs[1:])
                )
                hooks.enter_context(hook)
            scaled = (latent / self.vae.config.scaling_factor).contiguous(memory_format=torch.channels_last)
            decoded = self.vae.decode(scaled).sample
        if self.skips is None:
            return decoded.float()
        return self.skips.with_detail(decoded, latent, Encoded(pixels, degraded, []))
