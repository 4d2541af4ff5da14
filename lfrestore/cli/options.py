"""Options that mean the same in every command."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..utils.paths import as_path

if TYPE_CHECKING:
    from ..degradations import Degradation
    from ..lightfield import LightField

INPUT_HELP = "A folder of views, an image, or an .h5, .mat, .npy or .npz file."
OUT_HELP = "An .h5, .mat, .npy, .npz or image file or, with no suffix, a folder of views."
MODEL_HELP = "A name from `lfrestore models`, my_net.py:name, or a BasicLFSR model file."

Input = Annotated[Path, Argument(metavar="INPUT", help=INPUT_HELP)]
Out = Annotated[str, Option("--out", "-o", metavar="OUT", help=OUT_HELP)]
Model = Annotated[str | None, Option(metavar="NAME", help=MODEL_HELP)]
Weights = Annotated[
    Path | None, Option(metavar="FILE", help="A .safetensors or .pth file, in place of the shipped weights.")
]
Scale = Annotated[int | None, Option(metavar="N", help="The enlargement. By default the weights' own, or 4.")]
ToViews = Annotated[
    str | None, Option(metavar="UxV", help="Make new views: a grid that holds the given ones evenly spaced, as 7x7.")
]
Device = Annotated[
    str | None, Option(metavar="NAME", help="cpu, cuda, cuda:N or mps. By default, a GPU if there is one.")
]
Precision = Annotated[str | None, Option(metavar="NAME", help="fp32, fp16 or bf16. By default, the fastest safe one.")]
Tile = Annotated[int | None, Option(metavar="N", help="Input pixels a side restored at once. By default, what fits.")]
Orientation = Annotated[
    str, Option(metavar="auto|keep", help="Correct for a mirrored angular axis when it is clear, or never.")
]
SelfEnsemble = Annotated[bool, Option("--self-ensemble", help="Average over eight rotations and reflections.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32, help="For whatever is drawn at random.")]
Backbone = Annotated[
    str | None, Option(metavar="NAME|DIR", help="geodiff_lf's frozen SD-Turbo: a hub name or a diffusers folder.")
]
WaterType = Annotated[
    str | None, Option(metavar="TYPE", help="Jerlov's: I, IA, IB, II (ocean), III, 1C, 3C (coastal), 5C, 7C or 9C.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is at the output path.")]


@dataclass(frozen=True)
class Reading:
    """The flags for `load`'s keywords."""

    views: Annotated[str | None, Option(metavar="UxV", help="Use only the central views.")] = None
    grid: Annotated[
        str | None, Option(metavar="UxV", help="The grid of one image's views, or of a count that is not a square.")
    ] = None
    layout: Annotated[
        str | None, Option(metavar="NAME", help="mosaic or macropixel: how one image holds its views.")
    ] = None
    axes: Annotated[
        str | None,
        Option(
            metavar="ORDER", help="An array's axes, as in hwuvc; vuhwc for a folder whose names count columns first."
        ),
    ] = None
    key: Annotated[str | None, Option(metavar="NAME", help="The array or scene to read, of several in a file.")] = None
    peak: Annotated[float | None, Option(metavar="N", help="The stored value of white, where it is unclear.")] = None

    def keywords(self) -> dict[str, Any]:
        from ..utils.axes import parse_grid

        return vars(self) | {name: parse_grid(text) for name in ("views", "grid") if (text := vars(self)[name])}

    def read(self, path: Path, *, to_enlarge: bool = False) -> "LightField":
        """Read a light field. Of a file that BasicLFSR generated, `to_enlarge` takes the small views."""
        from ..io.dispatch import read_light_field
        from ..io.h5 import stored_low_resolution
        from ..io.options import ReadOptions

        options = ReadOptions(**self.keywords())
        small = stored_low_resolution(as_path(path), options) if to_enlarge and self.key is None else None
        return small or read_light_field(path, options)


@dataclass(frozen=True)
class Degrading:
    """The flags that choose degradations."""

    blur: Annotated[
        float | None, Option(metavar="SIGMA", help="Gaussian blur before shrinking, in pixels of the large views.")
    ] = None
    noise: Annotated[
        float | None, Option(metavar="LEVEL", help="Gaussian noise after shrinking, in 8-bit steps, as in 15.")
    ] = None
    camera: Annotated[
        bool, Option("--camera", help="A random light-field camera: its blur, noise, hot pixels and vignetting.")
    ] = False
    water: WaterType = None
    depth: Annotated[float | None, Option(metavar="M", help="For --water: metres below the surface.")] = None
    distance: Annotated[
        tuple[float, float] | None,
        Option(metavar="NEAR FAR", help="For --water: metres to the nearest and farthest things."),
    ] = None

    @property
    def is_given(self) -> bool:
        return self != Degrading()

    def steps(self, scale: int) -> list["Degradation"]:
        """List the degradations in the order that light meets them: water, blur, sampling, and noise."""
        from ..degradations import Blur, Camera, Downsample, Noise, Water

        if self.water is None and (self.depth is not None or self.distance is not None):
            raise ValueError("--depth and --distance describe water; pass --water TYPE with them")
        steps: list[Degradation] = [] if self.water is None else [Water(self.water, self.depth, self.distance)]
        steps += [] if self.blur is None else [Blur(self.blur)]
        steps += [Camera(scale)] if self.camera else [Downsample(scale)] if scale != 1 else []
        return steps + ([] if self.noise is None else [Noise(self.noise)])


@dataclass(frozen=True)
class Writing:
    """The flags for `save`'s keywords."""

    bits: Annotated[
        int | None, Option(metavar="8|16", help="The depth of the images written. By default the input's.")
    ] = None
    out_layout: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="mosaic or macropixel for an image, by default as --layout; basiclfsr for .h5; v7.3 for .mat.",
        ),
    ] = None
    overwrite: Overwrite = False

    def keywords(self, out: str, reading: Reading) -> dict[str, Any]:
        from ..io.dispatch import format_of

        layout = self.out_layout or (reading.layout if format_of(out) == "image" else None)
        return {"bits": self.bits, "layout": layout, "overwrite": self.overwrite}

    def check(self, jobs: dict[str, Path], reading: Reading) -> None:
        """Refuse, before any work, the outputs that cannot be written. `jobs` has each with its input."""
        from ..io import check_destination
        from .outputs import check_inputs_are_kept

        if not self.overwrite:
            check_inputs_are_kept(jobs.values(), jobs)
        for out, source in jobs.items():
            if as_path(source).exists():  # Or else reading it says so.
                check_destination(out, **self.keywords(out, reading))

    def write(self, light_field: "LightField", out: str, reading: Reading) -> None:
        """Save it, and say what was written."""
        from .. import io

        keywords = self.keywords(out, reading)
        io.save(light_field, out, **keywords)
        print(f"Wrote {out}: {io.describe_saved(light_field, out, bits=self.bits, layout=keywords['layout'])}")


def with_flag_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of a command's dataclass parameters, such as `Reading`, as flags of its own."""
    parameters = inspect.signature(command).parameters
    groups = {
        name: p.annotation
        for name, p in parameters.items()
        if isinstance(p.annotation, type) and is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        made = {name: group(*(given.pop(flag.name) for flag in fields(group))) for name, group in groups.items()}
        command(**given, **made)

    flat = [parameter for name, parameter in parameters.items() if name not in groups]
    for group in groups.values():
        flat += [p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(group).parameters.values()]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return run
