"""Refocusing a whole Lytro Illum capture, 14x14 views of 376x540, whose disparity is not known."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import lfrestore as lfr

from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    for name, focus in (("at a pixel", {"at": (12, 20)}), ("all in focus", {"all_in_focus": True})):
        yield Case(
            f"refocus {name}, 14x14 views of 376x540", partial(_refocus, machine, focus), machine.goal(cpu="2 s")
        )


def _refocus(machine: Machine, focus: dict[str, Any]) -> dict[str, Entry]:
    """The scene spans about four pixels of disparity, so its ghosts must be removed, which is the slower path."""
    tile, repeats = ((16, 24), 1) if machine.small else ((188, 270), 2)
    views = lfr.data.example_scene((14, 14), tile).data.to(machine.device).repeat(1, 1, 1, repeats, repeats)
    return {OURS: Entry(partial(lfr.refocus, lfr.LightField(views), **focus))}
