"""Estimating a Lytro Illum capture's disparity with the default model, from finding the range to filling the map."""

from collections.abc import Iterator
from functools import partial

import lfrestore as lfr

from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    for side in (5, 9):
        yield Case(f"estimate_disparity, {side}x{side} views of 376x540", partial(_estimate, machine, side))


def _estimate(machine: Machine, side: int) -> dict[str, Entry]:
    tile, repeats = ((16, 24), 1) if machine.small else ((188, 270), 2)
    views = lfr.data.example_scene((side, side), tile).data.to(machine.device).repeat(1, 1, 1, repeats, repeats)
    return {OURS: Entry(lambda: lfr.estimate_disparity(views, device=machine.device, progress=False).disparity)}
