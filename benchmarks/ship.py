"""Put a run's weights in the package, in fp16, with their licence and their scores on the given scenes.

python -m benchmarks.ship RUN/last.safetensors SCENE... --photos "what the textures were cut from"
"""

import argparse
from dataclasses import replace
from pathlib import Path

import torch

import lfrestore as lfr
from lfrestore.origin import spec_of
from lfrestore.weights import SHIPPED_FOLDER, read_record, write_weights

from .quality import score


def scored(model: torch.nn.Module, path: Path) -> dict[str, object]:
    spec, scene = spec_of(model), lfr.load(path, views=(5, 5))
    if spec.task == "disparity":
        maps = lfr.restore(scene, model, precision="fp32").disparity, scene.disparity
        metrics = {"badpix_0.07": lfr.metrics.badpix(*maps).item(), "mse_x100": lfr.metrics.mse_x100(*maps).item()}
    else:
        whole_frame = {"precision": "fp32", "tile": max(scene.size)}
        metrics = dict(zip(("psnr", "ssim"), score(scene, model, spec.scale, **whole_frame), strict=True))
    return {"scene": path.name, "views": "5x5", "protocol": "full-frame"} | {k: round(v, 4) for k, v in metrics.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("scenes", nargs="+", type=Path)
    parser.add_argument("--photos", required=True, help="the credit for the photographs among the textures")
    options = parser.parse_args()
    record = read_record(options.weights)
    model = lfr.load_model(options.weights).half().float()  # Scored as it will be stored.
    record = replace(
        record,
        licence="MIT",
        training_data=f"{record.training_data} ({options.photos})",
        scores=[scored(model, path) for path in options.scenes],
    )
    suffix = f"_x{record.arguments['scale']}" if "scale" in record.arguments else ""
    target = SHIPPED_FOLDER / f"{record.model}{suffix}.safetensors"
    write_weights(target, model.state_dict(), record, half=True, overwrite=True)
    print(target.name, *record.scores, sep="\n")


if __name__ == "__main__":
    main()
