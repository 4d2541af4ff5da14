"""Measure what bf16 costs some weights, and write that in their record. Their tensors stay as they are.

python -m benchmarks.bf16_loss DATA WEIGHTS... [--water TYPE]
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

import lfrestore as lfr
from lfrestore.degradations import Downsample, Noise
from lfrestore.models import EPIFoldReal
from lfrestore.registry.metadata import describe, spec_of
from lfrestore.weights import read_record, read_state, write_weights

_FAINT_NOISE = 5  # Rounding shows most where little else is wrong.


def precision_loss(model: nn.Module, data: Path, water: str | None) -> dict[str, float]:
    """Return the record's field: the most that bf16 moves a scene's PSNR on the CPU, in either direction."""
    if spec_of(model).task == "disparity":  # Which has no PSNR.
        return {}
    if not isinstance(model, EPIFoldReal):
        return {"bf16": _largest_move(model, data, water=water)}
    losses = {}
    for scale in model.scales:
        at_scale = lfr.create_model("epifold_real", **describe(model)["arguments"] | {"scale": scale})
        at_scale.load_state_dict(model.state_dict())
        key = "bf16" if scale == model.scale else f"bf16 with scale={scale}"
        losses[key] = _largest_move(at_scale, data, degradation=[Downsample(scale), Noise(_FAINT_NOISE)])
    return losses


def _largest_move(model: nn.Module, data: Path, **options: Any) -> float:
    scores = {}
    options |= {"views": (5, 5), "protocol": "full-frame", "metrics": ["psnr"]}
    for precision in ("fp32", "bf16"):
        (run,) = lfr.evaluate(model, data, device="cpu", precision=precision, **options).runs
        if run.failures:
            raise SystemExit(f"not every scene of {data} was scored in {precision}")
        scores[precision] = {scene.scene: scene.metrics["psnr"] for scene in run.scenes}
    moves = {scene: psnr - scores["fp32"][scene] for scene, psnr in scores["bf16"].items()}
    print("bf16 moves", ", ".join(f"{scene} by {move:+.4f} dB" for scene, move in moves.items()), flush=True)
    return round(max(map(abs, moves.values())), 5)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("weights", type=Path, nargs="+")
    parser.add_argument("--water", help="for an underwater model, the simulated water to score it under")
    options = parser.parse_args(arguments)
    for path in options.weights:
        loss = precision_loss(lfr.load_model(path), options.data, options.water)
        write_weights(path, read_state(path), replace(read_record(path), precision_loss=loss), overwrite=True)


if __name__ == "__main__":
    main()
