"""Making 7x7 views of 512x512 from their corners."""

from collections.abc import Iterator
from functools import partial

import lfrestore as lfr
from lfrestore.data import SceneSettings, render_scenes

from .timing import OURS, Case, Entry, Machine


def cases(machine: Machine) -> Iterator[Case]:
    yield Case("new views, 2x2 to 7x7 at 512x512", partial(_restore, machine), machine.goal(cpu="15 s"))


def _restore(machine: Machine) -> dict[str, Entry]:
    """Time goes by the scene's range of disparity. This one has up to 15 pixels either way, as HCI's scenes do."""
    size, settings = (16, 24) if machine.small else (512, 512), SceneSettings(layers=7, disparity=(15, 15))
    corners = lfr.LightField(render_scenes(1, (2, 2), size, settings=settings).views[0].to(machine.device))
    run = partial(lfr.restore, corners, to_views=(7, 7), device=machine.device, progress=False)
    return {
        OURS: Entry(partial(run, "epifold_views"), checked=False),
        "warp_views": Entry(partial(run, "warp_views"), checked=False, rival=False),
    }
