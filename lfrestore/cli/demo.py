"""`lfrestore demo`."""

import io
import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, Overwrite, Precision, Tile

_SCALE, _GRID, _SIDE = 4, (5, 5), 384
_UNDERWATER_GRID = (3, 3)


def demo(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where the picture and the page go.")] = Path(
        "lfrestore-demo"
    ),
    seed: Annotated[int, Option(metavar="N", min=0, help="Another seed renders another scene.")] = 0,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    overwrite: Overwrite = False,
) -> None:
    """Enlarge a rendered scene, and clear it of simulated water, with shipped weights and offline.

    Example: lfrestore demo -o first-look
    """
    from PIL import Image

    from .. import LightField, data, metrics, ops, restore, viz
    from ..utils.paths import atomic_file, check_writable

    stems = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    pairs = ((out / f"{stem}.png", out / f"{stem}.html") for stem in stems)
    picture, page = next(pair for pair in pairs if overwrite or not any(path.exists() for path in pair))
    check_writable(picture, overwrite)

    def compared(given: LightField, truth: LightField, models: list[str], luma: bool) -> dict[str, LightField]:
        results = {name: restore(given, name, device=device, precision=precision, tile=tile) for name in models}
        for name, restored in results.items():
            psnr = metrics.psnr(restored, truth, luma=luma)
            ssim = metrics.ssim(restored, truth, luma=luma, data_range=2 if luma else 1)
            print(f"  {name:16} PSNR {psnr:.2f} dB  SSIM {ssim:.4f}  on {'luma, as in BasicLFSR' if luma else 'RGB'}")
        return results

    truth = data.example_scene(_GRID, (_SIDE, _SIDE), seed=seed)
    small = LightField(ops.resize(truth.data, 1 / _SCALE))
    print(f"A rendered scene, {_GRID[0]}x{_GRID[1]} views, enlarged from {_SIDE // _SCALE} to {_SIDE} pixels a side:")
    enlarged = compared(small, truth, ["bicubic", "epifold"], luma=True)
    print(f"Its central {_UNDERWATER_GRID[0]}x{_UNDERWATER_GRID[1]} views, under simulated coastal water:")
    clear = truth.central(_UNDERWATER_GRID)
    wet, cleared = compared(
        data.add_water(clear, "coastal", seed=seed), clear, ["unchanged", "geodiff_lf_tiny"], luma=False
    ).values()

    rows = []
    for figure in (
        viz.compare({"Input": small} | enlarged, truth),
        viz.center_views({"Under simulated water": wet, "geodiff_lf_tiny": cleared, "Reference": clear}),
    ):
        figure.savefig(file := io.BytesIO(), format="png")
        rows.append(Image.open(file))
    both = Image.new("RGB", (max(row.width for row in rows), sum(row.height for row in rows)), "white")
    for row, top in zip(rows, (0, rows[0].height), strict=True):
        both.paste(row, (0, top))
    with atomic_file(picture, overwrite) as temporary:
        both.save(temporary)
    viz.viewer({"input": small, "epifold": enlarged["epifold"]}, megabytes=10).save(page, overwrite=overwrite)
    print(f"Wrote {picture}, and {page} to open in a browser")
