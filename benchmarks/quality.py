"""Score super-resolution on whole frames: `python -m benchmarks.quality SCENE... --model NAME_OR_FILE...`.

Each scene's central views are cropped to multiples of 4 and shrunk as BasicLFSR does, enlarged by `restore`
without clamping, and scored on luma.
"""

import argparse
from pathlib import Path

import torch

import lfrestore as lfr
from lfrestore.lightfield import parse_grid


def score(truth: lfr.LightField, model: torch.nn.Module, scale: int, **options) -> tuple[float, float]:
    height, width = (length // 4 * 4 for length in truth.size)
    sharp = truth.data[..., :height, :width]
    restored = lfr.restore(lfr.ops.resize(sharp, 1 / scale), model, clamp=False, progress=False, **options)
    return lfr.metrics.psnr(restored, sharp).item(), lfr.metrics.ssim(restored, sharp).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--model", nargs="+", default=["bicubic", "oht_t"], help="names, or weights files")
    parser.add_argument("--scale", type=int, default=4)
    parser.add_argument("--views", type=parse_grid, default=(5, 5))
    parser.add_argument("--tile", type=int)
    parser.add_argument("--precision")
    parser.add_argument("--device")
    options = parser.parse_args()
    scenes = [lfr.load(path, views=options.views) for path in options.scenes]
    settings = {"tile": options.tile, "precision": options.precision, "device": options.device}
    print(f"| PSNR/SSIM, x{options.scale}, full-frame | {' | '.join(path.name for path in options.scenes)} | mean |")
    for name in options.model:
        if Path(name).is_file():
            model = lfr.load_model(name)
        else:
            model = lfr.create_model(name, scale=options.scale, pretrained=True)
        scores = [score(scene, model, options.scale, **settings) for scene in scenes]
        cells = [f"{psnr:.3f}/{ssim:.4f}" for psnr, ssim in [*scores, torch.tensor(scores).mean(0).tolist()]]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
