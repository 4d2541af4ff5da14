"""One viewer on a page: a light field, or two that share a divider, with what its script needs to know."""

import html
import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import torch.nn.functional as F

from ..geometry.aperture import Aperture, view_brightness
from ..geometry.autofocus import quick_disparity
from ..lightfield import LightField
from ..ops.tensors import known_range
from ..utils.axes import central_slices
from .encoding import compressed, data_url
from .images import shrunk

_STILL_SIDE, _ESTIMATE_SIDE, _MAP_SIDE = 512, 160, 256
_BROWSER = Path(__file__).with_name("browser")


def can_overlay(first: LightField, second: LightField) -> bool:
    """Tell whether two light fields can share a divider: one grid holds the other, at one aspect ratio."""
    nested = (first.grid[0] - second.grid[0]) * (first.grid[1] - second.grid[1]) >= 0
    return nested and abs(math.log(first.size[0] * second.size[1] / (first.size[1] * second.size[0]))) < 0.02


class Panel:
    """Holds one or two named light fields. `shown` has the central views that both have."""

    def __init__(self, named: Sequence[tuple[str, LightField]]) -> None:
        self.named = named
        self.grid = min(each.grid[0] for _, each in named), min(each.grid[1] for _, each in named)
        self.size = max(each.size[0] for _, each in named), max(each.size[1] for _, each in named)
        self.shown = [_finite(each.central(self.grid)) for _, each in named]
        last = self.shown[-1]
        self.still = compressed(shrunk(last.center, _STILL_SIDE / max(last.size)), ".jpg")

    def html(self, views: Sequence[list[str]], losses: Sequence[str]) -> str:
        """Return an `<img>` that replaces itself with the viewer once it loads. GitHub shows only the image."""
        layers = [
            {
                "name": name,
                "summary": given.summary if given.grid == self.grid else f"the central {shown.summary}",
                "offset": [part.start for part in central_slices(given.grid, self.grid)],
                "extent": self._extent(shown),
                "brightness": view_brightness(shown).mean(1).clamp(min=0.01).double().round(decimals=4).tolist(),
                "views": urls,
            }
            for (name, given), shown, urls in zip(self.named, self.shown, views, strict=True)
        ]
        style = (_BROWSER / "style.css").read_text("utf-8")
        data = {"grid": self.grid, "size": self.size, "lens": self._lens(), "losses": losses, "style": style}
        attributes = {
            "src": data_url(self.still, ".jpg"),
            "alt": " and ".join(f"{name} {each.summary}".strip() for name, each in self.named),
            "data-viewer": json.dumps(data | {"layers": layers}),
            "onload": _script(),
        }
        # A blank line would end the tag for Markdown, which some notebook converters pass HTML through.
        text = " ".join(f'{key}="{html.escape(value)}"' for key, value in attributes.items()).replace("\n", "&#10;")
        return f"<div><img {text}></div>"

    def _extent(self, light_field: LightField) -> tuple[int, int]:
        """Return the size that it covers. Downsampling by a whole factor drops the last rows and columns."""
        factor = self.size[0] // light_field.size[0]
        extent = factor * light_field.size[0], factor * light_field.size[1]
        cropped = all(0 <= whole - part < factor for whole, part in zip(self.size, extent, strict=True))
        return extent if cropped else self.size

    def _lens(self) -> dict[str, Any]:
        """Describe the views' places and a coarse disparity, in pixels of the larger light field."""
        source = max(reversed(self.shown), key=lambda each: (each.disparity is not None, each.size))
        aperture = Aperture.of(source)
        disparity = quick_disparity(aperture, _ESTIMATE_SIDE) * self._extent(source)[1] / source.size[1]
        size = [math.ceil(length * min(1, _MAP_SIDE / max(source.size))) for length in source.size]
        disparity = F.interpolate(disparity[None, None], size, mode="nearest-exact")[0]
        low, high = known_range(disparity, 1000)
        bright = set(aperture.within(None))
        return {
            "steps": aperture.steps.tolist(),
            "bright": [index in bright for index in range(len(aperture.steps))],
            "range": (low, high),
            "map": data_url(compressed((disparity - low) / max(high - low, 1e-6), ".png"), ".png"),
        }


def _finite(light_field: LightField) -> LightField:
    """A diverged network's result is worth looking at too."""
    data = light_field.data.detach()
    tame = data.amin() > -1e3 and data.amax() < 1e3
    return replace(light_field, data=data if tame else data.nan_to_num(0).clamp(0, 1))


@cache
def _script() -> str:
    """Join the scripts, which only declare things, into the body of one event handler."""
    parts = [path.read_text("utf-8") for path in sorted(_BROWSER.glob("*.js"))]
    return "\n".join(['"use strict";', *parts, "show(this);"])
