"""The interactive viewer: self-contained HTML, which works offline."""

import base64
import html
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
from torch import Tensor

from ..lightfield import LightField, LightFieldLike, as_light_field
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from ..utils.progress import progress_bar
from ..utils.threads import for_each
from .images import as_pixels, shrunk

_NOTEBOOK_MEGABYTES = 3.0
_STILL_SIDE = 512
_JPEG = [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
_SCRIPT, _STYLE = (Path(__file__).with_name(f"viewer.{kind}") for kind in ("js", "css"))


@dataclass(frozen=True, repr=False)
class Viewer:
    """Holds the page that `viewer` makes, and shows it when it is a notebook cell's result.

    Its `html` is the interactive page, `still` is a JPEG of the centre view, and `title` names the light fields.
    """

    title: str
    html: str
    still: bytes

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the viewer as a standalone `.html` file.

        Raises:
            ValueError: if `path` has another suffix.
            FileExistsError: if the file exists, and `overwrite` is false.
        """
        check_page_path(path, overwrite)
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        style = "<style>:root { color-scheme: light dark; font-family: system-ui, sans-serif }</style>"
        page = f"<!doctype html>\n<html lang=en>{head}<title>{html.escape(self.title)}</title>{style}\n{self.html}\n"
        with atomic_file(as_path(path), overwrite) as temporary:
            temporary.write_text(page, "utf-8", "replace")

    def __repr__(self) -> str:
        return f"Viewer({self.title})"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return {"text/html": self.html, "image/jpeg": base64.b64encode(self.still).decode()}


def check_page_path(path: PathLike, overwrite: bool) -> None:
    """Raise the error that `Viewer.save` would raise for this path, if any."""
    if as_path(path).suffix.lower() not in (".html", ".htm") or as_path(path).is_dir():
        raise ValueError(f"the viewer is written as an .html file, got {path}")
    check_writable(as_path(path), overwrite)


def viewer(
    *light_fields: LightFieldLike | Mapping[str, LightFieldLike], megabytes: float = _NOTEBOOK_MEGABYTES
) -> Viewer:
    """Make an interactive viewer, in which the pointer moves the viewpoint and picks the EPIs.

    Two light fields of one aspect ratio get a before-and-after slider.

    Args:
        *light_fields: one or more, or a dict of them by name.
        megabytes: the approximate size limit. Views are stored as PNG if that fits, else as JPEG, and else downsampled.

    Raises:
        ValueError: if there is no light field, or `megabytes` is not positive.

    Example:
        >>> import torch
        >>> viewer({"before": torch.rand(3, 5, 3, 8, 6), "after": torch.rand(3, 5, 3, 16, 12)})
        Viewer(before, after)
    """
    named = []
    for index, given in enumerate(light_fields):
        if isinstance(given, Mapping):
            named += [(str(name), as_light_field(each)) for name, each in given.items()]
        else:
            named.append((("before", "after")[index] if len(light_fields) == 2 else "", as_light_field(given)))
    if not named or not 0 < megabytes < math.inf:
        raise ValueError(f"expected a light field or more, and megabytes above 0; got {len(named)} and {megabytes}")
    groups = [named] if len(named) == 2 and _can_overlay(named[0][1], named[1][1]) else [[each] for each in named]
    parts = [_panel(group, 1e6 * megabytes / len(groups)) for group in groups]
    title = ", ".join(name or each.summary for name, each in named)
    return Viewer(title, "".join(part for part, _ in parts), parts[0][1])


def _can_overlay(first: LightField, second: LightField) -> bool:
    """Tell whether two light fields can share a slider: one grid holds the other, at one aspect ratio."""
    nested = (first.grid[0] - second.grid[0]) * (first.grid[1] - second.grid[1]) >= 0
    return nested and abs(math.log(first.size[0] * second.size[1] / (first.size[1] * second.size[0]))) < 0.02


def _panel(group: Sequence[tuple[str, LightField]], budget: float) -> tuple[str, bytes]:
    """Return an `<img>` that replaces itself with the viewer once it loads, and its JPEG. GitHub shows only that."""
    grid = min(each.grid[0] for _, each in group), min(each.grid[1] for _, each in group)
    layers: list[dict[str, Any]] = [
        {"name": name, "summary": each.summary if each.grid == grid else f"the central {each.central(grid).summary}"}
        for name, each in group
    ]
    # The smaller goes first, and leaves what it does not need.
    for done, index in enumerate(sorted(range(len(group)), key=lambda index: math.prod(group[index][1].size))):
        layers[index] |= _encoded(group[index][1].central(grid), budget / (len(group) - done))
        budget = max(1, budget - sum(map(len, layers[index]["views"])))
    data = {"grid": grid, "style": _STYLE.read_text("utf-8"), "layers": layers}
    last = group[-1][1]
    still = _compressed(shrunk(last.center, _STILL_SIDE / max(last.size)), ".jpg")
    attributes = {
        "src": _data_url(still, ".jpg"),
        "alt": " and ".join(f"{name} {each.summary}".strip() for name, each in group),
        "data-viewer": json.dumps(data),
        "onload": f"{_SCRIPT.read_text('utf-8')}\nshow(this);",
    }
    # A blank line would end the tag for Markdown, which some notebook converters pass HTML through.
    text = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items()).replace("\n", "&#10;")
    return f"<div><img {text}></div>", still


def _encoded(light_field: LightField, budget: float) -> dict[str, Any]:
    """Encode every view as a data URL within a `budget` of bytes, and note their true size and what was lost."""
    (rows, columns), suffix, factor = light_field.grid, ".png", 1.0
    places = [(u, v) for u in range(rows) for v in range(columns)]
    found: dict[tuple[int, int], str] = {}

    def encode(place: tuple[int, int]) -> None:
        found[place] = _data_url(_compressed(shrunk(light_field.data[place], factor), suffix), suffix)

    with progress_bar("drawing", 1, unit="scene"):
        # The centre view stands for all while the size is sought, and all then have the last word.
        for sample in ([(rows // 2, columns // 2)], places):
            while True:
                for_each(encode, sample)
                excess = sum(len(found[place]) for place in sample) * len(places) / len(sample) / budget
                if excess <= 1 or (suffix == ".jpg" and factor * max(light_field.size) <= 16):
                    break
                suffix, factor = ".jpg", factor if suffix == ".png" else factor * 0.95 / math.sqrt(excess)
    loss = "" if suffix == ".png" else "JPEG" if factor == 1 else f"JPEG at {factor:.0%}"
    return {"size": light_field.size, "loss": loss, "views": [found[place] for place in places]}


def _compressed(view: Tensor, suffix: str) -> bytes:
    pixels = cv2.cvtColor(as_pixels(view), cv2.COLOR_RGB2BGR)
    return cv2.imencode(suffix, pixels, _JPEG if suffix == ".jpg" else [])[1].tobytes()


def _data_url(content: bytes, suffix: str) -> str:
    return f"data:image/{'jpeg' if suffix == '.jpg' else 'png'};base64,{base64.b64encode(content).decode()}"
