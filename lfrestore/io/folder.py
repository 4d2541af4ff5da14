"""Folders with one image for each view."""

import configparser
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..files import staging_folder
from ..lightfield import LightField
from ..memory import allocate_views
from ..progress import progress_bar
from ..threads import for_each
from .image import read_levels, write_image
from .options import ReadOptions, damage_reported
from .pfm import load_disparity, save_disparity
from .values import scale_into
from .view_names import OWN_NAME, check_no_rival_views, find_views

_OWN_DISPARITY, _HCI_DISPARITY = "disparity.pfm", "gt_disp_lowres.pfm"


def load_folder(folder: Path, options: ReadOptions) -> LightField:
    paths = find_views(folder, options.grid, None if options.grid else _stated_grid(folder))
    rows, columns = options.window((len(paths), len(paths[0])), folder)
    paths = [row[columns] for row in paths[rows]]
    centre = paths[len(paths) // 2][len(paths[0]) // 2]
    first = read_levels(centre)
    data = allocate_views((len(paths), len(paths[0]), *first.shape), str(folder))
    pixels = data.numpy()

    def read(u: int, v: int) -> None:
        view = first if paths[u][v] == centre else read_levels(paths[u][v])
        # Grey may stand among colour: PNG optimisers store a black corner view that way.
        if view.shape[1:] != first.shape[1:] or len(view) > len(first):
            raise ValueError(
                f"{paths[u][v]} is {_described(view)}, but {centre.name} is {_described(first)}; all views must match"
            )
        scale_into(pixels[u, v], view, options.peak, paths[u][v])

    _for_each_view(read, data.shape[:2], "reading")
    maps = (load_disparity(folder / name) for name in (_OWN_DISPARITY, _HCI_DISPARITY) if (folder / name).is_file())
    return LightField(data, next((found for found in maps if found.shape == first.shape[1:]), None))


def read_parameters(folder: Path) -> dict[str, str]:
    """The entries of an HCI scene's `parameters.cfg`, from all its sections; none if there is no such file."""
    path, parser = folder / "parameters.cfg", configparser.ConfigParser(interpolation=None, strict=False)
    if path.is_file():
        with damage_reported(path, "a configuration"):
            parser.read_string(path.read_text("utf-8-sig", "replace"))
    return {key: value for section in parser.values() for key, value in section.items()}


def save_folder(light_field: LightField, folder: Path, bits: int) -> None:
    """Write the views aside, and move them in once they are all there. Other files in the folder stay."""
    if folder.is_dir():
        check_no_rival_views(folder, light_field.grid[0] * light_field.grid[1])
    with staging_folder(folder if folder.is_dir() else folder.parent) as staging:
        finished = staging / "views"
        finished.mkdir()

        def write(u: int, v: int) -> None:
            write_image(finished / f"view_{u + 1:02}_{v + 1:02}.png", light_field.data[u, v].numpy(force=True), bits)

        _for_each_view(write, light_field.grid, "writing")
        if light_field.disparity is not None:
            save_disparity(light_field.disparity, finished / _OWN_DISPARITY, overwrite=False)
        if not folder.is_dir():
            finished.rename(folder)
            return
        names = {path.name for path in finished.iterdir()}
        # Views of an earlier, larger grid would be read as part of this one.
        stale = [
            path
            for path in folder.iterdir()
            if path.name not in names
            and (path.name == _OWN_DISPARITY or (OWN_NAME.fullmatch(path.name) and path.suffix == ".png"))
        ]
        for path in stale:
            path.unlink()
        for name in names:
            (finished / name).replace(folder / name)


def _stated_grid(folder: Path) -> tuple[int, int] | None:
    entries = read_parameters(folder)
    counts = entries.get("num_cams_y", ""), entries.get("num_cams_x", "")
    return (int(counts[0]), int(counts[1])) if all(map(str.isdecimal, counts)) else None


def _for_each_view(work: Callable[[int, int], None], grid: tuple[int, ...], label: str) -> None:
    with progress_bar(label, grid[0] * grid[1], unit="view") as bar:
        for_each(lambda place: work(*place), itertools.product(*map(range, grid)), bar.update)


def _described(view: np.ndarray) -> str:
    return f"{view.shape[1]}x{view.shape[2]} {'RGB' if len(view) == 3 else 'grey'}"
