"""`lfrestore refocus`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Input, Overwrite, Reading, Writing


def refocus(
    source: Input,
    out: Annotated[str, Option("--out", "-o", metavar="PHOTO.png", help="A PNG, TIFF or JPEG file.")],
    at: Annotated[
        tuple[int, int] | None,
        Option(metavar="Y X", help="Focus on the object at this row and column of the centre view, from 0."),
    ] = None,
    disparity: Annotated[float | None, Option(metavar="D", help="Focus at this disparity, in pixels a view.")] = None,
    all_in_focus: Annotated[bool, Option("--all-in-focus", help="Have everything sharp.")] = False,
    stack: Annotated[
        int | None,
        Option(metavar="N", min=1, max=999, help="Write a focal stack through the scene: PHOTO_01.png and so on."),
    ] = None,
    aperture: Annotated[
        float | None, Option(metavar="A", min=0, help="Use the views within A steps of the centre. By default, all.")
    ] = None,
    bits: Annotated[int | None, Option(metavar="8|16", help="The photograph's depth. By default the input's.")] = None,
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Make a photograph that is focused where you choose.

    Example: lfrestore refocus scenes/cotton -o cotton.png --at 200 260 --aperture 3
    """
    if (count := all_in_focus + sum(each is not None for each in (at, disparity, stack))) != 1:
        raise ValueError(f"pass one of --at Y X, --disparity D, --all-in-focus and --stack N; got {count}")
    from .. import io
    from ..geometry.refocusing import Refocuser
    from ..io.dispatch import format_of

    if format_of(out) in ("folder", "pfm", None):
        raise ValueError(f"a photograph is written as an image file, such as photo.png; got {out}")
    paths = [out] if stack is None else _numbered(Path(out), stack)
    # The layout of the input's views says nothing of a photograph.
    Writing(bits, overwrite=overwrite).check(dict.fromkeys(paths, source), Reading())
    lens = Refocuser(reading.read(source), aperture)
    chosen = lens.through_focus(stack) if stack else [disparity if at is None else lens.disparity_at(at)]
    for path, focus in zip(paths, chosen, strict=True):
        photo = lens.all_in_focus() if focus is None else lens.focused(focus)
        io.save(photo, path, bits=bits, overwrite=overwrite)
        described = io.describe_saved(photo, path, bits=bits).removeprefix("1x1 views of ")
        print(f"Wrote {path}: {described}, {'all in focus' if focus is None else f'focused at disparity {focus:.3f}'}")


def _numbered(path: Path, count: int) -> list[str]:
    digits = max(2, len(str(count)))
    return [str(path.with_stem(f"{path.stem}_{number:0{digits}}")) for number in range(1, count + 1)]
