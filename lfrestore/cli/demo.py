"""`lfrestore demo`."""

import itertools
from pathlib import Path
from typing import Annotated

from typer import Option

from .options import Device, Overwrite, Precision, Tile

_MODEL, _SCALE, _GRID, _SIDE = "oht_t", 4, (5, 5), 384


def demo(
    out: Annotated[Path, Option("--out", "-o", metavar="DIR", help="Where the picture goes.")] = Path("lfrestore-demo"),
    seed: Annotated[int, Option(metavar="N", help="Another seed renders another scene.")] = 0,
    device: Device = None,
    precision: Precision = None,
    tile: Tile = None,
    overwrite: Overwrite = False,
) -> None:
    """Enlarge a rendered scene with shipped weights, offline.

    Example: lfrestore demo -o first-look
    """
    from .. import create_model, data, metrics, ops, restore, viz
    from ..files import atomic_file
    from ..io.image import write_image

    truth = data.render_scenes(1, _GRID, (_SIDE, _SIDE), seed=seed, settings=data.SceneSettings(layers=6)).views[0]
    small = ops.resize(truth, 1 / _SCALE)
    print(f"A rendered scene, {_GRID[0]}x{_GRID[1]} views, enlarged from {_SIDE // _SCALE} to {_SIDE} pixels a side:")
    panels = {}
    for name in ("bicubic", _MODEL):
        model = create_model(name, scale=_SCALE, pretrained=True)
        restored = restore(small, model, device=device, precision=precision, tile=tile)
        score = metrics.psnr(restored, truth)
        print(f"  {name:8} PSNR {score:.2f} dB  SSIM {metrics.ssim(restored, truth):.4f}")
        panels[f"{name}: {score:.2f} dB"] = restored.center
    panels["rendered original"] = truth[_GRID[0] // 2, _GRID[1] // 2]

    names = itertools.chain(["demo.png"], (f"demo-{number}.png" for number in itertools.count(2)))
    picture = next(out / name for name in names if overwrite or not (out / name).exists())
    with atomic_file(picture, overwrite) as temporary:
        write_image(temporary, viz.side_by_side(panels).numpy())
    print(f"Wrote {picture}")
