"""Options that mean the same in every command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from ..lightfield import LightField

Input = Annotated[Path, Argument(metavar="INPUT", help="A folder of views, or an .h5 file.")]
Out = Annotated[str, Option("--out", "-o", metavar="OUT", help="An .h5 file or, with no suffix, a folder of views.")]
Model = Annotated[str | None, Option(metavar="NAME", help="A name from `lfrestore models`.")]
Weights = Annotated[Path | None, Option(metavar="FILE", help="A .safetensors file, in place of the shipped weights.")]
Views = Annotated[str | None, Option(metavar="UxV", help="Use only the central views.")]
Grid = Annotated[str | None, Option(metavar="UxV", help="The grid of numbered views whose count is not a square.")]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. By default, a GPU if there is one.")
]
Precision = Annotated[str | None, Option(metavar="NAME", help="fp32, fp16 or bf16. By default, the fastest safe one.")]
Tile = Annotated[int | None, Option(metavar="N", help="Input pixels a side restored at once. By default, what fits.")]
Bits = Annotated[int, Option(metavar="8|16", help="The depth of the PNG files written.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at the output path.")]


def read_input(path: Path, views: str | None, grid: str | None) -> "LightField":
    from ..io import load
    from ..lightfield import LightField, parse_grid

    loaded = load(
        path, views=None if views is None else parse_grid(views), grid=None if grid is None else parse_grid(grid)
    )
    if not isinstance(loaded, LightField):
        raise ValueError(f"{path} is a disparity map; expected a folder of views or an .h5 light field")
    return loaded
