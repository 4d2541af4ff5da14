"""Score the disparity models, clean and under noise, on rendered scenes or on one with a true disparity.

python -m benchmarks.disparity [SCENE] [--views UxV...] [--models NAME...] [--noise LEVEL...]
"""

import argparse
import itertools
from pathlib import Path

import torch

import lfrestore as lfr
from lfrestore.data import SceneSettings, render_scenes
from lfrestore.degradations import Camera, Noise
from lfrestore.inference import DisparityEstimate
from lfrestore.metrics import HCI_BORDER, badpix, mse_x100
from lfrestore.utils.axes import parse_grid

SETTINGS = SceneSettings(layers=7, disparity=(1.5, 3.5), curved=0.5)  # Crowded, with thin occluders.
SEEDS = range(777, 797)  # Each draws its own textures, which sway the scores more than its shapes do.


def rendered_scenes(grid: tuple[int, int]) -> list[lfr.LightField]:
    """Render two scenes of 128x128 for each seed."""
    sets = [render_scenes(2, grid, seed=seed, settings=SETTINGS) for seed in SEEDS]
    return [lfr.LightField(*pair) for each in sets for pair in zip(each.views, each.center_disparity, strict=True)]


def degraded(scene: lfr.LightField, noise: str, seed: int) -> torch.Tensor:
    """Return the views with Gaussian noise of this level in 8-bit steps, or as a random camera takes them."""
    if noise == "0":
        return scene.data
    return lfr.degrade(scene, Camera() if noise == "camera" else Noise(float(noise)), seed=seed).data.clamp(0, 1)


def scores(found: DisparityEstimate, truth: torch.Tensor) -> list[float]:
    """Return BadPix at 0.07 and at 1, MSE x100, and BadPix(0.07) in the more confident half of the map."""
    estimate, confident = found.disparity, torch.tensor(torch.nan)
    if found.confidence is not None:
        middle = found.confidence[HCI_BORDER:-HCI_BORDER, HCI_BORDER:-HCI_BORDER].median()
        confident = badpix(estimate, truth.where(found.confidence >= middle, torch.nan))
    return [*map(float, (badpix(estimate, truth), badpix(estimate, truth, 1), mse_x100(estimate, truth), confident))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene", type=Path, nargs="?", help="by default, 40 rendered scenes")
    parser.add_argument("--views", nargs="+", default=["5x5"])
    parser.add_argument("--models", nargs="+", default=["sweepnet", "oacc", "plane_sweep"])
    parser.add_argument("--noise", nargs="+", default=["0", "8"], help='levels in 8-bit steps, or "camera"')
    options = parser.parse_args()
    print("| Views | Noise | Model | BadPix(0.07), % | BadPix(1), % | MSE x100 | BadPix(0.07), confident half |")
    for views in options.views:
        grid = parse_grid(views)
        scenes = rendered_scenes(grid) if options.scene is None else [lfr.load(options.scene, views=grid)]
        for noise, model in itertools.product(options.noise, options.models):
            rows = [
                scores(lfr.estimate_disparity(degraded(scene, noise, seed), model, orientation="keep"), scene.disparity)
                for seed, scene in enumerate(scenes)
            ]
            means = " | ".join(f"{value:.2f}" for value in torch.tensor(rows).mean(0))
            print(f"| {views} | {noise} | {model} | {means} |", flush=True)


if __name__ == "__main__":
    main()
