"""Animations of a light field."""

import math
from typing import Any, Literal

from PIL import Image

from ..geometry.refocusing import focal_stack
from ..lightfield import LightFieldLike, as_light_field
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from ..utils.suggest import unknown_name
from .images import as_pixels

_OPTIONS: dict[str, dict[str, Any]] = {".gif": {}, ".png": {}, ".webp": {"quality": 90}}
_FOCUS_STEPS = 16


def animate(
    light_field: LightFieldLike,
    path: PathLike,
    motion: Literal["orbit", "focus"] = "orbit",
    *,
    seconds: float = 2.0,
    overwrite: bool = False,
) -> None:
    """Write a looping animation of a light field.

    Args:
        light_field: a `LightField`, or (U, V, C, H, W) views.
        path: a `.gif`, `.webp` or `.png` file.
        motion: "orbit" circles through the views, or goes to and fro along a single row or column of them. "focus"
            moves the focus through the scene and back.
        seconds: the length of one loop, up to 60.
        overwrite: replace the file if it exists.

    Raises:
        ValueError: if the suffix or the motion is unknown, or `seconds` is out of range.
        FileExistsError: if the file exists, and `overwrite` is false.

    Example:
        >>> animate(light_field, "orbit.gif")  # doctest: +SKIP
    """
    source, path = as_light_field(light_field), as_path(path)
    if motion not in ("orbit", "focus"):
        raise unknown_name("motion", motion, ["orbit", "focus"])
    if path.suffix.lower() not in _OPTIONS:
        raise ValueError(f"an animation is written as {', '.join(_OPTIONS)}; got {path}")
    if not 0 < seconds <= 60:
        raise ValueError(f"seconds must be above 0 and at most 60, got {seconds}")
    check_writable(path, overwrite)
    source.check_values()
    if motion == "orbit":
        frames = [source.data[place] for place in _orbit(*source.grid)]
    else:
        frames = [photo.center for photo in focal_stack(source, _FOCUS_STEPS).values()]
        frames += frames[-2:0:-1]
    first, *rest = (Image.fromarray(as_pixels(frame)) for frame in frames)
    # Browsers slow a GIF's frames of under 20 ms down to 100.
    duration = max(20, round(1000 * seconds / len(frames)))
    with atomic_file(path, overwrite) as temporary:
        first.save(
            temporary, save_all=True, append_images=rest, duration=duration, loop=0, **_OPTIONS[path.suffix.lower()]
        )


def _orbit(rows: int, columns: int) -> list[tuple[int, int]]:
    """List the views on the widest ellipse in the grid, which avoids a lenslet camera's dark corner views."""
    count = 8 * max(rows, columns)
    turns = (2 * math.pi * (step + 0.5) / count for step in range(count))
    places = [(round((rows - 1) * (1 + math.sin(t)) / 2), round((columns - 1) * (1 + math.cos(t)) / 2)) for t in turns]
    return [place for index, place in enumerate(places) if place != places[index - 1]] or places[:1]
