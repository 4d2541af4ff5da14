"""`lfrestore restore` and `lfrestore disparity`."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .choosing import trained_model
from .options import (
    INPUT_HELP,
    Backbone,
    Device,
    Input,
    Model,
    Orientation,
    Out,
    Overwrite,
    Precision,
    Reading,
    Scale,
    Seed,
    SelfEnsemble,
    Tile,
    Weights,
    Writing,
)

if TYPE_CHECKING:
    from ..lightfield import LightField


def restore(
    inputs: Annotated[list[Path], Argument(metavar="INPUT...", help=INPUT_HELP)],
    out: Out,
    model: Model = None,
    scale: Scale = None,
    weights: Weights = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    orientation: Orientation = "auto",
    self_ensemble: SelfEnsemble = False,
    steps: Annotated[
        str | None, Option(metavar="T,T,...", help="A diffusion model's timesteps, as in 500,300,100.")
    ] = None,
    seed: Seed = 0,
    backbone: Backbone = None,
    *,
    reading: Reading,
    writing: Writing,
) -> None:
    """Restore light fields, by default with oht_t.

    With several inputs, each goes to OUT under its own name. With --grid 1x1, a folder is one of photographs.

    Example: lfrestore restore scenes/cotton -o cotton_x4 --model oht_t --scale 4 --views 5x5
    """
    from .. import inference, io, origin

    if steps is not None and not all(step.strip().isdecimal() for step in steps.split(",")):
        raise ValueError(f"--steps takes whole numbers with commas between, as in 500,300,100; got {steps!r}")
    arguments: dict[str, Any] = {} if steps is None else {"steps": list(map(int, steps.split(",")))}
    network = trained_model(model, weights, scale, reading.keywords()["views"], backbone=backbone, **arguments)
    if origin.spec_of(network).task == "disparity":
        raise ValueError("this model estimates disparity; run it with `lfrestore disparity`")
    jobs = _destinations(inputs, out, reading)
    for destination, source in jobs.items():
        io.check_source(source)
        if io.check_destination(destination, **writing.keywords(destination, reading)) == "pfm":
            raise ValueError(f"{destination} would hold a disparity map; write views to a folder or an .h5 file")

    def write(restored: "LightField", destination: str) -> None:
        io.save(restored, destination, **writing.keywords(destination, reading))
        print(f"Wrote {destination}: {restored.summary}")

    read = partial(reading.read, to_enlarge=origin.spec_of(network).task == "super_resolution")
    run = partial(inference.restore, model=network, device=device, precision=precision, tile=tile, seed=seed)
    _overlapped(jobs, read, partial(run, orientation=orientation, self_ensemble=self_ensemble), write)


def _overlapped(
    jobs: dict[str, Path],
    read: Callable[[Path], "LightField"],
    run: Callable[["LightField"], "LightField"],
    write: Callable[["LightField", str], None],
) -> None:
    """While one scene runs, read the next and write the last."""
    from ..memory import CPU, available_bytes
    from ..progress import progress_bar
    from ..threads import read_ahead

    with (
        progress_bar("scenes", len(jobs), unit="scene", disable=len(jobs) == 1) as bar,
        ThreadPoolExecutor(1) as writer,
    ):
        written = None
        for index, (destination, source) in enumerate(read_ahead(lambda out: read(jobs[out]), list(jobs)), 1):
            try:
                restored = run(source.result())
            finally:
                if written is not None:
                    written.result()
            # The last is written here, where Ctrl-C stops it; so is one that leaves no room for another.
            if index == len(jobs) or 4 * restored.data.nbytes > available_bytes(CPU):
                write(restored, destination)
            else:
                written = writer.submit(write, restored, destination)
            del restored
            bar.update()


def disparity(
    source: Input,
    out: Annotated[
        str, Option("--out", "-o", metavar="OUT.pfm", help="The centre view's disparity, in pixels a view.")
    ],
    model: Model = None,
    weights: Weights = None,
    limits: Annotated[
        tuple[float, float] | None,
        Option("--range", metavar="MIN MAX", help="What plane_sweep searches: -8 8 by default."),
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    orientation: Orientation = "auto",
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Estimate disparity, by default with plane_sweep.

    If the input has a true disparity, the estimate is scored against it.

    Example: lfrestore disparity scenes/cotton -o cotton.pfm --model oacc --views 5x5
    """
    from .. import inference, io, list_models, metrics, origin

    if Path(out).suffix.lower() != ".pfm":
        raise ValueError(f"a disparity map is written as .pfm, got {out}")
    io.check_destination(out, overwrite=overwrite)
    if limits is not None and (weights is not None or model not in (None, "plane_sweep")):
        raise ValueError("--range is for plane_sweep; a trained model keeps the range that it learnt")
    arguments = {} if limits is None else {"min_disparity": limits[0], "max_disparity": limits[1]}
    network = trained_model(model, weights, None, None, "plane_sweep", **arguments)
    if origin.spec_of(network).task != "disparity":
        raise ValueError(f"this model estimates no disparity; use {' or '.join(list_models('disparity'))}")
    light_field = reading.read(source)
    estimate = inference.restore(
        light_field, network, device=device, precision=precision, tile=tile, orientation=orientation
    ).disparity
    assert estimate is not None
    io.save(estimate, out, overwrite=overwrite)
    print(f"Wrote {out}: disparity from {estimate.min():.2f} to {estimate.max():.2f}")
    if (truth := light_field.disparity) is not None and min(truth.shape) > 2 * metrics.HCI_BORDER:
        print(f"BadPix(0.07) {metrics.badpix(estimate, truth):.2f}%  MSE x100 {metrics.mse_x100(estimate, truth):.3f}")


def _destinations(inputs: list[Path], out: str, reading: Reading) -> dict[str, Path]:
    """Each output path with its input."""
    from ..io.dispatch import format_of
    from ..io.image import find_images
    from ..io.packed import is_lytro

    if reading.keywords()["grid"] == (1, 1) and any(source.is_dir() for source in inputs):
        inputs = [photo for source in inputs for photo in (find_images(source) if source.is_dir() else [source])]
    elif len(inputs) == 1:
        return {out: inputs[0]}
    if format_of(out) not in ("folder", None):
        raise ValueError(f"{len(inputs)} inputs need a folder for OUT, got {out}")
    jobs: dict[str, Path] = {}
    names: dict[str, Path] = {}
    for source in inputs:
        name = source.resolve().name if source.is_dir() else source.stem
        if name.casefold() in names:  # Many file systems ignore case.
            raise ValueError(f"{names[name.casefold()]} and {source} would both be written to {name}; run them apart")
        is_photo = format_of(source) == "image" and reading.layout is None and not is_lytro(source)
        names[name.casefold()] = jobs[f"{Path(out, name)}{'.png' if is_photo else os.sep}"] = source
    return jobs
