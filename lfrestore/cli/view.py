"""`lfrestore view`."""

import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .options import INPUT_HELP, Overwrite, Reading


def view(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help=INPUT_HELP)],
    out: Annotated[Path, Option("--out", "-o", metavar="PAGE.html", help="The page to write.")],
    megabytes: Annotated[
        float,
        Option(metavar="N", min=0.1, max=400, help="The page's size limit. Past it, views become JPEG, then shrink."),
    ] = 25,
    overwrite: Overwrite = False,
    *,
    reading: Reading,
) -> None:
    """Write a page that shows light fields in a browser, offline.

    Two inputs of one aspect ratio get a before-and-after divider.

    Example: lfrestore view cotton_small cotton_x4 -o cotton.html
    """
    from .. import io, viz
    from ..utils.paths import base_name
    from ..viz.page import check_page_path

    check_page_path(out, overwrite)
    paths = [io.check_source(path) for path in inputs]
    # Folders stay out of a page that may be shared; inputs of one name are told apart by their order.
    names = [base_name(path) for path in paths]
    labels = [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]
    named = ({label: reading.read(path)} for label, path in zip(labels, paths, strict=True))
    page = viz.viewer(*named, megabytes=megabytes)
    page.save(out, overwrite=overwrite)
    for loss in page.losses:
        warnings.warn(loss, stacklevel=1)
    print(f"Wrote {out}")
