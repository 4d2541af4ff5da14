"""Commands that need no model: `degrade`, `convert` and `info`."""

from typing import Annotated

from typer import Argument, Option

from .options import Bits, Grid, Input, Out, Overwrite, Views, read_input


def degrade(
    source: Input,
    out: Out,
    scale: Annotated[int, Option(metavar="N", min=1, help="How many times smaller.")],
    views: Views = None,
    grid: Grid = None,
    bits: Bits = 8,
    overwrite: Overwrite = False,
) -> None:
    """Shrink each view with MATLAB's bicubic filter.

    Example: lfrestore degrade scenes/cotton -o cotton_small --scale 4
    """
    from .. import LightField, io, ops

    io.check_destination(out, bits=bits, overwrite=overwrite)
    small = LightField(ops.resize(read_input(source, views, grid).data, 1 / scale))
    io.save(small, out, bits=bits, overwrite=overwrite)
    print(f"Wrote {out}: {small.summary}")


def convert(
    source: Input,
    out: Annotated[
        str, Argument(metavar="OUT", help="An .h5 file, a .pfm file or, with no suffix, a folder of views.")
    ],
    views: Views = None,
    grid: Grid = None,
    bits: Bits = 8,
    overwrite: Overwrite = False,
) -> None:
    """Write a light field in another format.

    Example: lfrestore convert scenes/cotton cotton.h5 --views 5x5
    """
    from .. import io

    io.check_destination(out, bits=bits, overwrite=overwrite)
    io.save(read_input(source, views, grid), out, bits=bits, overwrite=overwrite)
    print(f"Wrote {out}")


def info(source: Input, grid: Grid = None) -> None:
    """Print a light field's grid, size and colour.

    Example: lfrestore info scenes/cotton
    """
    print(f"{source}: {read_input(source, None, grid).summary}")
