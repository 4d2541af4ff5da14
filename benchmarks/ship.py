"""Put a run's weights in the package, in fp16, with their licence, their scores on a data set and bf16's loss there.

python -m benchmarks.ship RUN/last.safetensors DATA --photos "what the textures were cut from" [--bf16-data SCENES]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

import lfrestore as lfr
from lfrestore.degradations import Blur, Downsample, Noise
from lfrestore.models import EPIFoldReal
from lfrestore.registry.metadata import describe, spec_of
from lfrestore.registry.models import free_arguments
from lfrestore.weights import SHIPPED_FOLDER, read_record, write_weights

from .bf16_loss import precision_loss

_BLUR_AND_NOISE = (0, 0), (1.5, 15), (3, 15), (0, 50)


def conditions(model: nn.Module, water: str | None) -> list[tuple[dict[str, Any], dict[str, Any]]]:
    """List `evaluate`'s arguments for each way of scoring the model, with what the record says of them."""
    if water:
        return [({"water": water, "metrics": ["psnr", "ssim", "delta_e"]}, {"simulated_water": water})]
    if isinstance(model, EPIFoldReal):
        return [
            ({"degradation": [Blur(blur), Downsample(model.scale), Noise(noise)]}, {"blur": blur, "noise": noise})
            for blur, noise in _BLUR_AND_NOISE
        ]
    return [({"protocol": protocol}, {}) for protocol in spec_of(model).get_task().protocols[::-1]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--photos", required=True, help="the credit for the photographs among the textures")
    parser.add_argument("--water", help="for an underwater model, the simulated water to score it under")
    parser.add_argument("--bf16-data", type=Path, help="the scenes to measure bf16's loss on, in place of DATA")
    options = parser.parse_args()
    record = read_record(options.weights)
    model = lfr.load_model(options.weights).half().float()  # Scored as it will be stored.
    scores = []
    for settings, noted in conditions(model, options.water):
        report = lfr.evaluate(model, options.data, views=(5, 5), precision="fp32", **settings)
        (run,) = report.runs
        if run.failures:
            raise SystemExit("nothing was shipped")
        print(report.table(by_scene=True).text(), flush=True)
        method = {"views": "5x5", "protocol": run.protocol} | noted
        scores += [
            {"scene": scene.scene} | method | {name: round(value, 4) for name, value in scene.metrics.items()}
            for scene in run.scenes
        ]
    credit = f" ({options.photos})"
    record = replace(
        record,
        **describe(model),
        licence="MIT",
        training_data=(record.training_data or "").removesuffix(credit) + credit,  # Earlier weights have it already.
        scores=scores,
        precision_loss=precision_loss(model, options.bf16_data or options.data, options.water),
    )
    fixed = record.arguments.keys() - free_arguments(record.model)
    suffix = f"_x{record.arguments['scale']}" if "scale" in fixed else ""
    target = SHIPPED_FOLDER / f"{record.model}{suffix}.safetensors"
    write_weights(target, model.state_dict(), record, half=True, overwrite=True)
    print(f"Wrote {target.name}")


if __name__ == "__main__":
    main()
