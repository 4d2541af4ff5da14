"""Folders with one image for each view."""

import configparser
import itertools
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..lightfield import LightField, bits_of
from ..utils.memory import allocate_views
from ..utils.paths import PathLike, as_path, replace_files, staging_folder, visible_entries
from ..utils.progress import progress_bar
from ..utils.threads import for_each
from .image import read_levels, write_image
from .options import ReadOptions, reporting_damage
from .pfm import is_estimate, load_disparity, save_disparity
from .values import scale_into
from .view_names import ViewFiles, check_no_rival_views, find_views, has_own_name, own_name, view_files

_OWN_DISPARITY, _HCI_DISPARITY = "disparity.pfm", "gt_disp_lowres.pfm"


def load_folder(folder: Path, options: ReadOptions) -> LightField:
    """Read a folder's views, and its disparity if it has one."""
    paths = _find(folder, options).rows
    rows, columns = options.window((len(paths), len(paths[0])), folder)
    paths = [row[columns] for row in paths[rows]]
    centre = paths[len(paths) // 2][len(paths[0]) // 2]
    central = read_levels(centre)
    first = central.values
    data = allocate_views((len(paths), len(paths[0]), *first.shape), str(folder))
    pixels, depths = data.numpy(), set()

    def read(u: int, v: int) -> None:
        view, white = central if paths[u][v] == centre else read_levels(paths[u][v])
        # Grey may stand among colour, and 8 bits among 16: PNG optimisers store a black corner view that way.
        if view.shape[1:] != first.shape[1:] or len(view) > len(first):
            raise ValueError(
                f"{paths[u][v]} is {_described(view)}, but {centre.name} is {_described(first)}; all views must match"
            )
        scale_into(pixels[u, v], view, options.peak or white, paths[u][v])
        depths.add(bits_of(view.dtype.name) or 0)

    _for_each_view(read, data.shape[:2], "reading")
    light_field = LightField(data, bits=None if 0 in depths else max(depths))
    for path in _disparity_files(folder):
        if (disparity := load_disparity(path)).shape == light_field.size:
            return replace(light_field, disparity=disparity, disparity_estimated=is_estimate(path))
    return light_field


def grid_is_guessed(folder: Path, options: ReadOptions) -> bool:
    """Say whether nothing but the count of a running index makes a grid of the folder's images."""
    return _find(folder, options).guessed


def files_read(folder: Path) -> list[Path]:
    """List the views and the true disparity that `load` takes from a folder."""
    return view_files(folder) + [path for path in _disparity_files(folder) if not is_estimate(path)][:1]


def files_replaced(folder: Path) -> list[Path]:
    """List what saving into a folder replaces. Views of an earlier, larger grid would be read as part of the new."""
    return [path for path in visible_entries(folder) if path.name == _OWN_DISPARITY or has_own_name(path)]


def read_parameters(folder: PathLike) -> dict[str, str]:
    """Read an HCI scene's `parameters.cfg`.

    Returns:
        The entries of all its sections in one dict, which is empty if the folder has no such file.

    Example:
        >>> read_parameters("scenes/cotton")["num_cams_x"]  # doctest: +SKIP
    """
    path, parser = as_path(folder) / "parameters.cfg", configparser.ConfigParser(interpolation=None, strict=False)
    if path.is_file():
        with reporting_damage(path, "a configuration"):
            parser.read_string(path.read_text("utf-8-sig", "replace"))
    return {key: value for section in parser.values() for key, value in section.items()}


def save_folder(light_field: LightField, folder: Path, bits: int) -> None:
    """Write the views to a temporary folder, and move them in once all are written. Other files stay."""
    if folder.is_dir():
        check_no_rival_views(folder, light_field.grid[0] * light_field.grid[1])
    with staging_folder(folder if folder.is_dir() else folder.parent) as staging:
        finished = staging / "views"
        finished.mkdir()

        def write(u: int, v: int) -> None:
            write_image(finished / own_name(u, v), light_field.data[u, v].numpy(force=True), bits)

        _for_each_view(write, light_field.grid, "writing")
        if light_field.disparity is not None:
            save_disparity(light_field.disparity, finished / _OWN_DISPARITY, False, light_field.disparity_estimated)
        if folder.is_dir():
            replace_files(folder, [path.name for path in files_replaced(folder)], finished)
        else:
            finished.rename(folder)


def _find(folder: Path, options: ReadOptions) -> ViewFiles:
    column_first = None
    if options.axes is not None:
        axes = re.fullmatch(r"(uv|vu|n)(c?hw|hwc)?", re.sub(r"[\s,]", "", options.axes.lower()))
        if axes is None:
            raise ValueError(
                f'{folder}: for a folder, axes= (--axes) is "u v h w c" if its names count rows first, or "v u h w c" '
                f"if they count columns first; got {options.axes!r}"
            )
        column_first = {"uv": False, "vu": True}.get(axes[1])
    return find_views(folder, options.grid, None if options.grid else _stated_grid(folder), column_first)


def _disparity_files(folder: Path) -> list[Path]:
    """List the folder's disparity files. HCI's comes first, since it is never an estimate."""
    entries = {path.name: path for path in visible_entries(folder)}
    return [entries[name] for name in (_HCI_DISPARITY, _OWN_DISPARITY) if name in entries and entries[name].is_file()]


def _stated_grid(folder: Path) -> tuple[int, int] | None:
    entries = read_parameters(folder)
    counts = entries.get("num_cams_y", ""), entries.get("num_cams_x", "")
    return (int(counts[0]), int(counts[1])) if all(map(str.isdecimal, counts)) else None


def _for_each_view(work: Callable[[int, int], None], grid: tuple[int, ...], label: str) -> None:
    with progress_bar(label, grid[0] * grid[1], unit="view") as bar:
        for_each(lambda place: work(*place), itertools.product(*map(range, grid)), bar.update)


def _described(view: np.ndarray) -> str:
    return f"{view.shape[1]}x{view.shape[2]} {'RGB' if len(view) == 3 else 'grey'}"
