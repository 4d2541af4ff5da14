"""Commands that need no model: `degrade`, `convert` and `info`."""

from typing import Annotated

from typer import Argument, Option

from .options import OUT_HELP, Input, Out, Reading, Seed, WaterType, Writing


def degrade(
    source: Input,
    out: Out,
    scale: Annotated[int | None, Option(metavar="N", min=1, help="How many times smaller.")] = None,
    water: WaterType = None,
    depth: Annotated[float | None, Option(metavar="M", help="Metres below the surface.")] = None,
    distance: Annotated[
        tuple[float, float] | None, Option(metavar="NEAR FAR", help="Metres to the nearest and farthest things.")
    ] = None,
    seed: Seed = 0,
    *,
    reading: Reading,
    writing: Writing,
) -> None:
    """Shrink each view with MATLAB's bicubic filter, or put the scene under simulated water.

    Example: lfrestore degrade scenes/cotton -o cotton_small --scale 4
    """
    from .. import LightField, data, ops

    if (scale is None) == (water is None) or (water is None and (depth is not None or distance is not None)):
        raise ValueError("pass either --scale N, or --water TYPE with --depth and --distance if you wish")
    settings = None if water is None else data.Water(water, depth, distance)
    writing.check({out: source}, reading)
    scene = reading.read(source)
    if settings is None:
        degraded = LightField(ops.resize(scene.data, 1 / (scale or 1)), bits=scene.bits)
    else:
        degraded = data.add_water(scene, settings, seed=seed)
    writing.write(degraded, out, reading)


def convert(
    source: Input,
    out: Annotated[str, Argument(metavar="OUT", help=f"{OUT_HELP} A .pfm file takes the disparity.")],
    *,
    reading: Reading,
    writing: Writing,
) -> None:
    """Write a light field in another format.

    Example: lfrestore convert scenes/cotton cotton.mat --views 5x5
    """
    writing.check({out: source}, reading)
    writing.write(reading.read(source), out, reading)


def info(source: Input, *, reading: Reading) -> None:
    """Print a light field's shape, disparity, orientation and dark views.

    Example: lfrestore info scenes/cotton
    """
    from .. import inference, io

    light_field = reading.read(source)
    print(f"{source}: {light_field.summary}, {f'{light_field.bits} bits' if light_field.bits else 'floats'}")
    found = inference.survey(light_field)
    if found.disparity is not None:
        kind = "estimated" if light_field.true_disparity is None else "as stored"
        print(f"  disparity:   mostly {found.disparity[0]:.2f} to {found.disparity[1]:.2f} pixels a view, {kind}")
    if {"disp_min", "disp_max"} <= (stated := io.read_parameters(source)).keys():
        print(f"               parameters.cfg gives {stated['disp_min']} to {stated['disp_max']}")
    print(f"  orientation: {found.description}")
    (rows, columns), count = found.bright_grid, len(found.dark_views)
    print(f"  dark views:  {f'{count}; --views {rows}x{columns} leaves them out' if count else 'none'}")
