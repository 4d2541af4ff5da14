"""The interactive viewer: self-contained HTML, which works offline."""

import base64
import html
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..lightfield import LightFieldLike, as_light_field
from ..utils.paths import PathLike, as_path, atomic_file, check_writable
from .encoding import encode_alike
from .panel import Panel, can_overlay

_NOTEBOOK_MEGABYTES = 3.0
_DEEP = "16-bit views are shown in 8 bits. To compare finer steps, use lfr.viz.compare or lfr.metrics."
# On a page of its own, the picture takes all of the window that its EPI leaves.
_PAGE_STYLE = """:root { color-scheme: light dark; --lfrestore-width: none; --lfrestore-height: calc(100svh - 96px) }
body { margin: 8px }"""


@dataclass(frozen=True, repr=False)
class Viewer:
    """Holds the page that `viewer` makes, and shows it when it is a notebook cell's result.

    Its `html` is the interactive page, `still` is a JPEG of the centre view, and `title` names the light fields.
    `losses` has a sentence for each way in which the page holds less than they do, which the page shows too.
    """

    title: str
    html: str
    still: bytes
    losses: tuple[str, ...] = ()

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the viewer as a standalone `.html` file.

        Raises:
            ValueError: if `path` has another suffix.
            FileExistsError: if the file exists, and `overwrite` is false.
        """
        check_page_path(path, overwrite)
        head = '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
        head += f"<title>{html.escape(self.title)}</title><style>{_PAGE_STYLE}</style>"
        page = f"<!doctype html>\n<html lang=en>{head}\n<main class=lfrestore-page>{self.html}</main>\n"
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
    """Make an interactive viewer, in which to look around, zoom, refocus and see the EPIs.

    Two light fields of one aspect ratio get a before-and-after divider.

    Args:
        *light_fields: one or more, or a dict of them by name.
        megabytes: the approximate size limit. All views are stored as PNG if that fits, else as JPEG, and else
            downsampled, all by one factor.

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
    paired = len(named) == 2 and can_overlay(named[0][1], named[1][1])
    panels = [Panel(named)] if paired else [Panel([each]) for each in named]
    views, loss = encode_alike([each for panel in panels for each in panel.shown], megabytes)
    deep = any(each.bits == 16 for _, each in named)
    losses = tuple(filter(None, [loss, _DEEP * deep]))
    remaining = iter(views)
    page = "".join(panel.html([next(remaining) for _ in panel.shown], losses) for panel in panels)
    return Viewer(", ".join(name or each.summary for name, each in named), page, panels[0].still, losses)
