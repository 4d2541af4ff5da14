"""Taking the water out of a photograph and of a light field."""

from collections.abc import Iterator
from functools import partial

import lfrestore as lfr

from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    for name in ("stretch", "sea_thru", "geodiff_lf_tiny"):
        yield Case(f"restore, {name}, a photograph of 1080x1920", partial(_restore, machine, name, 1, (1080, 1920)))
        yield Case(f"restore, {name}, 5x5 views of 360x640", partial(_restore, machine, name, 5, (360, 640)))


def _restore(machine: Machine, name: str, views: int, size: tuple[int, int]) -> dict[str, Entry]:
    clear = lfr.data.example_scene((views, views), (16, 24) if machine.small else size)
    wet, model = lfr.data.add_water(clear, "coastal"), lfr.create_model(name, pretrained=True)
    return {OURS: Entry(partial(lfr.restore, wet, model, device=machine.device, progress=False))}
