"""Score a model for real captures: on a photographed colour chart, on Gaussian noise, and on clean input.

python -m benchmarks.captures SCENES [--weights FILE]

SCENES holds `boxes`, `cotton` and `sideboard` from the HCI benchmark, and `colour_chart`, 5x5 views of 200x280 from a
Lytro Illum.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage

import lfrestore as lfr
from lfrestore.degradations import Noise
from lfrestore.metrics import psnr

# The middles of the chart's 24 patches, as (y, x) in input pixels.
_MIDDLES = [
    [(42, 39), (40, 78), (38, 118), (38, 159), (39, 199), (40, 238)],
    [(76, 37), (74, 78), (72, 118), (72, 160), (72, 201), (74, 241)],
    [(112, 35), (110, 76), (108, 118), (107, 160), (108, 202), (109, 244)],
    [(150, 33), (147, 75), (146, 118), (145, 161), (145, 204), (146, 246)],
]
_HALF_PATCH = 7
_CHART = (20, 172), (12, 268)
_HOT = 12  # 8-bit levels
_LFFG_CORNERS = (96, 240, 384)


def chart_scores(restored: lfr.LightField, scale: int = 2) -> dict[str, float]:
    """Measure the centre view's noise, the steepness of its edges and its hot pixels, in 8-bit levels."""
    image = 255 * restored.data[2, 2].double().numpy()
    patches = [
        np.s_[
            :,
            scale * (y - _HALF_PATCH) : scale * (y + _HALF_PATCH),
            scale * (x - _HALF_PATCH) : scale * (x + _HALF_PATCH),
        ]
        for row in _MIDDLES
        for y, x in row
    ]
    detail = image - ndimage.gaussian_filter(image, (0, 5, 5))
    is_hot = (np.abs(image - ndimage.median_filter(image, (1, 7, 7))) > _HOT).any(0, keepdims=True)
    gradient = np.hypot(*np.gradient(ndimage.gaussian_filter(image.mean(0), 1)))
    return {
        "noise": float(np.mean([detail[patch].std() for patch in patches])),
        "steepness": float(np.percentile(gradient[tuple(slice(scale * a, scale * b) for a, b in _CHART)], 95)),
        "hot pixels": sum(int(is_hot[patch].sum()) for patch in patches),
    }


def patch_psnr(model: torch.nn.Module, scene: lfr.LightField, level: float) -> float:
    """Denoise nine 32x32 patches, each alone as LFFG must, and score their inner 24x24 pixels in RGB."""
    noisy, scores = lfr.degrade(scene, Noise(level), seed=0).data.clamp(0, 1), []
    for top, left in product(_LFFG_CORNERS, repeat=2):
        place = np.s_[..., top : top + 32, left : left + 32]
        restored = lfr.restore(noisy[place], model, orientation="keep").data
        scores.append(float(psnr(restored[..., 4:-4, 4:-4], scene.data[place][..., 4:-4, 4:-4], luma=False)))
    return float(np.mean(scores))


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", type=Path)
    parser.add_argument("--weights", type=Path, help="in place of the shipped epifold_real")
    options = parser.parse_args(arguments)
    same_size, doubling = (
        lfr.create_model("epifold_real", pretrained=True, weights=options.weights, scale=scale) for scale in (1, 2)
    )
    scenes = {
        name: lfr.load(options.scenes / name, views=(5, 5)) for name in ("colour_chart", "boxes", "cotton", "sideboard")
    }
    for name, model in {"bicubic": "bicubic", "oht_t": "oht_t", "epifold_real": doubling}.items():
        scores = chart_scores(lfr.restore(scenes["colour_chart"], model, scale=2))
        print(
            f"colour_chart, x2, {name}:", ", ".join(f"{key} {value:.4g}" for key, value in scores.items()), flush=True
        )
    for name in ("boxes", "sideboard"):
        print(f"{name}, noise 20, nine patches: {patch_psnr(same_size, scenes[name], 20):.2f} dB", flush=True)
    for name in ("boxes", "cotton"):
        print(f"{name}, clean, x1: {psnr(lfr.restore(scenes[name], same_size), scenes[name], luma=False):.2f} dB")


if __name__ == "__main__":
    main()
