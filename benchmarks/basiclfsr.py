"""Time our EPIT, LFT and DistgSSR beside BasicLFSR's own files: `python -m benchmarks.basiclfsr CHECKOUT`.

Both get the same random weights, and their outputs are compared first. A scene is 5x5 views of 128x128, at x4. On a
CPU, the `basiclfsr` protocol is timed on four of its 64 patches and multiplied by 16.
"""

import argparse
import statistics
from functools import partial
from pathlib import Path

import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import lfrestore as lfr
from lfrestore.checkpoints import foreign_state, load_checkpoint
from lfrestore.devices import choose_device
from lfrestore.evaluation.contenders import contenders

from .run import milliseconds


def seconds(run, device: torch.device, repeats: int = 3) -> float:
    return statistics.median(milliseconds(run, device, wall_clock=True) for _ in range(repeats)) / 1e3


def scikit_image_scores(first: torch.Tensor, second: torch.Tensor) -> None:
    for pair in zip(first.flatten(0, 2).numpy(), second.flatten(0, 2).numpy(), strict=True):
        peak_signal_noise_ratio(*pair, data_range=1)
        structural_similarity(*pair, gaussian_weights=True, data_range=2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path)
    options = parser.parse_args()
    device = choose_device(None)
    scene = lfr.data.render_scenes(luma=True).views[0]
    part = scene if device.type == "cuda" else scene[..., :32, :32]
    ready = partial(contenders, scale=4, device=device, precision="fp32", tile=None, self_ensemble=False)
    print("| Seconds a scene | BasicLFSR's file | ours | ours, full-frame |")
    for name in ("EPIT", "LFT", "DistgSSR"):
        ours, theirs = lfr.create_model(name.lower()), lfr.create_model(options.checkout / f"model/SR/{name}.py")
        load_checkpoint(theirs, foreign_state(ours), name)
        with ready([theirs, ours], protocol="basiclfsr") as both, ready(ours, protocol="full-frame") as (whole,):
            torch.testing.assert_close(*(each.answer(part, False) for each in both), atol=1e-4, rtol=0)
            times = [seconds(partial(each.answer, part, False), device) * scene.numel() / part.numel() for each in both]
            times.append(seconds(partial(whole.answer, scene, False), device, 1))
        print(f"| {name} | {' | '.join(f'{value:.3g}' for value in times)} |", flush=True)
    first, second = torch.rand(2, 5, 5, 1, 512, 512)
    x, y = first.to(device), second.to(device)
    rival = seconds(partial(scikit_image_scores, first, second), torch.device("cpu"))
    own = seconds(lambda: (lfr.metrics.psnr(x, y), lfr.metrics.ssim(x, y)), device)
    print(f"| PSNR and SSIM of 25 views of 512x512 | {rival:.3g} | {own:.3g} | |")


if __name__ == "__main__":
    main()
