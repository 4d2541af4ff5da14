"""Telling a folder of photographs from a light field, where only their count says that they are one."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..utils.paths import as_path
from .options import Reading

if TYPE_CHECKING:
    from ..lightfield import LightField

_ADVICE = "pass --grid 1x1 to restore each as a photograph"


def read_scene(source: Path, reading: Reading, to_enlarge: bool) -> "LightField":
    """Read an input of `restore`. A model would mix unrelated photographs into each other, so those are refused."""
    from ..inference import is_one_scene
    from ..io.folder import grid_is_guessed
    from ..io.options import ReadOptions
    from ..io.view_names import could_be_photographs

    folder = as_path(source)
    if not folder.is_dir() or reading.grid is not None:
        return reading.read(source, to_enlarge=to_enlarge)
    try:
        light_field = reading.read(folder)
    except ValueError as error:
        if could_be_photographs(folder):
            raise ValueError(f"{error}. If its images are unrelated, {_ADVICE}") from None
        raise
    options = ReadOptions(**reading.keywords())
    if grid_is_guessed(folder, options) and not is_one_scene(light_field):
        raise ValueError(
            f"{source}: its numbered images show different things, so they are no light field; {_ADVICE}, "
            "or --grid UxV if they are views after all"
        )
    return light_field
