"""`lfrestore restore`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .batch import process_scenes, readable_scenes
from .choosing import trained_model
from .options import (
    INPUT_HELP,
    Backbone,
    Device,
    Model,
    Orientation,
    Out,
    Precision,
    Reading,
    Scale,
    Seed,
    SelfEnsemble,
    Tile,
    ToViews,
    Weights,
    Writing,
)
from .outputs import destinations
from .photographs import read_scene

if TYPE_CHECKING:
    from ..lightfield import LightField


def restore(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help=INPUT_HELP)],
    out: Out,
    model: Model = None,
    scale: Scale = None,
    to_views: ToViews = None,
    weights: Weights = None,
    crop: Annotated[
        tuple[int, int, int, int] | None,
        Option(metavar="Y X H W", help="Restore only H by W input pixels of each view, from row Y and column X."),
    ] = None,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    orientation: Orientation = "auto",
    self_ensemble: SelfEnsemble = False,
    steps: Annotated[
        str | None, Option(metavar="T,T,...", help="A diffusion model's timesteps, as in 500,300,100.")
    ] = None,
    look: Annotated[
        str | None,
        Option(metavar="auto|faithful|vivid", help="For geodiff_lf_tiny: the scene as it is, or with more contrast."),
    ] = None,
    seed: Seed = 0,
    sequence: Annotated[
        bool, Option("--sequence", help="The inputs are frames of one dive: share colour statistics, against flicker.")
    ] = False,
    backbone: Backbone = None,
    *,
    reading: Reading,
    writing: Writing,
) -> None:
    """Restore light fields, by default with epifold_real.

    With several inputs, each goes to OUT under its own name. With --grid 1x1, a folder is one of photographs.

    Example: lfrestore restore capture -o sharp --scale 2 --views 5x5

    For new views: lfrestore restore rig -o dense --to-views 7x7
    """
    from .. import inference
    from ..inference.restoration import default_model
    from ..inference.sequence import for_sequence
    from ..io.dispatch import format_of
    from ..registry.metadata import spec_of
    from ..utils.axes import parse_grid

    if steps is not None and not all(step.strip().isdecimal() for step in steps.split(",")):
        raise ValueError(f"--steps takes whole numbers with commas between, as in 500,300,100; got {steps!r}")
    arguments: dict[str, Any] = {} if steps is None else {"steps": list(map(int, steps.split(",")))}
    arguments |= {} if look is None else {"look": look}
    grid = None if to_views is None else parse_grid(to_views)
    views = reading.keywords()["views"]
    network = trained_model(model, weights, scale, views, default_model(grid), backbone=backbone, **arguments)
    task = spec_of(network).with_to_views(grid).get_task()
    if not task.outputs_views:
        raise ValueError("this model estimates disparity; run it with `lfrestore disparity`")
    jobs = destinations(inputs, out, reading)
    if format_of(out) == "pfm":
        raise ValueError(f"{out} would hold a disparity map; write views to a folder or an .h5 file")
    writing.check(jobs, reading)

    def read(source: Path) -> "LightField":
        light_field = read_scene(source, reading, to_enlarge=task.upsamples)
        return light_field if crop is None else _cropped(light_field, crop, source)

    if sequence:
        network = for_sequence(network, readable_scenes(jobs, read), device=device, orientation=orientation)
    write = partial(writing.write, reading=reading)
    run = partial(inference.restore, model=network, device=device, precision=precision, tile=tile, seed=seed)
    process_scenes(jobs, read, partial(run, to_views=grid, orientation=orientation, self_ensemble=self_ensemble), write)


def _cropped(light_field: "LightField", crop: tuple[int, int, int, int], source: Path) -> "LightField":
    (top, left, height, width), size = crop, light_field.size
    if not (0 <= top < top + height <= size[0] and 0 <= left < left + width <= size[1]):
        raise ValueError(
            f"{source}: --crop Y X H W must name a part of its {size[0]}x{size[1]} views, counted from 0 at the top "
            f"left; got {top} {left} {height} {width}"
        )
    return light_field[:, :, top : top + height, left : left + width]
