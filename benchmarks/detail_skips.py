"""What GeoDiff-LF's detail skips gain on a real, frozen VAE of SD-Turbo's shape.

python -m benchmarks.detail_skips SCENE... [--photos DIR] [--steps N] [--vae NAME]

The skips alone are trained, on rendered views under simulated water. The decoder is given the clear view's latent, as
if the U-Net were perfect, and the skips are given the underwater view, as in the model. Scores are on the central 256
pixels of each scene's centre view, under water of a type that training leaves out.
"""

import argparse
from pathlib import Path

import torch
from diffusers import AutoencoderKL

import lfrestore as lfr
from lfrestore.data import SceneSettings, add_water, texture_bank
from lfrestore.models.geodiff import Autoencoder
from lfrestore.utils.devices import autocast, choose_device
from lfrestore.utils.random import BatchRandom

SIDE = 256


def decoded(model: Autoencoder, wet: torch.Tensor, clear: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        latent = model.encode(2 * clear - 1).latent
    return (model.decode(latent, model.encode(2 * wet - 1)) + 1) / 2


def test_pair(path: Path) -> torch.Tensor:
    scene = lfr.load(path, views=(3, 3))
    top, left = ((length - SIDE) // 2 for length in scene.size)
    scene = lfr.LightField(scene.data[..., top : top + SIDE, left : left + SIDE])
    return torch.stack([add_water(scene, "II").center, scene.center])[:, None]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--vae", default="stabilityai/sd-vae-ft-mse")
    parser.add_argument("--precision", default="fp32")
    options = parser.parse_args()
    torch.manual_seed(0)
    device = choose_device(None)
    model = Autoencoder(AutoencoderKL.from_pretrained(options.vae).requires_grad_(False), 32).to(device)
    pairs = [test_pair(path).to(device) for path in options.scenes]

    @torch.no_grad()
    def report(label: str) -> None:
        cells = []
        for wet, clear in pairs:
            with autocast(options.precision, device):
                views = decoded(model, wet, clear).clamp(0, 1), clear
            cells.append(
                f"{lfr.metrics.psnr(*views, luma=False):.2f}/{lfr.metrics.ssim(*views, luma=False, data_range=1):.3f}"
            )
        print(f"| {label} | {' | '.join(cells)} |", flush=True)

    print(f"| PSNR/SSIM | {' | '.join(path.name for path in options.scenes)} |")
    report("the VAE alone")
    textures = texture_bank(60, options.photos)
    source = lfr.data.SyntheticDataset(task="underwater", textures=textures, scenes=SceneSettings(layers=2))
    optimizer = torch.optim.Adam([weight for weight in model.parameters() if weight.requires_grad], 1e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.02, options.steps)
    for step in range(options.steps):
        wet, clear = (x[:, 0, 0] for x in source.fetch(BatchRandom(step, 2, device), (1, 1))())
        optimizer.zero_grad()
        with autocast(options.precision, device):
            loss = (decoded(model, wet, clear) - clear).abs().mean()
        loss.backward()
        optimizer.step()
        schedule.step()
    report(f"with skips, {options.steps} steps")


if __name__ == "__main__":
    main()
