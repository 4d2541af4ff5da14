"""Commands that need no model: `degrade`, `convert` and `info`."""

from typing import Annotated

from typer import Argument, Option

from .options import OUT_HELP, Degrading, Input, Out, Reading, Seed, Writing


def degrade(
    source: Input,
    out: Out,
    scale: Annotated[
        int | None, Option(metavar="N", min=1, help="Shrink this many times, with MATLAB's bicubic filter.")
    ] = None,
    seed: Seed = 0,
    *,
    degrading: Degrading,
    reading: Reading,
    writing: Writing,
) -> None:
    """Put a scene under water, blur it, shrink it, or add noise, in that order.

    Image files clip and round the result. To keep it as it is, write an .h5 or .npy file.

    Example: lfrestore degrade scenes/cotton -o cotton_small --blur 1.5 --scale 4 --noise 15
    """
    from .. import degradations

    if scale is None and not degrading.is_given:
        raise ValueError("pass at least one of --blur SIGMA, --scale N, --noise LEVEL, --camera and --water TYPE")
    steps = degrading.steps(scale or 1)
    writing.check({out: source}, reading)
    writing.write(degradations.degrade(reading.read(source), steps, seed=seed), out, reading)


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
