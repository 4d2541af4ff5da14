"""Score geodiff_lf_tiny, whole and with parts off, beside the baselines: `python -m benchmarks.underwater CLEAR`.

The scenes under CLEAR are put under the two types of simulated water that training leaves out.
"""

import argparse
import copy
from pathlib import Path

import lfrestore as lfr
from lfrestore.utils.axes import parse_grid


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clear", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--views", type=parse_grid, default=(3, 3))
    options = parser.parse_args()
    whole = lfr.create_model("geodiff_lf_tiny", pretrained=True, weights=options.weights)
    without_adapters, without_unet = copy.deepcopy(whole), copy.deepcopy(whole)
    without_adapters.denoiser.adapters_on, without_unet.steps = False, []
    models = {name: name for name in ("unchanged", "gray_world", "fusion")}
    models |= {"geodiff_lf_tiny": whole, "adapters off": without_adapters, "U-Net off": without_unet}
    for water in ("II", "3C"):
        report = lfr.evaluate(
            models, options.clear, water=water, views=options.views, metrics=["psnr", "ssim", "delta_e"]
        )
        print(report.table(by_scene=True).text(), flush=True)


if __name__ == "__main__":
    main()
